package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/store"
)

// CancelJobs ends the jobs that a request names, and returns once the store says so.
func (a *Activities) CancelJobs(ctx context.Context, requestID string) error {
	return a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		held, err := running(w.cluster)
		if err != nil {
			return err
		}
		ids, err := a.doomed(ctx, w)
		if err != nil {
			return err
		} else if len(ids) == 0 {
			progress.Say(ctx, "No job of %s needs cancelling.", w.ClusterName)
			return nil
		}
		start := progress.Phase(ctx, "Cancelling %s", jobList(ids))
		if err := a.cancel(ctx, held, ids); err != nil {
			return err
		}
		progress.Done(ctx, start, "Cancelled %s", jobList(ids))
		return nil
	})
}

func (a *Activities) cancel(ctx context.Context, held domain.Allocation, ids []int) error {
	head, err := a.Fleet.Agent(ctx, held, 0)
	if err != nil {
		return err
	}
	if err := head.Cancel(ctx, ids); err != nil {
		return err
	}
	return a.Collector.CatchUp(ctx, held.ID, head)
}

// doomed lists the unfinished jobs that a cancel means. It is the same on a retry, or fewer.
func (a *Activities) doomed(ctx context.Context, w *work) ([]int, error) {
	filter := store.JobFilter{IDs: w.Params.JobIDs, Unfinished: true}
	if w.Params.All || w.Params.AllUsers {
		filter.IDs = nil
	} else if len(filter.IDs) == 0 {
		return nil, nil
	}
	jobs, err := a.Store.Jobs(ctx, w.ClusterID, filter)
	var ids []int
	for _, job := range slices.Backward(jobs) {
		ids = append(ids, job.ID)
	}
	return ids, err
}

func jobList(ids []int) string {
	if len(ids) == 1 {
		return fmt.Sprintf("job %d", ids[0])
	}
	return "jobs " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}
