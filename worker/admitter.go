package worker

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/health"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// admitAgain is how often waiting jobs are looked at without cause: a launch that takes long stops counting as one.
	admitAgain = 2 * time.Second
	// After a look, changes gather for admitGap or for admitRest times as long as
	// it took, which grows with the number of jobs. So a burst costs few looks.
	admitGap  = 10 * time.Millisecond
	admitRest = 4
)

// admit starts managed jobs as the limits allow. Until then a job is only a row.
func admit(ctx context.Context, steps *activities.Activities) {
	changed, stop := steps.Store.Watch(store.AdmissionTopic)
	defer stop()
	for {
		start, turn := time.Now(), health.Begin(ctx, "admitter")
		waiting, err := steps.Store.AdmitJobs(ctx, steps.Limits)
		turn.End()
		if err != nil && ctx.Err() == nil {
			steps.Log.Warn("cannot admit jobs", zap.Error(err))
		}
		var again <-chan time.Time
		if waiting || err != nil {
			again = time.After(admitAgain)
		}
		if !waits.Sleep(ctx, min(max(admitGap, admitRest*time.Since(start)), admitAgain)) {
			return
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}
