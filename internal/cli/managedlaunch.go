package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// managedSubmission is the flags of jobs launch.
type managedSubmission struct {
	flags  taskFlags
	sweep  sweepFlags
	hold   *time.Duration
	detach bool
	pool   string
}

func (a *app) managedLaunchCommand() *cobra.Command {
	var s managedSubmission
	cmd := &cobra.Command{
		Use:   "launch ENTRY...",
		Short: "Run a task, a pipeline or a job group to its end",
		Long: `Run a task on nodes of its own, start it again if they are lost, and free them when it ends.
--name names the job. While you are attached, standard error tells of its waits and recoveries.
` + entryHelp,
		Example: `  aloft jobs launch train.yaml
  aloft jobs launch -d -n run-3 train.yaml --env LR=3e-4 --max-duration 12h
  aloft jobs launch -d train.yaml --sweep lr=0.1,0.01 --sweep seed=1..5 --max-parallel 4
  aloft jobs launch --hold-on-failure 10m --gpus H100:8 -- python train.py`,
		Args:              needs("ENTRY", "..."),
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.launchManaged(cmd.Context(), &s, args)
		},
	}
	a.registerTaskFlags(cmd, &s.flags)
	a.requestFlags(cmd)
	a.outputFlag(cmd)
	flags, o := cmd.Flags(), &s.flags.typed
	flags.BoolVarP(&s.detach, "detach-run", "d", false, "return once the job is checked and queued")
	flags.StringVar(&o.JobRecovery, "job-recovery", "", "the `STRATEGY` for a lost task: FAILOVER or EAGER_NEXT_REGION")
	flags.StringVar(&o.MaxDuration, "max-duration", "", "fail a task that has run for this `DURATION` over all its attempts, such as 12h")
	flags.StringVar(&o.Priority, "priority", "", "`N` from -1000 to 1000; of the jobs that await admission, the highest goes first")
	flags.Var(span{value: &s.hold}, "hold-on-failure", "keep a failed task's nodes this long for aloft jobs ssh, such as 10m")
	a.poolFlag(cmd, &s.pool, "run it on a worker of this `POOL`, and not on nodes of its own")
	s.sweep.register(cmd)
	completeFlag(cmd, "job-recovery", task.Failover, task.EagerNextRegion)
	return cmd
}

func (a *app) launchManaged(ctx context.Context, s *managedSubmission, words []string) error {
	body, err := a.managedBody(ctx, s, words)
	if err != nil {
		return err
	}
	id, err := submit(ctx, a, client.JobsLaunch, body)
	switch {
	case err != nil:
		return err
	case a.async && a.output.json:
		return printJSON(a.console, accepted{RequestID: id})
	case a.async:
		return a.saySubmitted(id, "launch a managed job")
	case s.sweep.given():
		return a.followSweep(ctx, id, s.detach)
	}
	launched, err := follow[rest.JobLaunched](ctx, a, id, a.phasesOnStderr(a.verbose))
	if err != nil {
		return err
	}
	a.detachFromManaged(launched.JobID)
	if a.output.json {
		if err := printJSON(a.console, struct {
			RequestID string `json:"request_id"`
			rest.JobLaunched
		}{id, launched}); err != nil {
			return err
		}
	}
	switch {
	case launched.Status == domain.TaskFailedPrechecks:
		a.mark(rest.MarkFailed, fmt.Sprintf("Job %d: %s: %s", launched.JobID, launched.Status, printableLines(launched.Reason)))
		return exitCode(domain.ExitFailed)
	case a.output.json:
		return nil
	case s.detach:
		a.mark(rest.MarkDone, fmt.Sprintf("Submitted managed job %d", launched.JobID))
		a.say("%s", managedHints(launched.JobID))
		return nil
	}
	job, err := a.client.ManagedJob(ctx, rest.ManagedRef{JobID: &launched.JobID})
	if err != nil {
		return err
	}
	return a.attachManaged(ctx, job)
}

// managedBody checks the entry, asks if there is someone to ask, and uploads what the tasks take from this machine.
func (a *app) managedBody(ctx context.Context, s *managedSubmission, words []string) (body rest.JobsLaunchBody, err error) {
	if a.output.json && !s.detach && !a.async {
		return body, usagef("-o json needs -d or --async: otherwise standard output is the job's")
	}
	overrides, err := s.flags.overrides(a.config)
	if err != nil {
		return body, err
	}
	members, err := s.sweep.grid()
	if err != nil {
		return body, err
	}
	overrides.Swept = members.Values(0)
	e, err := a.readEntry(words, overrides, rest.JobsLaunchBody{Pool: s.pool}.Notices())
	if err != nil {
		return body, err
	}
	if err := e.checkCandidates(); err != nil {
		return body, err
	}
	paths, err := localPaths(e.file, s.pool == "")
	if err != nil {
		return body, err
	}
	if err := a.connect(); err != nil {
		return body, err
	}
	if err := a.confirm(ctx, false, managedQuestion(e.file, members.Size())); err != nil {
		return body, err
	}
	body = rest.JobsLaunchBody{
		Task: e.text, Name: overrides.Name, Pool: s.pool, EntrypointCommand: commandLine(a.args, e.file),
		TaskSource: rest.TaskSource{Filename: e.filename, Overrides: overrides},
	}
	if s.sweep.fill(&body); s.hold != nil {
		body.HoldOnFailure = s.hold.Seconds()
	}
	err = a.sendSources(ctx, e, paths, &body.TaskSource)
	return body, err
}

// managedQuestion lists what each task asks for.
func managedQuestion(f *task.File, jobs int) string {
	var text strings.Builder
	for _, t := range f.Tasks {
		text.WriteString("  ")
		if t.Name != "" {
			text.WriteString(t.Name + ": ")
		}
		fmt.Fprintf(&text, "%s on %s", plural(t.NumNodes, "node"), t.Candidates[0])
		if others := len(t.Candidates) - 1; others > 0 {
			text.WriteString(", or " + plural(others, "other candidate"))
		}
		text.WriteByte('\n')
	}
	if jobs > 1 {
		return text.String() + fmt.Sprintf("About to launch a sweep of %d such jobs.", jobs)
	}
	return text.String() + "About to launch a managed job."
}
