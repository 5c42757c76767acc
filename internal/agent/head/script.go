package head

import (
	"context"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// script is a rank, a hook or a callback, on one node.
type script struct {
	spec    agentapi.RankSpec
	runner  Runner
	stopped context.Context // its end ends the script
	// output returns where the output of the process with that id goes.
	output func(pid int) func([]byte) bool
	// persist says whether to try again a node that has been out of reach since then.
	persist func(since time.Time, err error) bool
}

// pullBuffers spares a brief script the making of one, which is much of what it costs.
var pullBuffers = sync.Pool{New: func() any { return new([agentapi.MaxPull]byte) }}

// exit is how a script ended. With an error, the node could not run it, or was given up on.
type exit struct {
	code  int
	cause domain.EndCause
	oom   bool
	err   error
}

func (x exit) unreachable() bool { return x.err != nil && domain.KindOf(x.err) == "" }

func (h *Head) runner(node int) Runner {
	if node == 0 {
		return h.local
	}
	return h.peers[node-1]
}

// run returns when the script has ended and all its output has been copied, or its node is given up on.
func (s script) run(ctx context.Context) exit {
	defer context.AfterFunc(s.stopped, func() {
		_ = retry(ctx, func() error { return s.runner.StopRank(ctx, s.spec.ID) })
	})()

	var pid int
	err := s.call(ctx, func() (err error) {
		// After an outage the stop must arrive first, or a cancelled script would run for a moment.
		if s.stopped.Err() != nil {
			if err := s.runner.StopRank(ctx, s.spec.ID); err != nil {
				return err
			}
		}
		pid, err = s.runner.StartRank(ctx, s.spec)
		return err
	})
	if err != nil {
		return exit{err: err}
	}

	write, buf := s.output(pid), pullBuffers.Get().(*[agentapi.MaxPull]byte)
	defer pullBuffers.Put(buf)
	for pull := (agentapi.RankPull{ID: s.spec.ID}); ; {
		var out agentapi.RankOutput
		err := s.call(ctx, func() (err error) {
			out, err = s.runner.PullRank(ctx, pull, buf[:])
			return err
		})
		if err != nil {
			return exit{err: err}
		}
		if out.ExitCode != nil {
			return exit{code: *out.ExitCode, cause: out.Cause, oom: out.OOM}
		}
		write(out.Data)
		pull.Offset += int64(len(out.Data))
	}
}

func (s script) call(ctx context.Context, f func() error) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var since time.Time
	return retry(ctx, func() error {
		err := f()
		switch {
		case err == nil:
		case since.IsZero():
			since = time.Now()
		case !s.persist(since, err):
			giveUp()
		}
		return err
	})
}
