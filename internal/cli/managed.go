package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	managedLister = "aloft jobs queue"
	// maxOffers is how many of the newest tasks a press of Tab looks at.
	maxOffers = 200
)

func (a *app) managedCommand() *cobra.Command {
	return commandGroup(&cobra.Command{
		Use:   "jobs",
		Short: "Run managed jobs, which recover from lost nodes and clean up after themselves",
	}, a.managedLaunchCommand(), a.managedQueueCommand(), a.managedLogsCommand(), a.managedCancelCommand(),
		a.managedEventsCommand(), a.managedWaitCommand(), a.retryCommand(), a.managedSSHCommand(), a.workerPoolCommand())
}

// managedHints says how to get back to a managed job.
func managedHints(id int) string {
	return fmt.Sprintf("  Attach: aloft jobs logs %d\n  Cancel: aloft jobs cancel %[1]d", id)
}

func (a *app) detachFromManaged(id int) {
	a.detached = fmt.Sprintf("Detached; job %d goes on.\n%s", id, managedHints(id))
}

func nameFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVarP(name, "name", "n", "", "the latest job with this `NAME`, in place of an id")
}

// findManaged is [app.findJobOrSweep] for a command that is about one job.
func (a *app) findManaged(ctx context.Context, args []string, name string) (rest.JobOutcome, error) {
	job, err := a.findJobOrSweep(ctx, args, name)
	if err == nil && job.Sweep != nil {
		err = usagef("%d is a sweep, and this is for one job; `aloft jobs queue %[1]d` lists its members", job.JobID)
	}
	return job, err
}

// findJobOrSweep connects and looks a job up by the id in args, if there is one, or else by name, or else takes the latest.
func (a *app) findJobOrSweep(ctx context.Context, args []string, name string) (job rest.JobOutcome, err error) {
	ids, err := jobIDs(args, managedLister)
	ref := rest.ManagedRef{Name: name}
	switch {
	case err != nil:
		return job, err
	case len(ids) > 1:
		return job, usagef("unexpected argument %q", args[1])
	case len(ids) == 1 && name != "":
		return job, usagef("an id and --name both say which job; drop one")
	case len(ids) == 1:
		ref.JobID = &ids[0]
	}
	if err := a.connect(); err != nil {
		return job, err
	}
	return a.client.ManagedJob(ctx, ref)
}

// orNotFound gives an unknown job or task its exit code, and passes other errors on.
func (a *app) orNotFound(err error) error {
	if domain.KindOf(err) != domain.ErrNotFound {
		return err
	}
	a.fail(err)
	return exitCode(domain.ExitNotFound)
}

// findTask picks a task by name or, failing that, by index.
func findTask(job rest.JobOutcome, word string) (rest.ManagedTask, error) {
	i := slices.IndexFunc(job.Tasks, func(t rest.ManagedTask) bool { return t.TaskName == word })
	if i < 0 {
		i = slices.IndexFunc(job.Tasks, func(t rest.ManagedTask) bool { return strconv.Itoa(t.TaskID) == word })
	}
	if i < 0 {
		return rest.ManagedTask{}, domain.Errorf(domain.ErrNotFound, "job %d has no task %q; its tasks are %s", job.JobID, word, taskList(job.Tasks))
	}
	return job.Tasks[i], nil
}

func taskList(tasks []rest.ManagedTask) string {
	var labels []string
	for _, t := range tasks {
		labels = append(labels, taskLabel(t))
	}
	return strings.Join(labels, ", ")
}

func taskLabel(t rest.ManagedTask) string {
	return fmt.Sprintf("%d (%s)", t.TaskID, printable(t.TaskName))
}

// managedEnding is the line that says how a job stands.
func managedEnding(job rest.JobOutcome) (mark, text string) {
	if job.Sweep != nil {
		return sweepEnding(job.Tasks[0])
	}
	subject := "Job " + strconv.Itoa(job.JobID)
	if len(job.Tasks) > 0 && job.Tasks[0].JobName != "" {
		subject += " (" + printable(job.Tasks[0].JobName) + ")"
	}
	// The task to tell of is the first that stands as the whole job does.
	i := slices.IndexFunc(job.Tasks, func(t rest.ManagedTask) bool { return t.Status == job.Status })
	if i < 0 || len(job.Tasks) > 1 && job.Status.Finished() && job.Status.ExitCode() != domain.ExitFailed {
		return statusMark(job.Status), subject + ": " + string(job.Status)
	}
	if len(job.Tasks) > 1 {
		subject += ", task " + taskLabel(job.Tasks[i])
	}
	return taskEnding(subject, job.Tasks[i])
}

func taskEnding(subject string, t rest.ManagedTask) (mark, text string) {
	text = subject + ": " + string(t.Status)
	if t.Status.ExitCode() == domain.ExitFailed && t.ExitCode != nil && *t.ExitCode != 0 {
		text += " with exit code " + strconv.Itoa(*t.ExitCode)
	}
	if ran := taskDuration(t); ran != "" {
		switch t.RecoveryCount {
		case 0:
		case 1:
			ran += ", 1 recovery"
		default:
			ran += fmt.Sprintf(", %d recoveries", t.RecoveryCount)
		}
		text += " (" + ran + ")"
	}
	if details := taskDetails(t); details != "" {
		text += ": " + printableLines(details)
	}
	return statusMark(t.Status), text
}

// printableLines is printable for a reason that may list several places, a line each.
func printableLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i := range lines {
		lines[i] = printable(lines[i])
	}
	return strings.Join(lines, "\n")
}

func statusMark(status domain.TaskStatus) string {
	switch {
	case status == domain.TaskSucceeded:
		return rest.MarkDone
	case status.Finished():
		return rest.MarkFailed
	}
	return rest.MarkPhase
}

func (a *app) completeManaged(unfinishedOnly bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return offer(a, cmd, args, prefix,
			func(ctx context.Context) ([]rest.ManagedTask, error) {
				page, err := a.client.ManagedQueue(ctx, rest.JobsQueueBody{SkipFinished: unfinishedOnly, Fold: true, Limit: new(maxOffers)})
				return slices.CompactFunc(page.Jobs, func(a, b rest.ManagedTask) bool { return a.JobID == b.JobID }), err
			},
			func(t rest.ManagedTask) (string, string) {
				return strconv.Itoa(t.JobID), fmt.Sprintf("%s %s", t.Status, t.JobName)
			})
	}
}
