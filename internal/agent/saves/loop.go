package saves

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/lasting"
)

// hurriedEvery is the pause between saves once the task has been warned.
const hurriedEvery = time.Second

// loop is the goroutine that saves while the task runs.
type loop struct {
	// Hurry shortens the pause between saves for good, and Stop ends them.
	Hurry, Stop      context.CancelFunc
	hurried, stopped context.Context

	every    time.Duration
	once     sync.Once
	running  sync.WaitGroup
	failures int
	failure  error // the latest
}

func newLoop(every time.Duration) *loop {
	l := &loop{every: every}
	l.hurried, l.Hurry = context.WithCancel(context.Background())
	l.stopped, l.Stop = context.WithCancel(context.Background())
	return l
}

// Start saves the folder every so often, until it is stopped or has called superseded. A second call does nothing.
func (k *Keeper) Start(superseded func()) {
	k.once.Do(func() { k.running.Go(func() { k.run(superseded) }) })
}

func (k *Keeper) run(superseded func()) {
	for warned := k.hurried.Done(); ; {
		select {
		case <-time.After(k.every):
		case <-warned:
			warned, k.every = nil, hurriedEvery
		case <-k.stopped.Done():
			return
		}
		if _, err := k.Save(k.stopped); errors.Is(err, lasting.ErrSuperseded) {
			superseded()
			return
		} else if err != nil && k.stopped.Err() == nil {
			k.failures, k.failure = k.failures+1, err
			slog.Warn("cannot save the checkpoints", "error", err)
		}
	}
}

// Finish stops the loop and saves once more. A failure is told to log, and does not decide the task's result.
func (k *Keeper) Finish(ctx context.Context, log io.Writer) {
	defer k.Close()
	k.Stop()
	k.running.Wait()
	if k.failures > 0 {
		fmt.Fprintf(log, "warning: %d saves of $ALOFT_CHECKPOINT_DIR failed while the task ran; the last: %v\n", k.failures, k.failure)
	}
	if news, err := k.Save(ctx); err != nil {
		fmt.Fprintf(log, "warning: the last changes to $ALOFT_CHECKPOINT_DIR may not be in %s: %v\n", k.BucketPath, err)
	} else if news {
		fmt.Fprintf(log, "saved $ALOFT_CHECKPOINT_DIR to %s\n", k.BucketPath)
	}
}
