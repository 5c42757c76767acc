// Package worker keeps Aloft's work moving. It runs the workflows and activities,
// starts and wakes workflows for what the store holds, and watches sites and agents.
//
// It is public only so that the layout is plain; programs extend Aloft through its REST API and plugins.
package worker

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// drainTime is how long a worker that is asked to stop lets its steps finish. The rest are run again by the next.
	drainTime   = 10 * time.Second
	storeGlance = time.Second
)

// Run is the only worker, until the context ends. What is under way then is taken up by the next.
func Run(ctx context.Context, temporal client.Client, steps *activities.Activities) error {
	return tend(ctx, temporal, steps, func() error {
		return poller{temporal: temporal, steps: steps, workflows: true, sites: true}.run(ctx, ctx)
	})
}

// Decide is what each of several workers does: it runs workflows, and those steps that touch only the store.
// While it cannot reach the store it takes none, since a workflow stays with the worker that has it.
func Decide(ctx context.Context, temporal client.Client, steps *activities.Activities) error {
	for {
		able, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			if awaitStore(able, steps.Store, false) {
				steps.Log.Warn("the database is away; leaving the workflows to other workers")
			}
		}()
		err := poller{temporal: temporal, steps: steps, workflows: true}.run(able, able)
		if stop(); err != nil || !awaitStore(ctx, steps.Store, true) {
			return err
		}
		steps.Log.Info("the database is back; taking workflows again")
	}
}

// awaitStore reports whether the store came to be reachable, or unreachable, before the context ended.
func awaitStore(ctx context.Context, db *store.Store, reachable bool) bool {
	for waits.Sleep(ctx, storeGlance) {
		if store.IsUnreachable(db.Ping(ctx)) != reachable {
			return ctx.Err() == nil
		}
	}
	return false
}

// Lead is what one of several workers does for a term of the lease: all that [Decide] leaves.
// When the term ends it stops at once, and when ctx does it first lets its steps finish.
func Lead(ctx, term context.Context, temporal client.Client, steps *activities.Activities) error {
	return tend(term, temporal, steps, func() error {
		return poller{temporal: temporal, steps: steps, sites: true, drain: drainTime}.run(ctx, term)
	})
}

// tend keeps Temporal in step with the store, and the store with the sites, for as long as work lasts.
func tend(ctx context.Context, temporal client.Client, steps *activities.Activities, work func() error) error {
	var all sync.WaitGroup
	defer all.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all.Go(func() { (&dispatcher{temporal: temporal, store: steps.Store, log: steps.Log}).run(ctx) })
	all.Go(func() { admit(ctx, steps) })
	all.Go(func() { tendPools(ctx, steps) })
	all.Go(func() { dropStores(ctx, steps) })
	all.Go(func() { newWatcher(steps).run(ctx) })
	all.Go(func() { schedule(ctx, temporal.ScheduleClient(), steps.Retention.Every(), steps.Log) })
	if steps.CallbackOnServer {
		all.Go(func() { caller{steps.Store, steps.TempDir, callbackTimeout, steps.Log}.run(ctx) })
	}
	return work()
}
