package ranks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// Processes are signalled one by one, and a task may be reached, and exit, before its agent is.
// So an exit is held back: longer where a scheduler may be going through a job's steps, and
// longest if it looks like a death by signal.
const (
	signalWindow    = 3 * time.Millisecond
	briefWindow     = 20 * time.Millisecond
	schedulerWindow = 250 * time.Millisecond
	suspectWindow   = time.Second
)

// awaitSignal returns when it is known whether an exit that has just been seen came after a SIGTERM.
func (r *Runner) awaitSignal(k *rank, code int, spec agentapi.RankSpec, ran time.Duration) {
	window := signalWindow
	switch scheduled := spec.Attempt != nil && !r.config.OneMachine; {
	case k.told.Load():
	case code == exitSignal+int(syscall.SIGTERM), scheduled && code == agentapi.ExitKilled:
		window = suspectWindow
	case scheduled && spec.Borrowed: // the wait keeps another job out, and a brief script has had no time to start a step
		window = min(max(ran, briefWindow), schedulerWindow)
	case scheduled:
		window = schedulerWindow
	}
	select {
	case <-r.fated:
	case <-time.After(window):
		if r.signalled() {
			r.Terminate()
		}
	}
}

func (r *Runner) fate() domain.EndCause {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cause
}

// befall sets the node's fate, and returns the ranks that it concerns: none if it is no news.
func (r *Runner) befall(cause domain.EndCause) map[agentapi.RankID]*rank {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.cause == "":
		close(r.fated)
	case r.cause != domain.CauseTerminated || cause != domain.CauseSuperseded:
		return nil
	}
	if r.cause = cause; cause == domain.CauseSuperseded {
		close(r.superseded)
	}
	return maps.Clone(r.ranks)
}

// Terminate notes that the agent has been sent SIGTERM, and sees that its tasks have it too. No more start.
func (r *Runner) Terminate() {
	for id, k := range r.befall(domain.CauseTerminated) {
		if id.Stage.OfTask() {
			r.buckets.Hurry(id.Job)
			go k.warn(syscall.SIGTERM) // it may be in the middle of starting
		}
	}
}

func (r *Runner) supersede() {
	for _, k := range r.befall(domain.CauseSuperseded) {
		go k.kill()
	}
}

// Superseded is closed when the node has seen a later attempt, and is killing its ranks.
func (r *Runner) Superseded() <-chan struct{} { return r.superseded }

// AwaitFate waits until the node is terminated or superseded, and says which.
func (r *Runner) AwaitFate(ctx context.Context) (domain.EndCause, error) {
	select {
	case <-r.fated:
		return r.fate(), nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// WarnRank signals a script's processes and kills them after the grace, or keeps it from ever starting.
func (r *Runner) WarnRank(_ context.Context, w agentapi.RankWarning) error {
	r.buckets.Hurry(w.ID.Job)
	k := r.rank(w.ID)
	k.warning.Do(func() {
		if w.Grace > 0 {
			k.warn(w.Signal.Number())
		}
		time.AfterFunc(w.Grace, func() {
			if w.Grace == 0 || r.fate() != domain.CauseTerminated {
				k.kill()
			}
		})
	})
	return nil
}

func (k *rank) warn(sig syscall.Signal) {
	k.told.Store(true)
	switch {
	case !k.started():
	case sig == syscall.SIGTERM:
		k.term.Do(func() { k.process.Warn(sig) })
	default:
		k.process.Warn(sig)
	}
}

func (k *rank) kill() {
	k.told.Store(true)
	if k.started() {
		k.process.Kill()
	}
}

// enter gives a managed job's script its checkpoint folder. If that is the task's
// own, the node's heartbeat goes on until leave is called, or lock is closed by all. Warnings go to log.
func (r *Runner) enter(ctx context.Context, spec *agentapi.RankSpec, log io.Writer) (lock *os.File, leave func(), err error) {
	if spec.Attempt == nil {
		return nil, func() {}, nil
	}
	attempt := lasting.Open(r.config, *spec.Attempt)
	env := map[string]string{}
	maps.Copy(env, spec.Env)
	env["ALOFT_CHECKPOINT_DIR"] = attempt.Checkpoints()
	if spec.Env = env; !spec.ID.Stage.OfTask() {
		return nil, func() {}, nil
	}

	r.mu.Lock()
	watch := r.watches[*spec.Attempt]
	if watch == nil {
		watch = attempt.Watch(r.config.Rank, r.supersede)
		r.watches[*spec.Attempt] = watch
	}
	r.mu.Unlock()
	leave = watch.Leave
	if spec.Borrowed {
		leave = func() { r.unwatch(*spec.Attempt) }
	}
	if lock, err = watch.Enter(ctx); errors.Is(err, lasting.ErrSuperseded) {
		leave()
		return nil, nil, err
	} else if err != nil {
		fmt.Fprintf(log, "aloft: warning: this node cannot use %s, so a later attempt may overlap with it: %v\n", attempt.Checkpoints(), err)
	}
	return lock, leave, nil
}

// unwatch ends the watch of an attempt that is over, since a later one is then no news of this node.
func (r *Runner) unwatch(id agentapi.AttemptID) {
	r.mu.Lock()
	watch := r.watches[id]
	delete(r.watches, id)
	r.mu.Unlock()
	if watch != nil {
		watch.Close()
	}
}
