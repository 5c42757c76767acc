// Package ranks runs the scripts that the head assigns to this node, each at
// most once, and holds their redacted output until the head has it.
package ranks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aloft-run/aloft/internal/agent/buckets"
	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/lasting"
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
	config   agentapi.Config
	home     home.Home
	launcher *proc.Launcher
	buckets  *buckets.Node
	// signalled reports whether this process has been sent SIGTERM, even if [Runner.Terminate] is yet to be called.
	signalled func() bool

	fated      chan struct{} // closed when the node is terminated or superseded
	superseded chan struct{}

	mu      sync.Mutex
	ranks   map[agentapi.RankID]*rank // never forgotten, so that a late repeat starts nothing
	watches map[agentapi.AttemptID]*lasting.Watch
	cause   domain.EndCause // why the node runs no more tasks; empty while it does
	closed  bool
}

type rank struct {
	output *spool
	// decide runs the start or the stop, whichever comes first, and sets the fields below.
	decide  sync.Once
	process *proc.Process // nil if it never started
	abort   func()        // in place of process, for the work on buckets
	err     error

	term, warning sync.Once   // the first guards SIGTERM, whoever asks for it
	told          atomic.Bool // the agent has signalled it, so its end is no surprise
	oom           atomic.Bool // see [agentapi.RankOutput]
}

// New returns a Runner whose scripts live in h.
func New(config agentapi.Config, h home.Home, launcher *proc.Launcher, signalled func() bool) *Runner {
	r := &Runner{
		config: config, home: h, launcher: launcher, signalled: signalled, fated: make(chan struct{}), superseded: make(chan struct{}),
		ranks: map[agentapi.RankID]*rank{}, watches: map[agentapi.AttemptID]*lasting.Watch{},
	}
	r.buckets = buckets.New(config, h, launcher, r.supersede)
	return r
}

func (r *Runner) rank(id agentapi.RankID) *rank {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.ranks[id]
	if k == nil {
		k = &rank{output: newSpool()}
		r.ranks[id] = k
		if r.closed || r.cause == domain.CauseSuperseded || r.cause != "" && id.Stage.OfTask() {
			k.stop()
		}
	}
	return k
}

// StartRank starts a script, unless its id was started or stopped before, and returns its process id or 0.
func (r *Runner) StartRank(ctx context.Context, spec agentapi.RankSpec) (int, error) {
	k := r.rank(spec.ID)
	k.decide.Do(func() {
		if spec.Buckets != nil {
			r.tendBuckets(k, spec)
			return
		}
		r.beginSaving(k, spec)
		// The outcome stands for every repeat, so it must not depend on this caller staying.
		if err := r.start(context.WithoutCancel(ctx), k, spec); errors.Is(err, lasting.ErrSuperseded) {
			k.output.finish(agentapi.ExitKilled)
		} else if err != nil {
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
	lock, leave, err := r.enter(ctx, &spec, output)
	if err != nil {
		return err
	}
	kills := oomKills(r.config.MemoryEvents)
	c, err := command(r.home, spec, output)
	if err == nil {
		c.Expendable, c.Frequent = r.config.SpareAgent, spec.Borrowed
		k.process, err = r.launcher.Start(c, output, lock)
	}
	if err != nil {
		leave()
		return err
	}
	go func() {
		log := slog.With("request", spec.Request, "job", spec.ID.Job, "stage", spec.ID.Stage, "node", r.config.Rank)
		log.Info("a script has started", "pid", k.process.PID)
		began, code := time.Now(), k.process.Wait().Code
		log.Info("a script has ended", "code", code)
		k.oom.Store(code != 0 && oomKills(r.config.MemoryEvents) > kills)
		output.Close()
		if spec.ID.Stage.OfTask() {
			r.awaitSignal(k, code, spec, time.Since(began))
		}
		if spec.Borrowed { // its room, or its task's next attempt, is about to be handed out
			defer k.output.finish(code)
		} else {
			k.output.finish(code)
		}
		<-k.process.Gone()
		leave()
	}()
	return nil
}

// PullRank waits for output at the offset, or for the rank's end, and forgets what lies before.
func (r *Runner) PullRank(ctx context.Context, pull agentapi.RankPull, buf []byte) (agentapi.RankOutput, error) {
	k := r.rank(pull.ID)
	out, err := k.output.pull(ctx, pull.Offset, buf)
	if out.ExitCode != nil {
		out.Cause, out.OOM = r.fate(), k.oom.Load()
	}
	return out, err
}

// StopRank begins to end a script's processes, or keeps it from ever starting.
func (r *Runner) StopRank(_ context.Context, id agentapi.RankID) error {
	r.rank(id).stop()
	return nil
}

// started reports whether the rank has a process. If it has none, it never will, and any work in its place is ended.
func (k *rank) started() bool {
	k.decide.Do(func() { k.output.finish(agentapi.ExitKilled) })
	if k.abort != nil {
		k.abort()
	}
	return k.process != nil
}

func (k *rank) stop() {
	k.told.Store(true)
	if k.started() {
		k.process.Stop()
	}
}

// Close ends every process, those that setups left too, and starts no more.
func (r *Runner) Close() {
	r.mu.Lock()
	r.closed, r.cause = true, cmp.Or(r.cause, domain.CauseLost)
	watches := slices.Collect(maps.Values(r.watches))
	clear(r.watches)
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
	for _, w := range watches {
		w.Close()
	}
}
