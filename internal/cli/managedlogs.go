package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// maxGroupLine is how much of a line of one task in a group is held for its end. A longer one is broken.
const maxGroupLine = 1 << 20

// managedLogsFlags are the flags of jobs logs.
type managedLogsFlags struct {
	name                 string
	window               windowFlags
	attempt              *int
	controller, syncDown bool
	failed               bool
}

func (a *app) managedLogsCommand() *cobra.Command {
	var f managedLogsFlags
	cmd := &cobra.Command{
		Use:   "logs [ID] [TASK]",
		Short: "Show a managed job's output",
		Long: `Print the output of every attempt of a job, by default your latest, and follow it across recoveries.
TASK is a task's name or index; with --name it is the only argument. The tasks of a job group are followed
side by side, in whole lines, and the members of a sweep in turn. The exit code is the outcome of the job, or of TASK.`,
		Example:           "  aloft jobs logs 7\n  aloft jobs logs -n nightly eval --tail 100 --no-follow\n  aloft jobs logs 7 --attempt 1\n  aloft jobs logs 7 --controller",
		ValidArgsFunction: firstArg(a.completeManaged(false), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, tasks := args[:min(len(args), 1)], args[min(len(args), 1):]
			if f.name != "" {
				ids, tasks = nil, args
			}
			switch {
			case len(tasks) > 1:
				return usagef("unexpected argument %q; give an id or --name, and at most one task", tasks[1])
			case f.controller && len(tasks) > 0:
				return usagef("--controller is one log for the whole job; drop the task")
			case a.output.json && !f.syncDown:
				return usagef("a log is plain text; -o json goes with --sync-down")
			}
			return a.orNotFound(a.managedLogs(cmd.Context(), f, ids, tasks))
		},
	}
	nameFlag(cmd, &f.name)
	f.window.register(cmd)
	flags := cmd.Flags()
	flags.Var(count{&f.attempt, 1}, "attempt", "only this attempt, counted from 1")
	flags.BoolVar(&f.controller, "controller", false, "show the job's own log instead: its waits, launches and recoveries")
	flags.BoolVarP(&f.syncDown, "sync-down", "s", false, "save what there is of the log under ~/sky_logs/managed_jobs")
	flags.BoolVar(&f.failed, "failed", false, "of a sweep, only the members that have failed so far")
	refreshFlag(cmd)
	a.outputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("controller", "attempt")
	cmd.MarkFlagsMutuallyExclusive("sync-down", "tail")
	return cmd
}

func (a *app) managedLogs(ctx context.Context, f managedLogsFlags, ids, tasks []string) error {
	job, err := a.findJobOrSweep(ctx, ids, f.name)
	if err == nil && len(ids) == 0 && job.Sweep == nil && len(job.Tasks) > 0 && job.Tasks[0].Member != nil { // the latest job is a sweep's
		job, err = a.client.ManagedJob(ctx, rest.ManagedRef{JobID: &job.Tasks[0].Member.SweepID})
	}
	switch {
	case err != nil:
		return err
	case job.Sweep != nil:
		return a.showSweepLogs(ctx, job, f, tasks)
	case f.failed:
		return usagef("--failed is for a sweep, and job %d is none; drop it", job.JobID)
	}
	window := f.window.window()
	body := rest.JobsLogsBody{
		ManagedRef: rest.ManagedRef{JobID: &job.JobID}, Controller: f.controller,
		Attempt: *cmp.Or(f.attempt, new(0)), Follow: new(window.Follow && !f.syncDown), Tail: window.Tail,
	}
	if len(tasks) > 0 {
		t, err := findTask(job, tasks[0])
		if err != nil {
			return err
		}
		body.Task = taskRef(job, t)
	}
	if f.syncDown {
		return a.saveManagedLog(ctx, body)
	}
	if window.Follow && !job.Status.Finished() {
		a.detachFromManaged(job.JobID)
	}
	if f.controller {
		log := a.phasesOnStdout(true)
		log.login = func(session string) error { return a.answerLogin(ctx, session) }
		err = cmp.Or(a.client.ManagedLog(ctx, body, log), log.Close())
	} else {
		err = a.copyOutput(ctx, a.client, job, body)
	}
	if err != nil {
		return err
	}
	if window.Follow && body.Task == nil && body.Attempt == 0 {
		job, err = a.client.AwaitManaged(ctx, job.JobID, time.Time{})
	} else {
		job, err = a.client.ManagedJob(ctx, body.ManagedRef)
	}
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		return a.endManaged(job)
	}
	t, err := findTask(job, tasks[0])
	if err != nil {
		return err
	}
	a.mark(taskEnding(fmt.Sprintf("Job %d, task %s", job.JobID, taskLabel(t)), t))
	return logExit(t.Status)
}

// taskRef names a task by name where the job has several, since an index could be another task's name.
func taskRef(job rest.JobOutcome, t rest.ManagedTask) *rest.TaskKey {
	if len(job.Tasks) > 1 {
		return new(rest.TaskKey(t.TaskName))
	}
	return new(rest.TaskKey(strconv.Itoa(t.TaskID)))
}

// endManaged closes a job's log, and ends the command as the job did.
func (a *app) endManaged(job rest.JobOutcome) error {
	a.mark(managedEnding(job))
	return logExit(job.Status)
}

// logExit is how a command that showed a log ends. As in sky, a look at a running job is no failure.
func logExit(status domain.TaskStatus) error {
	if !status.Finished() {
		return nil
	}
	return exitCode(status.ExitCode())
}

// attachManaged follows a job's output on stdout and its own log on stderr, until it ends.
func (a *app) attachManaged(ctx context.Context, job rest.JobOutcome) error {
	ref := rest.ManagedRef{JobID: new(job.JobID)}
	phases := a.phasesOnStderr(a.verbose)
	phases.screen.live = false // a spinner would draw over the output
	own := &countingWriter{w: phases}

	following, stop := context.WithCancel(ctx)
	defer stop()
	group, following := errgroup.WithContext(following)
	phases.login = func(session string) error { return a.answerLogin(following, session) }
	outputClient := a.client.Fork()
	group.Go(func() (err error) {
		if err := a.copyOutput(following, outputClient, job, rest.JobsLogsBody{ManagedRef: ref, Follow: new(true)}); err != nil {
			return err
		}
		if job, err = outputClient.AwaitManaged(following, *ref.JobID, time.Time{}); err == nil {
			stop() // its own log may go on for as long as it holds nodes
		}
		return err
	})
	group.Go(func() error {
		err := a.client.ManagedLog(following, rest.JobsLogsBody{ManagedRef: ref, Controller: true, Follow: new(true)}, own)
		if following.Err() != nil {
			return nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	phases.login = nil
	unread := rest.JobsLogsBody{ManagedRef: ref, Controller: true, Follow: new(false), Offset: &own.n}
	if err := cmp.Or(a.client.ManagedLog(ctx, unread, phases), phases.Close()); err != nil {
		return err
	}
	return a.endManaged(job)
}

// countingWriter knows how far a log has been read.
type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(data []byte) (int, error) {
	c.n += int64(len(data))
	return c.w.Write(data)
}

// copyOutput copies a job's output to stdout. A group that is followed takes a stream for each task.
func (a *app) copyOutput(ctx context.Context, c *client.Client, job rest.JobOutcome, body rest.JobsLogsBody) error {
	out, flush := a.jobOutput()
	if len(job.Tasks) < 2 || !job.Tasks[0].IsJobGroup || body.Task != nil || body.Attempt != 0 || !*body.Follow {
		return cmp.Or(c.ManagedLog(ctx, body, out), flush())
	}
	clients := []*client.Client{c}
	for range job.Tasks[1:] {
		clients = append(clients, c.Fork())
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for i, t := range job.Tasks {
		body := body
		body.Task = taskRef(job, t)
		group.Go(func() error {
			lines := &lineWriter{mu: &mu, w: out}
			return cmp.Or(clients[i].ManagedLog(ctx, body, lines), lines.Close())
		})
	}
	return cmp.Or(group.Wait(), flush())
}

// lineWriter passes whole lines to a writer that it shares with others.
type lineWriter struct {
	mu      *sync.Mutex // guards w
	w       io.Writer
	pending []byte
}

func (l *lineWriter) Write(data []byte) (int, error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if end > 0 {
		l.pending = append(l.pending, data[:end]...)
		if err := l.flush(); err != nil {
			return 0, err
		}
	}
	if l.pending = append(l.pending, data[end:]...); len(l.pending) >= maxGroupLine {
		return len(data), l.Close()
	}
	return len(data), nil
}

// Close ends the line that is under way, if there is one.
func (l *lineWriter) Close() error {
	if len(l.pending) == 0 {
		return nil
	}
	l.pending = append(l.pending, '\n')
	return l.flush()
}

func (l *lineWriter) flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.w.Write(l.pending)
	l.pending = l.pending[:0]
	return err
}

func (a *app) saveManagedLog(ctx context.Context, body rest.JobsLogsBody) error {
	home, err := os.UserHomeDir()
	if err != nil {
		return fmt.Errorf("cannot find ~/sky_logs: %w; set HOME", err)
	}
	id := *body.JobID
	name := "job-" + strconv.Itoa(id)
	if body.Task != nil {
		name += "-task-" + filepath.Base(string(*body.Task))
	}
	if body.Attempt != 0 {
		name += "-attempt-" + strconv.Itoa(body.Attempt)
	}
	if body.Controller {
		name += "-controller"
	}
	path := filepath.Join(home, "sky_logs", "managed_jobs", name+".log")
	a.showActivity(func() string { return fmt.Sprintf("Saving the log of job %d", id) })
	if err := saveLog(path, func(w io.Writer) error { return a.client.ManagedLog(ctx, body, w) }); err != nil {
		return fmt.Errorf("cannot save the log of job %d: %w", id, err)
	}
	if a.output.json {
		return printJSON(a.console, map[int]string{id: path})
	}
	return a.print("Job %d: %s", id, path)
}
