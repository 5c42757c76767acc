package cli

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) debugDumpCommand() *cobra.Command {
	var body rest.DebugDumpBody
	var path string
	cmd := &cobra.Command{
		Use:   "debug-dump",
		Short: "Write an archive for a bug report",
		Long: `Write a zip archive with versions, health and sites, and the rows, events, request logs and workflow state of the
clusters, jobs and requests that you name, or else of your recent ones. An admin's also has the server's settings, log and metrics.

It has no scripts, command lines or output of jobs, and secrets and the values of envs are hidden in the rest.
Names of users, clusters, hosts and paths are not: look through it before you share it.`,
		Example: "  aloft debug-dump\n  aloft debug-dump -c dev -j 12 --output report.zip\n  aloft debug-dump --recent 10 --all-users",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("recent") && !(body.RecentMinutes > 0 && body.RecentMinutes < 1e9) {
				return usagef("--recent is %v; give a number of minutes above 0", body.RecentMinutes)
			}
			if err := a.connect(); err != nil {
				return err
			}
			archive, err := a.client.DebugDump(cmd.Context(), body)
			if err != nil {
				return err
			}
			notes, err := dumpNotes(archive)
			if err != nil {
				return fmt.Errorf("the server's reply is no debug dump: %w", err)
			}
			path = cmp.Or(path, time.Now().Format("aloft-debug-20060102-150405.zip"))
			if err := os.WriteFile(path, archive, 0o600); err != nil {
				return fmt.Errorf("%w; name another file with --output", err)
			}
			const shown = 5
			for _, note := range notes[:min(len(notes), shown)] {
				a.warn("%s", printable(note))
			}
			if len(notes) > shown {
				a.warn("errors.json in the archive lists %d more omissions", len(notes)-shown)
			}
			a.say("Wrote the archive. Look through it before you share it.")
			return a.print("%s", path)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&body.ClusterNames, "cluster-names", "c", nil, "a cluster's `NAME` (repeatable)")
	flags.IntSliceVarP(&body.JobIDs, "job-ids", "j", nil, "a managed job's `ID` (repeatable)")
	flags.StringSliceVarP(&body.RequestIDs, "request-ids", "r", nil, "a request's `ID`, or its beginning (repeatable)")
	flags.Float64Var(&body.RecentMinutes, "recent", 0, "what is unfinished, or was at work in the last `MINUTES` (60 if nothing is named)")
	flags.BoolVarP(&body.AllUsers, "all-users", "u", false, "other users' recent objects too (for admins)")
	flags.StringVar(&path, "output", "", "write to this `FILE` (default aloft-debug-DATE-TIME.zip)")
	return cmd
}

// dumpNotes returns what an archive says that it lacks.
func dumpNotes(archive []byte) (notes []string, err error) {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(files, "errors.json")
	if err == nil {
		err = json.Unmarshal(data, &notes)
	}
	return notes, err
}
