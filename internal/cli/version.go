package cli

import (
	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show this command's version",
		Long:  "Show this command's version and commit. `aloft api info` shows the server's.",
		Args:  needs(),
		RunE: func(*cobra.Command, []string) error {
			if a.output.json {
				return printJSON(a.console, map[string]string{"version": version.Version, "commit": version.Commit})
			}
			return a.print("aloft %s (commit %s)", version.Version, version.Commit)
		},
	}
	a.outputFlag(cmd)
	return cmd
}
