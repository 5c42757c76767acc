// Package workflows holds Aloft's long operations as Temporal workflows. They do
// no I/O and carry only ids: the store has the facts, a signal means no more than
// "read again", and so a fresh run can take over from any earlier one.
//
// A change to the sequence of commands in a workflow needs workflow.GetVersion;
// the histories in testdata must go on replaying.
package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/domain"
)

// WakeSignal tells a workflow that the store has something new for it.
const WakeSignal = "wake"

// TaskTimeout is the workflow task timeout of every run. It is how long work
// that was under way in a killed worker waits for another.
const TaskTimeout = 4 * time.Second

// steps lends its methods' names; the worker has the real one.
var steps *activities.Activities

// A step that meets a passing fault is retried for as long as it takes. Its user can cancel it.
var persist = &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, BackoffCoefficient: 2, MaximumInterval: 10 * time.Second}

// slow sets up for a step that goes to a site or an agent. It may take long, so
// a worker's death shows by its heartbeat.
func slow(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: summary, StartToCloseTimeout: 7 * 24 * time.Hour, HeartbeatTimeout: 5 * time.Second,
		WaitForCancellation: true, RetryPolicy: persist,
	})
}

// quick sets up for a local step, which touches only the store. It cannot be cancelled.
func quick(ctx workflow.Context) workflow.Context {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: persist})
}

// failureOf returns what to tell the user of a step's error.
func failureOf(err error) *domain.Error {
	if err == nil {
		return nil
	}
	if temporal.IsCanceledError(err) {
		return &domain.Error{Kind: domain.ErrCancelled, Message: "the request was cancelled"}
	}
	var app *temporal.ApplicationError
	if errors.As(err, &app) && app.NonRetryable() {
		return &domain.Error{Kind: domain.ErrorKind(app.Type()), Message: app.Message()}
	}
	return &domain.Error{Kind: domain.ErrInternal, Message: err.Error()}
}

// conclude ends an order's request. If the order failed, what it did is undone first.
func conclude(ctx workflow.Context, request string, err error) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	failure := failureOf(err)
	if failure != nil {
		if err := workflow.ExecuteActivity(slow(ctx, "undo"), steps.Undo, request, failure).Get(ctx, nil); err != nil {
			return err
		}
	}
	return workflow.ExecuteLocalActivity(quick(ctx), steps.Finish, request, failure).Get(ctx, nil)
}

// drain forgets the signals that have come, since the store is about to be read.
func drain(wake workflow.ReceiveChannel) {
	for more := true; more; {
		more = wake.ReceiveAsync(nil)
	}
}

// Inquiry answers a request that only asks the sites something: a check, a refresh or a dry run.
func Inquiry(ctx workflow.Context, request string) error {
	err := workflow.ExecuteActivity(slow(ctx, "ask the sites"), steps.Inquire, request).Get(ctx, nil)
	if err == nil {
		return nil
	}
	return workflow.ExecuteLocalActivity(quick(ctx), steps.Finish, request, failureOf(err)).Get(quick(ctx), nil)
}
