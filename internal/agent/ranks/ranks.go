// Package ranks runs the scripts that the head assigns to this node, each at
// most once, and holds their redacted output until the head has it.
package ranks

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/redact"
)

const (
	// closeWait bounds the wait for processes that not even SIGKILL ends.
	closeWait = proc.Grace + 5*time.Second
	// homeWait bounds the wait for another agent that is working on the same home.
	homeWait = time.Minute
)

// Runner is a node's ranks. Its methods are those of [agentapi.Client], seen from the other side.
type Runner struct {
	home     home.Home
	launcher *proc.Launcher

	mu     sync.Mutex
	ranks  map[agentapi.RankID]*rank // never forgotten, so that a late repeat starts nothing
	closed bool
}

type rank struct {
	output *spool
	// decide runs the start or the stop, whichever comes first, and sets the fields below.
	decide  sync.Once
	process *proc.Process // nil if it never started
	err     error
}

// New returns a Runner whose scripts live in h.
func New(h home.Home, launcher *proc.Launcher) *Runner {
	return &Runner{home: h, launcher: launcher, ranks: map[agentapi.RankID]*rank{}}
}

func (r *Runner) rank(id agentapi.RankID) *rank {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.ranks[id]
	if k == nil {
		k = &rank{output: newSpool()}
		r.ranks[id] = k
		if r.closed {
			k.stop()
		}
	}
	return k
}

// StartRank starts a script, unless its id was started or stopped before, and returns its process id or 0.
func (r *Runner) StartRank(ctx context.Context, spec agentapi.RankSpec) (int, error) {
	k := r.rank(spec.ID)
	k.decide.Do(func() {
		// The outcome stands for every repeat, so it must not depend on this caller staying.
		if err := r.start(context.WithoutCancel(ctx), k, spec); err != nil {
			k.err = domain.Errorf(domain.ErrInternal, "%v", err)
		}
	})
	if k.process == nil {
		return 0, k.err
	}
	return k.process.PID, nil
}

func (r *Runner) start(ctx context.Context, k *rank, spec agentapi.RankSpec) error {
	output := redact.New(spec.Secrets).Writer(k.output)
	ctx, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	if err := r.home.Refresh(ctx); err != nil {
		fmt.Fprintf(output, "aloft: warning: the cluster's home may lack some of your files: %v\n", err)
	}
	c, err := command(r.home, spec, output)
	if err != nil {
		return err
	}
	if k.process, err = r.launcher.Start(c, output); err != nil {
		return err
	}
	go func() {
		code := k.process.Wait().Code
		output.Close()
		k.output.finish(code)
	}()
	return nil
}

// PullRank waits for output at the offset, or for the rank's end, and forgets what lies before.
func (r *Runner) PullRank(ctx context.Context, pull agentapi.RankPull, buf []byte) (agentapi.RankOutput, error) {
	return r.rank(pull.ID).output.pull(ctx, pull.Offset, buf)
}

// StopRank begins to end a script's processes, or keeps it from ever starting.
func (r *Runner) StopRank(_ context.Context, id agentapi.RankID) error {
	r.rank(id).stop()
	return nil
}

func (k *rank) stop() {
	k.decide.Do(func() { k.output.finish(agentapi.ExitKilled) })
	if k.process != nil {
		k.process.Stop()
	}
}

// Close ends every process, those that setups left too, and starts no more.
func (r *Runner) Close() {
	r.mu.Lock()
	r.closed = true
	all := slices.Collect(maps.Values(r.ranks))
	r.mu.Unlock()
	for _, k := range all {
		k.stop()
		k.output.unblock()
	}
	timeout := time.After(closeWait)
	for _, k := range all {
		if k.process == nil {
			continue
		}
		select {
		case <-k.process.Gone():
		case <-timeout:
			slog.Warn("a task's processes outlast SIGKILL; its shim will keep trying", "pid", k.process.PID)
			return
		}
	}
}
