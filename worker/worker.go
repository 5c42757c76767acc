// Package worker keeps Aloft's work moving. It runs the workflows and activities,
// starts and wakes workflows for what the store holds, and watches sites and agents.
package worker

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/workflows"
)

const (
	taskQueue = "aloft"
	// cachedWorkflows are kept in memory. Most runs sleep for hours, and one that is not kept replays its short history when woken.
	cachedWorkflows = 512
)

// Run works until the context ends. What is under way then is taken up by the next worker.
func Run(ctx context.Context, temporal client.Client, steps *activities.Activities) error {
	sdkworker.SetStickyWorkflowCacheSize(cachedWorkflows)
	w := sdkworker.New(temporal, taskQueue, sdkworker.Options{
		// A cancellation reaches an activity in the reply to a heartbeat.
		MaxHeartbeatThrottleInterval: time.Second,
		// After a restart, this is how long a workflow's next task waits for the worker that is gone.
		StickyScheduleToStartTimeout: time.Second,
		// A busy machine can hold a goroutine up for longer than the default of a second.
		DeadlockDetectionTimeout: workflows.TaskTimeout,
	})
	workflows.Register(w)
	w.RegisterActivity(steps)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	var all sync.WaitGroup
	all.Go(func() { (&dispatcher{temporal: temporal, store: steps.Store, log: steps.Log}).run(ctx) })
	all.Go(func() { admit(ctx, steps) })
	all.Go(func() { newWatcher(steps).run(ctx) })
	all.Go(func() { schedule(ctx, temporal.ScheduleClient(), steps.Retention.Every(), steps.Log) })
	if steps.CallbackOnServer {
		all.Go(func() { caller{steps.Store, steps.Home.TempDir(), callbackTimeout, steps.Log}.run(ctx) })
	}
	all.Wait()
	return nil
}

// sleep reports whether d passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
