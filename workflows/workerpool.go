package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
)

// WorkerPool lives as long as its pool. It starts, replaces, drains and removes workers, each of which is
// a [Cluster], and in between it sleeps. Jobs do not pass through it: they are handed out in batches, by their rows.
func WorkerPool(ctx workflow.Context, id string) error {
	w := listen(ctx)
	for !workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
		seen := w.wakes
		var steered activities.Steered
		if err := local(ctx, &steered, steps.SteerPool, id); err != nil || steered.Over {
			return err
		}
		workflow.SetCurrentDetails(ctx, steered.Details)
		if w.awaitFor(ctx, seen, steered.Pause); ctx.Err() != nil {
			return ctx.Err() // the dispatcher starts a new run
		}
	}
	// Unread signals may be lost: the next run begins by reading the store.
	return workflow.NewContinueAsNewError(ctx, WorkerPool, id)
}
