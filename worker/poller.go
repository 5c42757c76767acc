package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	sdkworker "go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/waits"
	"github.com/aloft-run/aloft/workflows"
)

const (
	taskQueue = "aloft"
	// cachedWorkflows are kept in memory. Most runs sleep for hours, and one that is not kept replays its short history when woken.
	cachedWorkflows = 512
	startAgain      = time.Second
)

var sizeCache = sync.OnceFunc(func() { sdkworker.SetStickyWorkflowCacheSize(cachedWorkflows) })

// poller takes tasks from Temporal.
type poller struct {
	temporal  client.Client
	steps     *activities.Activities
	workflows bool // with their local activities
	sites     bool // the other activities
	drain     time.Duration
}

// run takes tasks until either context ends. The end of term also cuts those that are under way short.
func (p poller) run(ctx, term context.Context) error {
	sizeCache()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(term, stop)()
	fatal := make(chan error, 1)
	for warned := false; ; warned = true {
		w := p.build(term, fatal)
		err := w.Start()
		if err == nil {
			select {
			case err := <-fatal: // it has stopped itself
				return fmt.Errorf("the worker cannot go on with Temporal: %w; check the settings of temporal, and run `aloftd setup`", err)
			case <-ctx.Done():
				w.Stop()
				return nil
			}
		}
		w.Stop()
		if !warned {
			p.steps.Log.Warn("waiting for Temporal; work stays queued", zap.Error(err))
		}
		if !waits.Sleep(ctx, startAgain) {
			return nil
		}
	}
}

func (p poller) build(term context.Context, fatal chan<- error) sdkworker.Worker {
	options := sdkworker.Options{
		DisableWorkflowWorker: !p.workflows, LocalActivityWorkerOnly: !p.sites,
		// A cancellation reaches an activity in the reply to a heartbeat.
		MaxHeartbeatThrottleInterval: time.Second,
		// After a restart, this is how long a workflow's next task waits for the worker that is gone.
		StickyScheduleToStartTimeout: time.Second,
		// A busy machine can hold a goroutine up for longer than the default of a second.
		DeadlockDetectionTimeout: workflows.TaskTimeout,
		Interceptors:             []interceptor.WorkerInterceptor{&workflowLog{log: p.steps.Log}},
		OnFatalError: func(err error) {
			select {
			case fatal <- err:
			default:
			}
		},
	}
	if p.drain > 0 {
		options.WorkerStopTimeout, options.BackgroundActivityContext = p.drain, term
	}
	w := sdkworker.New(p.temporal, taskQueue, options)
	if p.workflows {
		workflows.Register(w)
	}
	w.RegisterActivity(p.steps)
	return w
}
