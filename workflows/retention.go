package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// JobRetention removes what this installation has left on sites by accident, and then the records
// that are past their age. A Schedule runs it, so what one run cannot do is left to the next.
func JobRetention(ctx workflow.Context) (expired map[string]int, err error) {
	briefly := func(summary string) workflow.Context {
		return workflow.WithRetryPolicy(slow(ctx, summary), temporal.RetryPolicy{InitialInterval: time.Second, MaximumAttempts: 3})
	}
	// In this order, since only its records show an orphan to be ours.
	unswept := workflow.ExecuteActivity(briefly("sweep the sites"), steps.SweepOrphans).Get(ctx, nil)
	err = workflow.ExecuteActivity(briefly("expire records"), steps.Expire).Get(ctx, &expired)
	return expired, errors.Join(unswept, err)
}
