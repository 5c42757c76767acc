package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// answerGrace is how long after --timeout a server that is away may still answer.
const answerGrace = 10 * time.Second

func (a *app) managedWaitCommand() *cobra.Command {
	var (
		name    string
		timeout *time.Duration
	)
	cmd := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for managed jobs or sweeps to end",
		Long: `Wait until all the jobs have ended, and say how each did. The exit code is that of the first one that did not succeed,
which is 101 if the time ran out. The JSON is a list, with each job's status, exit_code and tasks.`,
		Example:           "  aloft jobs wait 7 8 && echo done\n  aloft jobs wait -n nightly --timeout 2h -o json",
		ValidArgsFunction: a.completeManaged(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := jobIDs(args, managedLister)
			switch {
			case err != nil:
				return err
			case len(ids) == 0 && name == "":
				return usagef("missing ID or --name")
			case len(ids) > 0 && name != "":
				return usagef("an id and --name both say which job; drop one")
			}
			var refs []rest.ManagedRef
			for _, id := range ids {
				refs = append(refs, rest.ManagedRef{JobID: &id})
			}
			if name != "" {
				refs = append(refs, rest.ManagedRef{Name: name})
			}
			err = a.waitManaged(cmd.Context(), refs, timeout)
			if errors.Is(err, context.DeadlineExceeded) && timeout != nil {
				return errors.New("the time ran out while the server was away; check it with `aloft api info`, and wait again")
			}
			return a.orNotFound(err)
		},
	}
	nameFlag(cmd, &name)
	cmd.Flags().Var(span{&timeout, true}, "timeout", "give up after this long, in seconds or as in 10m; 0 only looks")
	a.outputFlag(cmd)
	return cmd
}

func (a *app) waitManaged(ctx context.Context, refs []rest.ManagedRef, timeout *time.Duration) (err error) {
	if err := a.connect(); err != nil {
		return err
	}
	var deadline time.Time
	if timeout != nil {
		deadline = time.Now().Add(*timeout)
	}
	// All are looked up first, so that a wrong id does not show only hours later.
	jobs := make([]rest.JobOutcome, len(refs))
	for i, ref := range refs {
		if jobs[i], err = a.client.ManagedJob(ctx, ref); err != nil {
			return err
		}
	}
	a.detached = "Stopped waiting; the jobs go on."
	code := domain.ExitSucceeded
	for i := range jobs {
		if !jobs[i].Status.Finished() {
			if jobs[i], err = a.awaitManaged(ctx, jobs[i].JobID, deadline); err != nil {
				return err
			}
		}
		code = cmp.Or(code, jobs[i].ExitCode)
		if !a.output.json {
			mark, text := managedEnding(jobs[i])
			if err := a.print("%s", a.outs.paintMark(mark+text)); err != nil {
				return err
			}
		}
	}
	if a.output.json {
		if err := printList(a.console, jobs); err != nil {
			return err
		}
	}
	return exitCode(code)
}

// awaitManaged waits for one job under a spinner. A zero deadline is never.
func (a *app) awaitManaged(ctx context.Context, id int, deadline time.Time) (rest.JobOutcome, error) {
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(deadline), 0)+answerGrace)
		defer cancel()
	}
	a.showActivity(func() string { return fmt.Sprintf("Waiting for job %d to end", id) })
	defer a.hideActivity()
	return a.client.AwaitManaged(ctx, id, deadline)
}

func (a *app) managedCancelCommand() *cobra.Command {
	var body rest.JobsCancelBody
	cmd := &cobra.Command{
		Use:               "cancel [ID...]",
		Short:             "Cancel managed jobs",
		Long:              "Cancel jobs or sweeps, whatever they are doing, and wait until they have ended. Give ids, --name, --pool, -a or -u.",
		Example:           "  aloft jobs cancel 7 8\n  aloft jobs cancel -n nightly\n  aloft jobs cancel -a -y --async",
		ValidArgsFunction: a.completeManaged(true),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if body.JobIDs, err = jobIDs(args, managedLister); err != nil {
				return err
			}
			return a.orNotFound(a.cancelManaged(cmd.Context(), body))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&body.Name, "name", "n", "", "the one unfinished job with this `NAME`")
	flags.BoolVarP(&body.All, "all", "a", false, "all of your jobs")
	flags.BoolVarP(&body.AllUsers, "all-users", "u", false, "the jobs of all users")
	flags.BoolVar(&a.async, "async", false, "return once the jobs have been told to stop")
	flags.BoolVar(&body.Purge, "purge", false, "for admins: end them even if their site cannot be reached, where they may run on")
	a.poolFlag(cmd, &body.Pool, "every job in this worker `POOL`")
	a.yesFlag(cmd)
	return cmd
}

func (a *app) cancelManaged(ctx context.Context, body rest.JobsCancelBody) error {
	sweeping := body.All || body.AllUsers
	var what []string
	if len(body.JobIDs) > 0 {
		what = append(what, "managed "+idList(body.JobIDs))
	}
	if body.Name != "" {
		what = append(what, "the managed job "+printable(body.Name))
	}
	if body.Pool != "" {
		what = append(what, "the jobs in pool "+printable(body.Pool))
	}
	if body.AllUsers {
		what = append(what, "the managed jobs of all users")
	} else if body.All {
		what = append(what, "all of your managed jobs")
	}
	if len(what) != 1 {
		return usagef("say which jobs in exactly one way: ids, --name, --pool, or -a or -u")
	}
	if err := a.connect(); err != nil {
		return err
	}
	if err := a.confirm(ctx, sweeping, "About to cancel "+what[0]+"."); err != nil {
		return err
	}
	told, err := a.client.CancelManaged(ctx, body)
	if err != nil {
		return err
	}
	if len(told) > 0 {
		a.say("Cancelling %s.", idList(told))
		a.detached = "Stopped waiting; the cancellation goes on. See `aloft jobs queue -s`."
	} else if len(body.JobIDs) == 0 {
		a.say("There is no unfinished job to cancel.")
	}
	var outcome error
	for _, id := range body.JobIDs {
		if slices.Contains(told, id) {
			continue
		}
		if job, err := a.client.ManagedJob(ctx, rest.ManagedRef{JobID: &id}); err != nil {
			outcome = cmp.Or(outcome, err)
		} else {
			a.say("Job %d had already ended: %s.", id, job.Status)
		}
	}
	if a.async {
		return outcome
	}
	for _, id := range told {
		job, err := a.awaitManaged(ctx, id, time.Time{})
		if err != nil {
			return err
		}
		mark, text := managedEnding(job)
		if job.Status == domain.TaskCancelled || job.Sweep != nil { // as was asked
			mark = rest.MarkDone
		} else {
			text = strings.TrimSuffix(text, ".") + ". It holds no nodes now."
		}
		a.mark(mark, text)
	}
	return outcome
}

// idList is "job 3" or "jobs 3 4".
func idList(ids []int) string {
	noun := "jobs "
	if len(ids) == 1 {
		noun = "job "
	}
	return noun + strings.Trim(fmt.Sprint(ids), "[]")
}
