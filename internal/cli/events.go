package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) eventsCommand() *cobra.Command {
	var limit *int
	cmd := &cobra.Command{
		Use:               "events CLUSTER",
		Short:             "Show what happened to a cluster",
		Long:              "List a cluster's events, oldest first. They can still be read after the cluster is deleted.",
		Example:           "  aloft events dev\n  aloft events dev -v -l 20",
		Args:              needs("CLUSTER"),
		ValidArgsFunction: firstArg(a.completeClusters, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			body := rest.EventsBody{ClusterName: args[0], EventType: "STATUS_CHANGE"}
			if a.verbose {
				body.EventType += ",DEBUG"
			}
			if limit != nil {
				body.Limit = *limit
			}
			if err := a.connectTo(body.ClusterName); err != nil {
				return err
			}
			events, err := a.client.Events(cmd.Context(), body)
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printList(a.console, events)
			case len(events) == 0:
				return a.print("No events.")
			}
			t := newTable("TIME", statusColumn, "EVENT")
			for _, event := range events {
				t.add(timeOf(event.TransitionedAt).Format(time.DateTime), string(event.Status), event.Reason)
			}
			return a.print("%s", t.render(a.outs))
		},
	}
	cmd.Flags().VarP(count{&limit, 1}, "limit", "l", "show only this many of the newest events (default 1000)")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "also show the events that changed no status")
	a.outputFlag(cmd)
	return cmd
}
