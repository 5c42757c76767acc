package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/internal/domain"
)

// WakeSignal tells a workflow that the store has something new for it.
const WakeSignal = "wake"

// waker counts a workflow's wake signals. Whoever means to wait notes the count
// before reading the store, and so misses no change that comes after the read.
type waker struct {
	wakes    int
	children []workflow.ChildWorkflowFuture // they get each signal too
}

func listen(ctx workflow.Context) *waker {
	w, signals := new(waker), workflow.GetSignalChannel(ctx, WakeSignal)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for signals.Receive(ctx, nil) {
			w.wakes++
			for _, child := range slices.Clone(w.children) {
				child.SignalChildWorkflow(ctx, WakeSignal, nil)
			}
		}
	})
	return w
}

// await returns once there has been a signal beyond the number seen.
func (w *waker) await(ctx workflow.Context, seen int) error {
	return workflow.Await(ctx, func() bool { return w.wakes > seen })
}

// awaitFor is like await, but returns after the pause at the latest, unless that is 0, and when cancelled.
func (w *waker) awaitFor(ctx workflow.Context, seen int, pause time.Duration) {
	if pause == 0 {
		_ = w.await(ctx, seen)
		return
	}
	ctx, cancel := workflow.WithCancel(ctx)
	defer cancel() // or the timer would stay
	_, _ = workflow.AwaitWithTimeout(ctx, pause, func() bool { return w.wakes > seen })
}

// supervise runs work, and at each signal beyond the number seen asks whether to cut it short.
// What work leaves open comes round again, so after an accident it pauses.
func (w *waker) supervise(ctx workflow.Context, seen int, interrupted func() (bool, error), work func(workflow.Context) error) {
	working, interrupt := workflow.WithCancel(ctx)
	done := false
	workflow.Go(working, func(working workflow.Context) {
		if err := work(working); err != nil {
			_ = workflow.Sleep(working, time.Second)
		}
		done = true
	})
	for {
		steady, _ := workflow.NewDisconnectedContext(ctx) // a cancel reaches work, which must be waited for
		_ = workflow.Await(steady, func() bool { return done || w.wakes > seen })
		if done {
			return
		}
		asked := w.wakes
		yes, err := interrupted()
		if err == nil { // or else the signal is still unread
			seen = asked
		}
		if yes {
			interrupt()
		}
	}
}

// child runs a child workflow that records its own failure, so it returns an error only for an accident.
func (w *waker) child(ctx workflow.Context, id, summary string, run, input any) error {
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, StaticSummary: summary, TypedSearchAttributes: workflow.GetTypedSearchAttributes(ctx),
		WorkflowTaskTimeout: TaskTimeout, WaitForCancellation: true,
	}), run, input)
	w.children = append(w.children, child)
	err := child.Get(ctx, nil)
	w.children = slices.DeleteFunc(w.children, func(c workflow.ChildWorkflowFuture) bool { return c == child })
	return accidentOf(ctx, err)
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
