package activities

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// precheckMembers is [Activities.precheck] for the new members of a sweep. They ask for the same nodes, so the first stands for all.
func (a *Activities) precheckMembers(ctx context.Context, w *work) (rest.SweepLaunched, error) {
	result := rest.SweepLaunched{SweepID: w.Params.Sweep, Status: domain.TaskPending}
	first, err := a.Store.ManagedJob(ctx, w.Params.JobIDs[0])
	if err != nil {
		return result, err
	}
	if err := a.place(ctx, w, first); err != nil {
		return result, err
	}
	for i := range w.Params.Members {
		result.JobIDs = append(result.JobIDs, first.ID+i)
	}
	last, err := a.Store.ManagedJob(ctx, first.ID+w.Params.Members-1)
	if err == nil && last.Status() == domain.TaskFailedPrechecks && last.Tasks[0].Attempt == 0 {
		result.Status, result.Reason = last.Status(), last.Tasks[0].Failure
	}
	return result, err
}
