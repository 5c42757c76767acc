package worker

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// admitAgain is how often waiting jobs are looked at without cause: a launch that takes long stops counting as one.
	admitAgain = 2 * time.Second
	// admitGap lets changes gather, so that a burst of them costs few looks.
	admitGap = 10 * time.Millisecond
)

// admit starts managed jobs as the limits allow. Until then a job is only a row.
func admit(ctx context.Context, steps *activities.Activities) {
	changed, stop := steps.Store.Watch(store.AdmissionTopic)
	defer stop()
	for {
		waiting, err := steps.Store.AdmitJobs(ctx, steps.Limits)
		if err != nil && ctx.Err() == nil {
			steps.Log.Warn("cannot admit jobs", zap.Error(err))
		}
		var again <-chan time.Time
		if waiting || err != nil {
			again = time.After(admitAgain)
		}
		if !sleep(ctx, admitGap) {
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
