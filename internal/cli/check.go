package cli

import (
	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) checkCommand() *cobra.Command {
	var body rest.CheckBody
	cmd := &cobra.Command{
		Use:               "check [INFRA...]",
		Short:             "Check which infrastructure can be used",
		Long:              "Have the server check each kind of infrastructure, or the named ones, and say how to mend those that fail.",
		Example:           "  aloft check\n  aloft check local -v",
		ValidArgsFunction: a.completeInfra,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				body.Clouds = args
			}
			if err := a.connect(); err != nil {
				return err
			}
			id, err := submit(cmd.Context(), a, client.Check, body)
			if err != nil {
				return err
			}
			log := a.phasesOnStdout(body.Verbose)
			if a.output.json {
				log = a.phasesOnStderr(body.Verbose)
			}
			checked, err := follow[rest.Checked](cmd.Context(), a, id, log)
			if err != nil || !a.output.json {
				return err
			}
			return printJSON(a.console, checked)
		},
	}
	cmd.Flags().BoolVarP(&body.Verbose, "verbose", "v", false, "say more about each one")
	cmd.Flags().StringVarP(&a.workspace, "workspace", "w", "", "check what the workspace of this `NAME` allows")
	a.outputFlag(cmd)
	return cmd
}
