package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/grid"
	"github.com/aloft-run/aloft/internal/rest"
)

// sweepFlags are the flags of jobs launch that make a sweep.
type sweepFlags struct {
	axes                 []string
	numJobs, maxParallel *int
}

func (f *sweepFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.axes, "sweep", nil, `run a job for each value of an env, given as `+"`NAME=A,B`"+` or NAME=1..5; repeat it for every combination`)
	flags.Var(count{&f.numJobs, 1}, "num-jobs", fmt.Sprintf("run this many jobs as one sweep, at most %d; each has its own SKYPILOT_JOB_RANK", grid.MaxMembers))
	flags.Var(count{&f.maxParallel, 1}, "max-parallel", "run at most this many jobs of the sweep at once")
}

func (f sweepFlags) given() bool { return len(f.axes) > 0 || f.numJobs != nil }

// grid is the zero one if there is to be no sweep.
func (f sweepFlags) grid() (domain.Grid, error) {
	if f.maxParallel != nil && !f.given() {
		return domain.Grid{}, usagef("--max-parallel is for a sweep; add --sweep or --num-jobs")
	}
	g, err := grid.Parse(f.axes, f.numJobs)
	if err != nil {
		return g, usagef("%v", err)
	}
	return g, nil
}

func (f sweepFlags) fill(body *rest.JobsLaunchBody) {
	body.Sweep, body.NumJobs, body.MaxParallel = f.axes, f.numJobs, *cmp.Or(f.maxParallel, new(0))
}

// sweepHints says how to get back to a sweep.
func sweepHints(id int) string {
	return fmt.Sprintf("  Members: aloft jobs queue %d\n  Output:  aloft jobs logs %[1]d\n  Wait:    aloft jobs wait %[1]d\n  Cancel:  aloft jobs cancel %[1]d", id)
}

func (a *app) detachFromSweep(id int) {
	a.detached = fmt.Sprintf("Detached; sweep %d goes on.\n%s", id, sweepHints(id))
}

// followSweep sees the request that adds members to a sweep through and then, unless it is to detach, those members.
func (a *app) followSweep(ctx context.Context, request string, detach bool) error {
	launched, err := follow[rest.SweepLaunched](ctx, a, request, a.phasesOnStderr(a.verbose))
	if err != nil {
		return err
	}
	a.detachFromSweep(launched.SweepID)
	if a.output.json {
		if err := printJSON(a.console, struct {
			RequestID string `json:"request_id"`
			rest.SweepLaunched
		}{request, launched}); err != nil {
			return err
		}
	}
	switch {
	case launched.Status == domain.TaskFailedPrechecks:
		a.mark(rest.MarkFailed, fmt.Sprintf("Sweep %d: %s: %s", launched.SweepID, launched.Status, printableLines(launched.Reason)))
		return exitCode(domain.ExitFailed)
	case a.output.json:
		return nil
	}
	ids := launched.JobIDs
	jobs := fmt.Sprintf("job %d", ids[0])
	if len(ids) > 1 {
		jobs = fmt.Sprintf("%d jobs, %d to %d", len(ids), ids[0], ids[len(ids)-1])
	}
	a.mark(rest.MarkDone, fmt.Sprintf("Submitted sweep %d: %s", launched.SweepID, jobs))
	if detach {
		a.say("%s", sweepHints(launched.SweepID))
		return nil
	}
	return a.sweepLogs(ctx, launched.SweepID, rest.JobsLogsBody{Follow: new(true)}, func(m rest.ManagedTask) bool { return m.JobID >= ids[0] })
}

func (a *app) retryCommand() *cobra.Command {
	var (
		body   rest.RetryBody
		detach bool
	)
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Run the failed members of a sweep again",
		Long: `Give each member of a sweep that has failed a new job, with the same rank, values and files. It takes the old job's
place in the sweep's counts. The sweep need not have ended. Unless you detach, the exit code is the sweep's.`,
		Example:           "  aloft jobs retry 7\n  aloft jobs retry -d -n lr-search --cancelled",
		ValidArgsFunction: firstArg(a.completeManaged(false), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && body.Name == "":
				return usagef("missing ID or --name")
			case a.output.json && !detach:
				return usagef("-o json needs -d: otherwise standard output is the jobs'")
			}
			sweep, err := a.findJobOrSweep(cmd.Context(), args, body.Name)
			if err != nil {
				return a.orNotFound(err)
			}
			body.ManagedRef = rest.ManagedRef{JobID: &sweep.JobID}
			id, err := submit(cmd.Context(), a, client.RetrySweep, body)
			if err != nil {
				return err
			}
			return a.followSweep(cmd.Context(), id, detach)
		},
	}
	nameFlag(cmd, &body.Name)
	cmd.Flags().BoolVar(&body.Cancelled, "cancelled", false, "run the cancelled members too")
	cmd.Flags().BoolVarP(&detach, "detach-run", "d", false, "return once the jobs are checked and queued")
	a.outputFlag(cmd)
	return cmd
}
