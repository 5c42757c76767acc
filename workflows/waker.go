package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/internal/domain"
)

// WakeSignal tells a workflow that the store has something new for it.
const WakeSignal = "wake"

// waker counts a workflow's wake signals. Whoever means to wait notes the count
// before reading the store, and so misses no change that comes after the read.
type waker struct{ wakes int }

func listen(ctx workflow.Context) *waker {
	w, signals := new(waker), workflow.GetSignalChannel(ctx, WakeSignal)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for signals.Receive(ctx, nil) {
			w.wakes++
		}
	})
	return w
}

// await returns once there has been a signal beyond the number seen.
func (w *waker) await(ctx workflow.Context, seen int) error {
	return workflow.Await(ctx, func() bool { return w.wakes > seen })
}

// step runs an activity that goes to a site or an agent. A site that needs
// login is not tried again by the clock: the user's login wakes the workflow.
func (w *waker) step(ctx workflow.Context, summary string, result, activity any, args ...any) error {
	for {
		seen := w.wakes
		err := workflow.ExecuteActivity(slow(ctx, summary), activity, args...).Get(ctx, result)
		if !failedWith(ctx, err, domain.ErrNeedsLogin) {
			return err
		}
		workflow.SetCurrentDetails(ctx, "Waiting for its user to log in")
		if err := w.await(ctx, seen); err != nil {
			return err
		}
	}
}
