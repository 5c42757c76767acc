package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// logPage is how many members are looked up at once, to show their logs.
const logPage = 500

// statusCounts is "2 RUNNING, 1 FAILED".
func statusCounts(counts map[domain.TaskStatus]int) string {
	var parts []string
	for _, status := range domain.TaskStatuses {
		if n := counts[status]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, status))
		}
	}
	return strings.Join(parts, ", ")
}

// sweepEnding is the line that says how a sweep stands.
func sweepEnding(row rest.ManagedTask) (mark, text string) {
	text = fmt.Sprintf("Sweep %d (%s): %s", row.JobID, printable(row.JobName), statusCounts(row.Sweep.Counts))
	if ran := taskDuration(row); ran != "" {
		text += " (" + ran + ")"
	}
	if row.Status.ExitCode() == domain.ExitFailed {
		text += fmt.Sprintf("; `aloft jobs retry %d` runs the failures again", row.JobID)
	} else if row.Details != "" {
		text += ": " + printableLines(row.Details)
	}
	return statusMark(row.Status), text
}

// memberValues is "lr=0.1 seed=2", in the order of the names.
func memberValues(m *rest.Member, names []string) string {
	var words []string
	for _, name := range names {
		value := m.Values[name]
		if value == "" || strings.ContainsAny(value, " \t\n") {
			value = strconv.Quote(value)
		}
		words = append(words, name+"="+value)
	}
	return printable(strings.Join(words, " "))
}

// sweepCell says, in a row of the queue, what the row has to do with a sweep.
func sweepCell(row rest.ManagedTask) string {
	switch m := row.Member; {
	case row.Sweep != nil:
		return plural(row.Sweep.Size, "job") + ": " + statusCounts(row.Sweep.Counts)
	case m != nil:
		return strings.TrimSpace(fmt.Sprintf("rank %d of sweep %d %s", m.Rank, m.SweepID, memberValues(m, slices.Sorted(maps.Keys(m.Values)))))
	}
	return ""
}

// listMembers prints the members of a sweep. It reports false if the id is no sweep's that the user may read.
func (a *app) listMembers(ctx context.Context, id int, query rest.JobsQueueBody, all bool) (is bool, err error) {
	body := rest.SweepBody{ManagedRef: rest.ManagedRef{JobID: &id}, Statuses: query.Statuses, Limit: query.Limit, Page: query.Page}
	if query.SkipFinished && len(body.Statuses) == 0 {
		body.Statuses = slices.DeleteFunc(statusNames(), func(name string) bool { return domain.TaskStatus(name).Finished() })
	}
	if all {
		body.Limit, body.Page = new(maxRows), new(1)
	}
	page, err := a.client.Sweep(ctx, body)
	if kind := domain.KindOf(err); kind == domain.ErrNotFound || kind == domain.ErrInvalid || kind == domain.ErrForbidden {
		return false, nil
	}
	for more := page; err == nil && all && len(more.Members) == maxRows; page.Members = append(page.Members, more.Members...) {
		*body.Page++
		more, err = a.client.Sweep(ctx, body)
	}
	if err != nil {
		return true, err
	}
	more := ""
	if len(page.Members) < page.Total {
		more = fmt.Sprintf("Showing %d of %s; -a shows all.", len(page.Members), plural(page.Total, "member"))
	}
	switch _, ending := sweepEnding(page.Sweep); {
	case a.output.json:
		if more != "" && body.Page == nil {
			a.say("%s", more)
		}
		return true, printList(a.console, page.Members)
	case len(page.Members) == 0:
		return true, a.print("No members match.\n%s", ending)
	default:
		return true, a.print("%s\n\n%s", memberTable(page, a.verbose).render(a.outs), strings.TrimSpace(ending+"\n"+more))
	}
}

func memberTable(page rest.SweepPage, verbose bool) *table {
	names := page.Sweep.Sweep.Names
	header := []string{"RANK", "ID"}
	for _, name := range names {
		header = append(header, "$"+name) // so that none is taken for a column of ours
	}
	t := newTable(append(header, "INFRA", "DURATION", "RECOVERIES", statusColumn, "RETRY OF", "DETAILS")...)
	retried := false
	for _, row := range page.Members {
		cells := []string{strconv.Itoa(row.Member.Rank), strconv.Itoa(row.JobID)}
		for _, name := range names {
			cells = append(cells, brief(row.Member.Values[name], verbose))
		}
		before := ""
		if row.Member.RetryOf != nil {
			before, retried = strconv.Itoa(*row.Member.RetryOf), true
		}
		t.add(append(cells, row.Infra, taskDuration(row), strconv.Itoa(row.RecoveryCount), string(row.Status), before, brief(taskDetails(row), verbose))...)
	}
	if !retried {
		t.drop("RETRY OF")
	}
	return t
}

// sweepLogs prints a log of each wanted member in turn, says how the sweep stands, and ends the command as it did.
func (a *app) sweepLogs(ctx context.Context, id int, body rest.JobsLogsBody, wanted func(rest.ManagedTask) bool) error {
	following := *body.Follow
	for number := 1; ; number++ {
		page, err := a.client.Sweep(ctx, rest.SweepBody{ManagedRef: rest.ManagedRef{JobID: &id}, Limit: new(logPage), Page: &number})
		if err != nil {
			return err
		}
		for _, m := range page.Members {
			started := m.Attempt > 0 || m.TaskID > 0
			if !wanted(m) || !started && (m.Status.Finished() || !following) {
				continue
			}
			heading := fmt.Sprintf("%sRank %d, job %d %s", rest.MarkAttempt, m.Member.Rank, m.JobID, memberValues(m.Member, page.Sweep.Sweep.Names))
			if err := a.print("%s", strings.TrimSpace(heading)); err != nil {
				return err
			}
			body.JobID = &m.JobID
			out, flush := a.jobOutput()
			if err := cmp.Or(a.client.ManagedLog(ctx, body, out), flush()); err != nil {
				return err
			}
		}
		if len(page.Members) < logPage {
			break
		}
	}
	deadline := time.Now()
	if following {
		deadline = time.Time{}
	}
	sweep, err := a.client.AwaitManaged(ctx, id, deadline)
	if err != nil {
		return err
	}
	return a.endManaged(sweep)
}

// showSweepLogs is jobs logs for a sweep.
func (a *app) showSweepLogs(ctx context.Context, sweep rest.JobOutcome, f managedLogsFlags, tasks []string) error {
	if f.controller || f.syncDown || f.attempt != nil || len(tasks) > 0 {
		return usagef("%d is a sweep; a task, --controller, --attempt and --sync-down are for one of its members, which `aloft jobs queue %[1]d` lists", sweep.JobID)
	}
	window := f.window.window()
	if window.Follow = window.Follow && !f.failed; window.Follow && !sweep.Status.Finished() {
		a.detachFromSweep(sweep.JobID)
	}
	return a.sweepLogs(ctx, sweep.JobID, rest.JobsLogsBody{Follow: &window.Follow, Tail: window.Tail}, func(m rest.ManagedTask) bool {
		return !f.failed || m.Status.ExitCode() == domain.ExitFailed
	})
}
