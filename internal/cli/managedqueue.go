package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	defaultQueueRows = 50
	// maxRows is the most rows or events that the server gives at once.
	maxRows = 10_000
	// maxDetailsWidth keeps a long reason from stretching the table; -v and -o json have all of it.
	maxDetailsWidth = 60
)

type managedPage = rest.JobsPage[rest.ManagedTask]

// refreshFlag is sky's -r, which wakes a controller that Aloft does not have.
func refreshFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("refresh", "r", false, "has no effect: what the server knows is always current")
}

func (a *app) managedQueueCommand() *cobra.Command {
	var (
		body         rest.JobsQueueBody
		all, members bool
		sort         string
	)
	cmd := &cobra.Command{
		Use:   "queue [ID...]",
		Short: "List managed jobs",
		Long: `List your managed jobs, newest first, with a row for each task. DURATION is the time that a task has run,
over all its attempts. A sweep is one row; give its id alone to list its members. The JSON is the list of rows.`,
		Example:           "  aloft jobs queue -s\n  aloft jobs queue --status FAILED,FAILED_SETUP --name train --page 2\n  aloft jobs queue 7 -o json",
		ValidArgsFunction: a.completeManaged(false),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if body.JobIDs, err = jobIDs(args, managedLister); err != nil {
				return err
			}
			for i, status := range body.Statuses {
				if body.Statuses[i] = strings.ToUpper(status); !slices.Contains(statusNames(), body.Statuses[i]) {
					return usagef("--status %q is unknown; use %s", status, strings.Join(statusNames(), ", "))
				}
			}
			body.SortBy, body.SortOrder, _ = strings.Cut(sort, ":")
			body.AllUsers = body.AllUsers || body.UserMatch != ""
			body.Limit = cmp.Or(body.Limit, new(defaultQueueRows))
			body.Fold = !members
			return a.managedQueue(cmd.Context(), body, all)
		},
	}
	flags := cmd.Flags()
	flags.VarP(count{&body.Limit, 1}, "limit", "l", "show this many rows, at most 10000 (default 50)")
	flags.Var(count{&body.Page, 1}, "page", "show this page of --limit rows, counted from 1")
	flags.BoolVarP(&all, "all", "a", false, "show every row")
	flags.BoolVar(&members, "members", false, "show each job of a sweep, in place of one row for them all")
	flags.BoolVarP(&body.SkipFinished, "skip-finished", "s", false, "leave out the jobs that have ended")
	flags.BoolVarP(&body.AllUsers, "all-users", "u", false, "list the jobs of all users")
	flags.StringSliceVar(&body.Statuses, "status", nil, "only the tasks in this `STATUS` (repeatable)")
	flags.StringVarP(&body.NameMatch, "name", "n", "", "only the jobs whose name holds this `TEXT`")
	flags.StringVar(&body.UserMatch, "user", "", "only the jobs of users whose name holds this `TEXT`")
	flags.StringVar(&body.WorkspaceMatch, "workspace", "", "only the jobs in workspaces whose name holds this `TEXT`")
	a.poolFlag(cmd, &body.PoolMatch, "only the jobs in worker pools whose name holds this `TEXT`")
	flags.StringVar(&sort, "sort", "", "order by a field of the JSON, as `FIELD[:asc|desc]`, such as submitted_at:asc")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show more columns, and details in full")
	refreshFlag(cmd)
	a.outputFlag(cmd)
	completeFlag(cmd, "status", statusNames()...)
	cmd.MarkFlagsMutuallyExclusive("all", "limit")
	cmd.MarkFlagsMutuallyExclusive("all", "page")
	return cmd
}

func statusNames() (names []string) {
	for _, status := range domain.TaskStatuses {
		names = append(names, string(status))
	}
	return names
}

func (a *app) managedQueue(ctx context.Context, body rest.JobsQueueBody, all bool) error {
	if err := a.connect(); err != nil {
		return err
	}
	list := a.client.ManagedQueue
	if all {
		list = a.everyRow
	}
	page, err := list(ctx, body)
	if err == nil && page.Total == 0 && len(body.JobIDs) == 1 {
		if is, err := a.listMembers(ctx, body.JobIDs[0], body, all); is {
			return err
		}
	}
	switch {
	case err != nil:
		return err
	case a.output.json:
		if !all && body.Page == nil && len(page.Jobs) < page.Total {
			a.say("Showing %d of %d rows; -a shows all.", len(page.Jobs), page.Total)
		}
		return printList(a.console, page.Jobs)
	case len(page.Jobs) > 0:
		return a.print("%s\n\n%s", managedTable(page.Jobs, body.AllUsers, a.verbose).render(a.outs), pageSummary(page))
	case page.Total > 0:
		return a.print("This page is past the end: there are %s.", plural(page.Total, "row"))
	case page.TotalNoFilter > 0:
		return a.print("No managed jobs match.")
	}
	return a.print("No managed jobs.")
}

// everyRow joins all the pages. A job submitted meanwhile shifts them, so a row may come twice.
func (a *app) everyRow(ctx context.Context, body rest.JobsQueueBody) (managedPage, error) {
	var rows []rest.ManagedTask
	seen := map[[2]int]bool{}
	for number := 1; ; number++ {
		body.Limit, body.Page = new(maxRows), &number
		page, err := a.client.ManagedQueue(ctx, body)
		for _, row := range page.Jobs {
			if key := [2]int{row.JobID, row.TaskID}; !seen[key] {
				seen[key], rows = true, append(rows, row)
			}
		}
		if err != nil || len(page.Jobs) < maxRows {
			page.Jobs = rows
			return page, err
		}
	}
}

// listUnfinished is the part of status that is about managed jobs.
func (a *app) listUnfinished(ctx context.Context, allUsers bool) error {
	page, err := a.client.ManagedQueue(ctx, rest.JobsQueueBody{SkipFinished: true, Fold: true, AllUsers: allUsers, Limit: new(defaultQueueRows)})
	if err != nil {
		return err
	} else if len(page.Jobs) == 0 {
		return a.print("\nNo unfinished managed jobs.")
	}
	return a.print("\nManaged jobs\n%s\n\n%s", managedTable(page.Jobs, allUsers, a.verbose).render(a.outs), pageSummary(page))
}

func pageSummary(page managedPage) string {
	noun := "task"
	if slices.ContainsFunc(page.Jobs, func(row rest.ManagedTask) bool { return row.Sweep != nil }) {
		noun = "row"
	}
	text := fmt.Sprintf("%s; showing %d of %s.", statusCounts(page.StatusCounts), len(page.Jobs), plural(page.Total, noun))
	if len(page.Jobs) < page.Total {
		text += " See the rest with `aloft jobs queue -a`, or with --page."
	}
	return text
}

func managedTable(rows []rest.ManagedTask, users, verbose bool) *table {
	t := newTable("ID", "NAME", "TASK", "USER", "WORKSPACE", "REQUESTED", "POOL", "INFRA", "SUBMITTED", "DURATION", "RECOVERIES", statusColumn,
		"PRIORITY", "ATTEMPT", "STARTED", "SCHEDULE", "CLUSTER", "SWEEP", "DETAILS")
	several := map[int]bool{} // the jobs that are known to have more than one task
	for _, row := range rows {
		if row.TaskID > 0 || row.IsJobGroup {
			several[row.JobID] = true
		}
	}
	for _, row := range rows {
		task, details := "", brief(taskDetails(row), verbose)
		if several[row.JobID] {
			task = taskLabel(row)
		}
		t.add(strconv.Itoa(row.JobID), row.JobName, task, row.UserName, row.Workspace, row.Resources, *cmp.Or(row.Pool, new("")), row.Infra, ago(&row.SubmittedAt), taskDuration(row),
			strconv.Itoa(row.RecoveryCount), string(row.Status), strconv.Itoa(row.Priority), strconv.Itoa(row.Attempt), ago(row.StartAt),
			string(row.ScheduleState), *cmp.Or(row.CurrentClusterName, new("")), sweepCell(row), details)
	}
	if !slices.ContainsFunc(rows, func(row rest.ManagedTask) bool { return elsewhere(row.Workspace) }) {
		t.drop("WORKSPACE")
	}
	if !slices.ContainsFunc(rows, func(row rest.ManagedTask) bool { return row.Pool != nil }) {
		t.drop("POOL")
	}
	if !slices.ContainsFunc(rows, func(row rest.ManagedTask) bool { return row.Sweep != nil || row.Member != nil }) {
		t.drop("SWEEP")
	}
	if len(several) == 0 {
		t.drop("TASK")
	}
	if !verbose {
		t.drop("PRIORITY", "ATTEMPT", "STARTED", "SCHEDULE", "CLUSTER")
		if !users {
			t.drop("USER")
		}
	}
	return t
}

// brief makes a text fit a cell, unless it is to be shown in full.
func brief(text string, verbose bool) string {
	if verbose {
		return text
	}
	return truncate(printable(strings.Join(strings.Fields(text), " ")), maxDetailsWidth)
}

func taskDuration(t rest.ManagedTask) string {
	if t.StartAt == nil {
		return ""
	}
	return formatDuration(time.Duration(t.JobDuration * float64(time.Second)))
}

func taskDetails(t rest.ManagedTask) string {
	return cmp.Or(t.Details, *cmp.Or(t.FailureReason, new("")))
}
