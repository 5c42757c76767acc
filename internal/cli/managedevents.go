package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) managedEventsCommand() *cobra.Command {
	var (
		name, task string
		limit      *int
	)
	cmd := &cobra.Command{
		Use:   "events [ID]",
		Short: "Show what happened to a managed job, and why",
		Long: `List the changes in the status of a job, by default your latest, oldest first. A recovery has the scheduler's own words.
The JSON is the REST API's, newest first.`,
		Example:           "  aloft jobs events 7\n  aloft jobs events -n nightly --task eval -l 5",
		ValidArgsFunction: firstArg(a.completeManaged(false), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := a.findManaged(cmd.Context(), args, name)
			if err == nil {
				err = a.managedEvents(cmd.Context(), job, task, limit)
			}
			return a.orNotFound(err)
		},
	}
	nameFlag(cmd, &name)
	cmd.Flags().StringVar(&task, "task", "", "only this `TASK`, by name or index")
	cmd.Flags().VarP(count{&limit, 1}, "limit", "l", "show only this many of the newest events (default 10000)")
	a.outputFlag(cmd)
	return cmd
}

func (a *app) managedEvents(ctx context.Context, job rest.JobOutcome, task string, limit *int) error {
	body := rest.JobsEventsBody{ManagedRef: rest.ManagedRef{JobID: &job.JobID}, Limit: cmp.Or(limit, new(maxRows))}
	if task != "" {
		t, err := findTask(job, task)
		if err != nil {
			return err
		}
		body.TaskID = &t.TaskID
	}
	events, err := a.client.ManagedEvents(ctx, body)
	switch {
	case err != nil:
		return err
	case a.output.json:
		return printList(a.console, events)
	case len(events) == 0 && job.Tasks[0].Member != nil && job.Tasks[0].Attempt == 0:
		return a.print("It has no events: %s", printableLines(taskDetails(job.Tasks[0])))
	case len(events) == 0:
		return a.print("Its events have expired; the setting api_server.job_event_retention_hours says how long they are kept.")
	}
	labels := map[int]string{}
	for _, t := range job.Tasks {
		labels[t.TaskID] = taskLabel(t)
	}
	t := newTable("TIME", "TASK", "ATTEMPT", statusColumn, "REASON")
	for _, event := range slices.Backward(events) {
		attempt := ""
		if event.Attempt > 0 {
			attempt = strconv.Itoa(event.Attempt)
		}
		t.add(timeOf(event.Timestamp).Format(time.DateTime), labels[event.TaskID], attempt, string(event.NewStatus), event.Reason)
	}
	if len(job.Tasks) < 2 {
		t.drop("TASK")
	}
	return a.print("%s", t.render(a.outs))
}
