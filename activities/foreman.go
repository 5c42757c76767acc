package activities

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/workerpool"
)

const (
	// dealSize is the most jobs that one transaction hands out, so that other writes get their turn.
	dealSize = 64
	// reportEvery is how often a foreman that is never idle looks at whether workers should come or go.
	reportEvery = time.Second
	// After a deal of more than a few, changes gather for a while, so that a flood of brief jobs costs few transactions.
	fewDeals      = 2
	gatherEach    = 3 * time.Millisecond
	longestGather = 40 * time.Millisecond
)

// Foreman hands one worker pool's jobs out and judges them, many at a time. It is not a step of a workflow, which
// would cost a short job many times its own work. It keeps nothing that the rows do not, so another can take over at any point.
type Foreman struct {
	*Activities
	poolID   string
	couriers map[string]*courier // by allocation
	running  sync.WaitGroup
	reported time.Time
	gather   time.Duration
	wake     time.Time // of the last plan that the pool's workflow was told of
}

// NewForeman returns the foreman of a pool. There must be only one at a time.
func NewForeman(a *Activities, poolID string) *Foreman {
	return &Foreman{Activities: a, poolID: poolID, couriers: map[string]*courier{}}
}

// Wait returns once what its turns have started has ended, which it does with their context.
func (f *Foreman) Wait() { f.running.Wait() }

// Turn does what the rows call for. It is to be called again when they change, and at the time returned, unless that is zero.
func (f *Foreman) Turn(ctx context.Context) (again time.Time, err error) {
	state, err := f.Store.WorkerPoolState(ctx, f.poolID)
	if err != nil {
		return again, err
	}
	if f.dispatch(ctx, state.Workers); f.gather > 0 { // the last deal's jobs are on their way first
		time.Sleep(f.gather)
		f.gather = 0
		return time.Now(), nil
	}
	rulings, err := f.judge(ctx, state)
	if err != nil {
		return again, err
	}
	var grants []store.Grant
	// A job that is to go on must get its place in the queue back first.
	if !slices.ContainsFunc(rulings, func(r ruling) bool { return r.goesOn }) {
		var more []ruling
		if grants, more, again, err = f.handOut(ctx, state); err != nil {
			return again, err
		}
		rulings = append(rulings, more...)
	}
	if len(rulings) > 0 || len(grants) > 0 {
		// The deal brings another turn, with fresher rows. But there may be no end of deals.
		if err := f.deal(ctx, state.Pool, rulings, grants); err != nil || time.Since(f.reported) < reportEvery {
			return again, err
		}
		state.Waiting = max(0, state.Waiting-len(grants))
	}
	return again, f.report(ctx, state)
}

type ruling struct {
	store.Ruling
	goesOn bool // its job will wait again
}

func (f *Foreman) deal(ctx context.Context, pool domain.WorkerPool, rulings []ruling, grants []store.Grant) error {
	plain := make([]store.Ruling, len(rulings))
	for i, r := range rulings {
		plain[i] = r.Ruling
	}
	if err := f.Store.Deal(ctx, pool.PoolRef, plain, grants); err != nil {
		return err
	}
	for _, r := range plain {
		if r.Status == domain.TaskRecovering {
			metrics.Recovered(cmp.Or(r.Code, metrics.CauseLaunch))
		}
	}
	f.gather = min(time.Duration(len(rulings)+len(grants)-fewDeals)*gatherEach, longestGather)
	return nil
}

// report wakes the pool's workflow if that has something to decide, and so leaves its history alone while jobs come and go.
func (f *Foreman) report(ctx context.Context, state workerpool.State) error {
	f.reported = time.Now()
	plan := workerpool.Steer(state, f.reported)
	if state.Pool.Stirred || !state.Pool.EndedAt.IsZero() || !plan.Changes(state) && (plan.Wake.IsZero() || plan.Wake.Equal(f.wake)) {
		return nil
	}
	f.wake = plan.Wake
	return f.Store.StirWorkerPool(ctx, f.poolID)
}

const poolTakenDown = "Its pool was taken down."

// judge rules on the attempts that have ended, once their logs are stored.
func (f *Foreman) judge(ctx context.Context, state workerpool.State) (rulings []ruling, err error) {
	for _, w := range state.Workers {
		for _, loan := range w.Loans {
			if !loan.Run.Settled() && (!loan.Purged || !loan.Cancelling) {
				continue
			}
			s, err := f.poolStanding(ctx, loan.JobID, loan.Task)
			if err != nil {
				return nil, err
			}
			s.attempt, s.run = loan.Attempt, &loan.Run
			r := store.Ruling{Job: loan.JobID, Task: loan.Task, Attempt: loan.Number, Loan: &loan}
			if r.Verdict, err = f.verdictOn(ctx, s); err == nil && r.Status == domain.TaskRecovering {
				r.Pause, err = f.backoff(ctx, s)
			}
			if err != nil {
				return nil, err
			}
			if r.Status == domain.TaskRecovering && state.Pool.Closing {
				r.Status, r.Code, r.Reason = domain.TaskCancelled, "", poolTakenDown
			}
			rulings = append(rulings, ruling{r, r.Status == domain.TaskRecovering || r.Status == domain.TaskSucceeded && loan.Task+1 < len(s.job.Tasks)})
		}
	}
	return rulings, nil
}

// handOut finds room for waiting jobs in their order, up to the first that has none. It ends those that never will.
func (f *Foreman) handOut(ctx context.Context, state workerpool.State) (grants []store.Grant, ended []ruling, again time.Time, err error) {
	now := time.Now()
	if state.Pool.Closing {
		now = now.Add(2 * longestBackoff) // no pause is waited out
	}
	ids, again, err := f.Store.WaitingJobs(ctx, f.poolID, now, dealSize)
	floor := workerpool.NewFloor(state.Workers)
	for _, id := range ids {
		s, err := f.poolStanding(ctx, id, -1)
		if err != nil {
			return nil, nil, again, err
		}
		if v, ends := endsUnrun(state.Pool, s); ends {
			ended = append(ended, ruling{Ruling: store.Ruling{Job: id, Task: s.task.Index, Attempt: s.task.Attempt, Verdict: v}})
			continue
		}
		worker, share, found := floor.Place(func(p domain.Placement) (domain.Need, bool) {
			need, misfit := infra.Need(p, &s.spec.Task)
			return need, misfit == ""
		})
		if found {
			grants = append(grants, store.Grant{Job: s.job, Task: s.task.Index, Worker: worker, Share: share})
			continue
		}
		misfit := neverFits(state, s)
		if misfit == nil {
			break
		}
		v := store.Verdict{Status: domain.TaskFailedNoResource, Reason: misfit.Error()}
		if s.task.StartedAt.IsZero() {
			v.Status = domain.TaskFailedPrechecks
		}
		ended = append(ended, ruling{Ruling: store.Ruling{Job: id, Task: s.task.Index, Attempt: s.task.Attempt, Verdict: v}})
	}
	return grants, ended, again, err
}

// endsUnrun returns the verdict on a waiting task that needs no worker.
func endsUnrun(pool domain.WorkerPool, s standing) (store.Verdict, bool) {
	if pool.Closing {
		return store.Verdict{Status: domain.TaskCancelled, Reason: poolTakenDown}, true
	}
	return store.Verdict{Status: domain.TaskSucceeded, Reason: "It has nothing to run."}, s.spec.Task.Run == ""
}

// neverFits fails for a task that suits no worker which the pool has or is to get. A pool is to get none
// if it has all of its workers, and its queue gives it no reason to grow.
func neverFits(state workerpool.State, s standing) error {
	var ready []domain.Placement
	settled := 0
	for _, w := range state.Workers {
		if w.State == domain.WorkerReady && w.Cluster.Placement != nil {
			if ready = append(ready, *w.Cluster.Placement); w.Version == state.Pool.Version {
				settled++
			}
		}
	}
	pool := state.Pool
	if next := workerpool.Steer(state, time.Now()).Course; settled > 0 && settled >= next.Target && next.LongSince.IsZero() {
		pool.Shapes = nil
	}
	pool.Shapes = slices.Concat(pool.Shapes, ready)
	return infra.FitsPool(pool, &s.spec.Task)
}

// dispatch keeps a courier for each worker that has nodes, and shows it the worker's attempts.
func (f *Foreman) dispatch(ctx context.Context, workers []domain.Worker) {
	left := f.couriers
	f.couriers = make(map[string]*courier, len(left))
	for _, w := range workers {
		if !w.HasNodes() || w.State == domain.WorkerStarting {
			continue
		}
		id := w.Cluster.Allocation.ID
		c := left[id]
		if delete(left, id); c == nil {
			c = newCourier(ctx, f, w.Cluster)
		}
		f.couriers[id] = c
		c.show(w.Loans)
	}
	for _, c := range left {
		c.stop()
	}
}
