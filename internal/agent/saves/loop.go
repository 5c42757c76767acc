package saves

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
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

	every   time.Duration
	once    sync.Once
	running sync.WaitGroup
	warn    atomic.Pointer[func(error)]
}

func newLoop(every time.Duration) *loop {
	l := &loop{every: every}
	l.hurried, l.Hurry = context.WithCancel(context.Background())
	l.stopped, l.Stop = context.WithCancel(context.Background())
	return l
}

// Start saves the folder every so often, until it is stopped or has called superseded. It calls warn when
// saves begin to fail. A second call only replaces warn.
func (k *Keeper) Start(superseded func(), warn func(error)) {
	k.warn.Store(&warn)
	k.once.Do(func() { k.running.Go(func() { k.run(superseded) }) })
}

func (k *Keeper) run(superseded func()) {
	for warned, failing := k.hurried.Done(), false; ; {
		select {
		case <-time.After(k.every):
		case <-warned:
			warned, k.every = nil, hurriedEvery
		case <-k.stopped.Done():
			return
		}
		_, err := k.Save(k.stopped)
		if errors.Is(err, lasting.ErrSuperseded) {
			superseded()
			return
		}
		if err != nil && !failing && k.stopped.Err() == nil {
			(*k.warn.Load())(err)
		}
		failing = err != nil
	}
}

// Finish stops the loop and saves once more. A failure is told to log, and does not decide the task's result.
func (k *Keeper) Finish(ctx context.Context, log io.Writer) {
	defer k.Close()
	k.Stop()
	k.running.Wait()
	if news, err := k.Save(ctx); err != nil {
		fmt.Fprintf(log, "warning: the last changes to $ALOFT_CHECKPOINT_DIR may not be in %s: %v\n", k.BucketPath, err)
	} else if news {
		fmt.Fprintf(log, "saved $ALOFT_CHECKPOINT_DIR to %s\n", k.BucketPath)
	}
}
