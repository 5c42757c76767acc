package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	callbackTimeout = time.Minute
	callbacksAtOnce = 8
	callbacksInView = 256
	callbackOutput  = 16 << 10
	callbackPath    = "/usr/local/bin:/usr/bin:/bin"
	// guarded runs a script that is in the environment, and so not in `ps`. Its guard kills the
	// process group once descriptor 3 is closed, which also happens when the server is killed.
	guarded = `( { read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 & ); exec 3<&-; eval "unset aloft_script; $aloft_script"`
)

// caller runs admins' event_callback on the server: one at a time for each job, in the order of its events.
// It only reads a job's rows and adds to its log, so it can neither hold a job up nor decide its result.
type caller struct {
	store   *store.Store
	tempDir string
	timeout time.Duration
	log     *zap.Logger
}

func (c caller) run(ctx context.Context) {
	changed, stop := c.store.Watch(store.JobEventsTopic)
	defer stop()
	var all sync.WaitGroup
	defer all.Wait()
	busy, done := map[int]bool{}, make(chan int, callbacksAtOnce)
	for {
		var again <-chan time.Time
		due, err := c.store.DueCallbacks(ctx, callbacksInView)
		if err != nil && ctx.Err() == nil {
			c.log.Warn("cannot list the callbacks to run", zap.Error(err))
			again = time.After(longestPause)
		}
		for _, event := range due {
			if busy[event.JobID] || len(busy) == callbacksAtOnce {
				continue
			}
			busy[event.JobID] = true
			all.Go(func() {
				c.persist(ctx, func() error { return c.call(ctx, event) })
				done <- event.JobID
			})
		}
		select {
		case <-changed:
		case <-again:
		case job := <-done:
			delete(busy, job)
		case <-ctx.Done():
			return
		}
	}
}

// persist repeats something that needs the store until it succeeds, or the context ends.
func (c caller) persist(ctx context.Context, do func() error) {
	for err := do(); err != nil && waits.Sleep(ctx, longestPause); err = do() {
		c.log.Warn("cannot read or record a callback", zap.Error(err))
	}
}

// call runs the callback for an event. One that the server's stop cuts short stays in the queue.
func (c caller) call(ctx context.Context, event store.Callback) error {
	job, err := c.store.ManagedJob(ctx, event.JobID)
	if err != nil {
		return err
	}
	spec, err := c.store.TaskOf(ctx, job, job.Tasks[event.Task])
	if err != nil {
		return err
	}
	if spec.Task.EventCallback == "" || job.Owner.Role != domain.RoleAdmin { // anyone else's runs on its node
		return c.store.SkipCallbacks(ctx, event.JobID, event.Task)
	}
	env, hide := callbackEnv(job, spec, event), redact.New(spec.Secrets())
	var output beginning
	hidden := hide.Writer(&output)
	failure := c.shell(ctx, spec.Task.EventCallback, env, hidden)
	_ = hidden.Close() // output takes everything
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var report strings.Builder
	name := "event_callback for " + env["JOB_STATUS"]
	for line := range strings.Lines(output.kept.String()) {
		fmt.Fprintf(&report, "  (%s) %s\n", name, strings.TrimSuffix(line, "\n"))
	}
	if output.dropped > 0 {
		fmt.Fprintf(&report, "  The %s printed %d more bytes.\n", name, output.dropped)
	}
	if failure != nil {
		fmt.Fprintf(&report, "  The %s failed: %s. That does not affect the job.\n", name, hide.String(failure.Error()))
	}
	c.persist(ctx, func() error { return c.store.FinishCallback(ctx, event, report.String()) }) // not by running it again
	return nil
}

// callbackEnv is what a callback would see on a node, less what describes the node.
func callbackEnv(job domain.ManagedJob, spec *store.Spec, event store.Callback) map[string]string {
	status := string(event.Status)
	if event.Status == domain.TaskRunning {
		if status = "STARTED"; event.Recoveries > 0 {
			status = "RECOVERED"
		}
	}
	var ids []string
	for _, t := range job.Tasks {
		ids = append(ids, job.TaskID(t.Index))
	}
	env := map[string]string{}
	maps.Copy(env, spec.Task.Envs)
	maps.Copy(env, spec.Task.Secrets)
	maps.Copy(env, map[string]string{
		"JOB_ID": strconv.Itoa(job.ID), "JOB_STATUS": status, "CLUSTER_NAME": event.ClusterName,
		"TASK_NAME": job.Tasks[event.Task].Name, "TASK_ID": strconv.Itoa(event.Task), "EVENT_TYPE": "Spot",
		"SKYPILOT_TASK_ID": ids[event.Task], "SKYPILOT_TASK_IDS": strings.Join(ids, "\n"), "SKYPILOT_USER": job.Owner.Name,
		"SKYPILOT_MANAGED_JOB_ID": strconv.Itoa(job.ID), "ALOFT_ATTEMPT": strconv.Itoa(event.Attempt),
	})
	return env
}

// shell runs a script in an empty folder, with nothing of the server's environment, and ends what it leaves running.
func (c caller) shell(ctx context.Context, script string, env map[string]string, output io.Writer) error {
	dir, err := os.MkdirTemp(c.tempDir, "callback-")
	if err != nil {
		return err
	}
	defer func() { _ = filesync.RemoveAll(dir) }() // or at the next boot
	leash, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer leash.Close()
	defer held.Close()

	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "--norc", "-c", guarded)
	if cmd.Err != nil {
		cmd = exec.CommandContext(ctx, "/bin/sh", "-c", guarded)
	}
	cmd.Env = []string{"PATH=" + callbackPath, "HOME=" + dir, "TMPDIR=" + dir} // the last of a name wins
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, "aloft_script="+script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = dir, output, output, []*os.File{leash}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // what it left behind has kept the output open
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("it was killed after %v", c.timeout)
	default:
		return err
	}
}

// beginning keeps the first bytes that are written to it.
type beginning struct {
	kept    bytes.Buffer
	dropped int
}

func (b *beginning) Write(p []byte) (int, error) {
	n, _ := b.kept.Write(p[:min(len(p), callbackOutput-b.kept.Len())])
	b.dropped += len(p) - n
	return len(p), nil
}
