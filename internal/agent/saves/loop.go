package saves

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/aloft-run/aloft/internal/agent/lasting"
)

// hurriedEvery is the pause between saves once the task has been warned.
const hurriedEvery = time.Second

// loop is the goroutine that saves while the task runs.
type loop struct {
	// Hurry shortens the pause between saves for good, and Stop ends them. Both are set by [Keeper.Start].
	Hurry, Stop context.CancelFunc

	stopped  chan struct{}
	failures int
	failure  error // the latest
}

// Start saves the folder every so often, until it is stopped or has called superseded.
func (k *Keeper) Start(every time.Duration, superseded func()) {
	var ctx, hurried context.Context
	ctx, k.Stop = context.WithCancel(context.Background())
	hurried, k.Hurry = context.WithCancel(context.Background())
	k.stopped = make(chan struct{})
	go func() {
		defer close(k.stopped)
		for warned := hurried.Done(); ; {
			select {
			case <-time.After(every):
			case <-warned:
				warned, every = nil, hurriedEvery
			case <-ctx.Done():
				return
			}
			if _, err := k.Save(ctx); errors.Is(err, lasting.ErrSuperseded) {
				superseded()
				return
			} else if err != nil && ctx.Err() == nil {
				k.failures, k.failure = k.failures+1, err
				slog.Warn("cannot save the checkpoints", "error", err)
			}
		}
	}()
}

// Finish stops the loop and saves once more. A failure is told to log, and does not decide the task's result.
func (k *Keeper) Finish(ctx context.Context, log io.Writer) {
	defer k.Close()
	k.Stop()
	<-k.stopped
	if k.failures > 0 {
		fmt.Fprintf(log, "warning: %d saves of $ALOFT_CHECKPOINT_DIR failed while the task ran; the last: %v\n", k.failures, k.failure)
	}
	if news, err := k.Save(ctx); err != nil {
		fmt.Fprintf(log, "warning: the last changes to $ALOFT_CHECKPOINT_DIR may not be in %s: %v\n", k.BucketPath, err)
	} else if news {
		fmt.Fprintf(log, "saved $ALOFT_CHECKPOINT_DIR to %s\n", k.BucketPath)
	}
}
