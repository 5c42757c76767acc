package activities

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// Steered is how a worker pool stands after a decision.
type Steered struct {
	Over bool `json:"over,omitempty"`
	// Pause is the time until the next decision, if nothing happens before; 0 is for ever.
	Pause   time.Duration `json:"pause,omitempty"`
	Details string        `json:"details,omitempty"`
}

// SteerPool orders the launches and downs that a pool's rows call for.
func (a *Activities) SteerPool(ctx context.Context, id string) (Steered, error) {
	plan, err := a.Store.SteerWorkerPool(ctx, id)
	steered := Steered{Over: plan.Over, Details: fmt.Sprintf("Keeping its workers at %d", plan.Course.Target)}
	if plan.Course.GaveUp() {
		steered.Details = "Waiting to be applied again, since its workers fail"
	}
	if !plan.Wake.IsZero() {
		steered.Pause = max(time.Until(plan.Wake), 0) + time.Millisecond
	}
	return steered, err
}

// applyWorkerPool records a pool or a change to one, if its workers could run somewhere.
func (a *Activities) applyWorkerPool(ctx context.Context, w *work) (applied rest.WorkerPoolApplied, err error) {
	change := store.PoolChange{BlueGreen: w.Params.BlueGreen}
	if t := w.task(); t != nil {
		if change.Shapes, err = a.newPlaces(ctx, w, t); err != nil {
			return applied, err
		}
		change.Scaling, change.Resources = t.Pool.Scaling(), t.Requested()
		if change.SameAs, err = a.sameWorkers(ctx, w); err != nil {
			return applied, err
		}
	}
	if n := w.Params.Workers; n != nil {
		change.Scaling = domain.Scaling{Min: *n, Max: *n}
	}
	pool, err := a.Store.ApplyWorkerPool(ctx, w.Request, change)
	if err == nil {
		progress.Say(ctx, "Pool %s is at version %d, with %s.", pool.Name, pool.Version, pool.Scaling)
	}
	return rest.WorkerPoolApplied{Name: pool.Name, Version: pool.Version}, err
}

// sameWorkers returns the id of a pool's present task, if an apply differs from it in nothing but the scaling.
func (a *Activities) sameWorkers(ctx context.Context, w *work) (string, error) {
	pool, err := a.Store.LiveWorkerPool(ctx, w.Params.Names[0])
	if err != nil {
		return "", unlessExpired(err)
	}
	now, err := a.Store.Task(ctx, pool.TaskID)
	// A branch of a repository may have moved.
	if dir := w.spec.Task.Workdir; err != nil || dir != nil && dir.URL != "" ||
		!maps.Equal(now.Uploads, w.spec.Uploads) || !reflect.DeepEqual(essence(now.Task), essence(w.spec.Task)) {
		return "", err
	}
	return pool.TaskID, nil
}

// essence is a pool's task without what makes no difference to a worker.
func essence(t task.Task) task.Task {
	t.Pool, t.Lines, t.FileMountsMapping, t.Candidates = nil, nil, nil, slices.Clone(t.Candidates)
	for i := range t.Candidates {
		t.Candidates[i].Lines = nil
	}
	return t
}

// awaitWorkerPools returns once the pools that a down has closed are gone.
func (a *Activities) awaitWorkerPools(ctx context.Context, w *work) error {
	for _, name := range w.Params.Names {
		start := progress.Phase(ctx, "Taking down pool %s", name)
		err := a.Store.Await(ctx, store.WorkerPoolsTopic, func() (bool, error) {
			pool, err := a.Store.LiveWorkerPool(ctx, name)
			return !pool.Closing, unlessExpired(err)
		})
		if err != nil {
			return err
		}
		progress.Done(ctx, start, "Pool %s is down", name)
	}
	return nil
}
