package worker

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

// tendPools keeps a foreman at work for each worker pool.
func tendPools(ctx context.Context, steps *activities.Activities) {
	var all sync.WaitGroup
	defer all.Wait()
	tended := map[string]context.CancelFunc{}
	align := func() (bool, error) {
		pools, err := steps.Store.WorkerPools(ctx, store.WorkerPoolFilter{})
		if err != nil {
			return false, err
		}
		ended := tended
		tended = make(map[string]context.CancelFunc, len(pools))
		for _, pool := range pools {
			if tended[pool.ID] = ended[pool.ID]; ended[pool.ID] == nil {
				tending, stop := context.WithCancel(ctx)
				tended[pool.ID] = stop
				all.Go(func() { tendPool(tending, steps, pool.ID) })
			}
			delete(ended, pool.ID)
		}
		for _, stop := range ended {
			stop()
		}
		return false, nil
	}
	for {
		err := steps.Store.Await(ctx, store.WorkerPoolsTopic, align)
		if !waits.Sleep(ctx, time.Second) {
			return
		}
		steps.Log.Warn("cannot list the worker pools", zap.Error(err))
	}
}

func tendPool(ctx context.Context, steps *activities.Activities, id string) {
	changed, stop := steps.Store.Watch(store.WorkerPoolTopic(id))
	defer stop()
	foreman := activities.NewForeman(steps, id)
	defer foreman.Wait()
	for {
		next, err := foreman.Turn(ctx)
		if err != nil && ctx.Err() == nil {
			steps.Log.Warn("cannot hand out a worker pool's jobs; they stay queued", zap.String("pool", id), zap.Error(err))
			next = time.Now().Add(time.Second)
		}
		var again <-chan time.Time
		if !next.IsZero() {
			again = time.After(time.Until(next))
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}
