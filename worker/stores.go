package worker

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	dropEvery = 5 * time.Second
	dropAgain = 10 * time.Minute
)

// dropStores deletes each store that is not persistent once its last cluster or job has ended.
func dropStores(ctx context.Context, steps *activities.Activities) {
	failed := map[string]time.Time{}
	for waits.Sleep(ctx, dropEvery) {
		transient, _ := steps.Store.TransientStores(ctx) // the next round asks again
		for _, n := range transient {
			if time.Since(failed[n.ID]) < dropAgain {
				continue
			}
			delete(failed, n.ID)
			if err := steps.Buckets.Drop(ctx, n); err != nil && ctx.Err() == nil {
				failed[n.ID] = time.Now()
				steps.Log.Warn("cannot delete a storage that is not persistent", zap.String("storage", n.Name), zap.Error(err))
			}
		}
	}
}
