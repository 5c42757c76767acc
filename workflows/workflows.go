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

// TaskTimeout is the workflow task timeout of every run. It is how long work
// that was under way in a killed worker waits for another.
const TaskTimeout = 4 * time.Second

// Register registers every workflow with a worker or a replayer.
func Register(r interface{ RegisterWorkflow(any) }) {
	r.RegisterWorkflow(Cluster)
	r.RegisterWorkflow(Launch)
	r.RegisterWorkflow(Inquiry)
	r.RegisterWorkflow(ManagedJob)
	r.RegisterWorkflow(Recovery)
	r.RegisterWorkflow(WorkerPool)
	r.RegisterWorkflow(JobRetention)
	r.RegisterWorkflow(NodePoolDeploy)
	r.RegisterWorkflow(NodePoolTeardown)
}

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

// local takes a step that touches only the store. It cannot be cancelled, but fails once
// the store has been away for a minute, or as its worker stops.
func local(ctx workflow.Context, result, activity any, args ...any) error {
	steady, _ := workflow.NewDisconnectedContext(ctx)
	steady = workflow.WithLocalActivityOptions(steady, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: persist})
	return workflow.ExecuteLocalActivity(steady, activity, args...).Get(ctx, result)
}

// note writes a line in the server's log, marked with the request that the work is for.
func note(ctx workflow.Context, request, message string, pairs ...any) {
	workflow.GetLogger(ctx).Info(message, append([]any{"request", request}, pairs...)...)
}

// failureOf returns what to tell the user of a step's error. It is nil for success,
// and for an accident of ours, such as a worker's shutdown, which must decide nothing.
func failureOf(ctx workflow.Context, err error) *domain.Error {
	if err != nil && ctx.Err() != nil {
		return &domain.Error{Kind: domain.ErrCancelled, Message: "the request was cancelled"}
	}
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.NonRetryable() {
		return &domain.Error{Kind: domain.ErrorKind(app.Type()), Message: app.Message()}
	}
	return nil
}

// accidentOf returns err if it is an accident, and otherwise nil.
func accidentOf(ctx workflow.Context, err error) error {
	if failureOf(ctx, err) != nil {
		return nil
	}
	return err
}

// failedWith reports whether a step has failed for good, with the given kind of error.
func failedWith(ctx workflow.Context, err error, kind domain.ErrorKind) bool {
	failure := failureOf(ctx, err)
	return failure != nil && failure.Kind == kind
}

// conclude ends an order's request. If the order failed, what it did is undone first.
// Any other error, an accident or a call to continue as new, it returns with the request left open.
func (w *waker) conclude(ctx workflow.Context, request string, err error) error {
	failure := failureOf(ctx, err)
	if err != nil && failure == nil {
		return err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if failure != nil {
		if err := w.step(ctx, "undo", nil, steps.Undo, request, failure); err != nil {
			return err
		}
	}
	return local(ctx, nil, steps.Finish, request, failure)
}
