package store

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

// crew is a pool with one ready worker.
type crew struct {
	*stage
	pool domain.WorkerPool
}

func newCrew(t *testing.T) crew {
	s := newStage(t)
	r := domain.Request{ID: uuid.NewString(), Name: domain.RequestWorkerPoolApply, Owner: s.users[1], Workspace: "lab", Params: domain.Params{Names: []string{"crew"}}}
	r = must(s.Admit(s.ctx, Admission{Request: r, Spec: specWith()}))
	change := PoolChange{Scaling: domain.Scaling{Min: 1, Max: 1}}
	c := crew{s, must(s.ApplyWorkerPool(s.ctx, r, change))}
	require.Equal(t, 1, must(s.ApplyWorkerPool(s.ctx, r, change)).Version, "a step may run twice")
	s.ok(s.Finish(s.ctx, r.ID, nil, nil))
	c.steer()
	c.steer()
	s.exit(s.run(must(s.Request(s.ctx, c.worker().Cluster.LaunchRequest))), 0)
	c.steer()
	require.True(t, c.worker().TakesJobs())
	return c
}

func (c crew) steer() bool { return must(c.SteerWorkerPool(c.ctx, c.pool.ID)).Over }

func (c crew) worker() domain.Worker {
	workers := must(c.WorkerPoolState(c.ctx, c.pool.ID)).Workers
	require.Len(c.t, workers, 1)
	return workers[0]
}

func (c crew) join(priority int) int {
	return c.submit(domain.ManagedJob{Owner: c.pool.Owner, Workspace: "lab", Pool: c.pool.PoolRef, Priority: priority})
}

func (c crew) grantOf(id int) Grant {
	return Grant{Job: c.job(id), Worker: c.worker(), Share: domain.Share{Need: domain.Need{Nodes: 1}}}
}

func (c crew) waiting(later time.Duration) []int {
	ids, _, err := c.WaitingJobs(c.ctx, c.pool.ID, time.Now().Add(later), 10)
	c.ok(err)
	return ids
}

// finish ends the first job on the worker, and returns a ruling on it.
func (c crew) finish(status domain.TaskStatus) []Ruling {
	c.exit(c.worker().Loans[0].Run, 0)
	loan := c.worker().Loans[0]
	return []Ruling{{Job: loan.JobID, Attempt: loan.Number, Loan: &loan, Verdict: Verdict{Status: status}, Pause: time.Hour}}
}

func TestADealCountsOnce(t *testing.T) {
	c := newCrew(t)
	first, second, urgent := c.join(0), c.join(0), c.join(5)
	require.Equal(t, []int{urgent, first, second}, c.waiting(0))
	must(c.AdmitJobs(c.ctx, noLimits))
	require.Empty(t, must(c.BusyJobs(c.ctx)), "a pool's job has no workflow")

	grants := []Grant{c.grantOf(urgent), c.grantOf(first)}
	must(c.CancelJobs(c.ctx, []int{first}, c.pool.Owner))
	for range 2 {
		c.ok(c.Deal(c.ctx, c.pool.PoolRef, nil, grants))
	}
	require.Len(t, c.worker().Loans, 1)
	require.Equal(t, domain.TaskCancelled, c.job(first).Status())

	rulings := c.finish(domain.TaskRecovering)
	for range 2 {
		c.ok(c.Deal(c.ctx, c.pool.PoolRef, rulings, grants))
	}
	require.Equal(t, 1, c.job(urgent).Tasks[0].Recoveries)
	require.Equal(t, []int{second}, c.waiting(0))
	require.Equal(t, []int{urgent, second}, c.waiting(2*time.Hour))
	require.Len(t, must(c.Runs(c.ctx, urgent, 0)), 1)
	require.Len(t, must(c.AttemptRecords(c.ctx, urgent, 5)), 1)

	stale := c.grantOf(second)
	c.ok(c.Observe(c.ctx, stale.Worker.Cluster.Allocation.ID, domain.Observation{State: domain.AllocationEnded}))
	c.ok(c.Deal(c.ctx, c.pool.PoolRef, nil, []Grant{stale}))
	require.Zero(t, c.job(second).Tasks[0].Attempt, "its worker had been lost")
}

func TestRestoreStartsNoPoolJobAgain(t *testing.T) {
	c := newCrew(t)
	ended, running, waiting := c.join(0), c.join(0), c.join(0)
	c.ok(c.Deal(c.ctx, c.pool.PoolRef, nil, []Grant{c.grantOf(ended), c.grantOf(running)}))
	rulings := c.finish(domain.TaskRecovering)
	rulings[0].Loan.Run.EndedAt = time.Now().Add(-time.Hour)
	must(c.Restored(c.ctx, false))
	require.Equal(t, domain.TaskFailedController, c.job(waiting).Status())
	require.Equal(t, domain.TaskStarting, c.job(running).Status())

	c.ok(c.Deal(c.ctx, c.pool.PoolRef, rulings, nil))
	require.Equal(t, domain.TaskFailedController, c.job(ended).Status(), "the old server may have recovered it")
	c.sql(`UPDATE allocations SET unconfirmed = TRUE`)
	c.ok(c.Released(c.ctx, c.worker().Cluster.Allocation.ID, domain.JobFailedDriver, "nothing is left"))
	require.Equal(t, domain.TaskFailedController, c.job(running).Status())
	require.Equal(t, domain.ScheduleDone, c.job(running).State)
	require.Empty(t, c.waiting(2*time.Hour))
}

func TestAPoolHoldsWhatItNeedsUntilItHasEnded(t *testing.T) {
	const years = 20_000 * time.Hour
	c := newCrew(t)
	id := c.join(0)
	c.ok(c.Deal(c.ctx, c.pool.PoolRef, nil, []Grant{c.grantOf(id)}))
	down := func() error {
		r := domain.Request{ID: uuid.NewString(), Name: domain.RequestWorkerPoolDown, Owner: c.pool.Owner, Workspace: "lab"}
		_, err := c.CloseWorkerPools(c.ctx, Admission{Request: r}, []domain.WorkerPool{c.pool})
		return err
	}
	require.ErrorContains(t, down(), "unfinished jobs")
	c.ok(c.Deal(c.ctx, c.pool.PoolRef, c.finish(domain.TaskSucceeded), nil))
	c.vacate(c.worker().Cluster.ID, domain.ClusterTerminated)
	c.expire(years, defaultAges)
	require.Equal(t, "train", must(c.Task(c.ctx, c.pool.TaskID)).Task.Run, "its next worker needs it")
	require.Equal(t, "worker pool crew", must(liveWork(c.read(c.ctx), c.pool.Owner.ID)))

	c.ok(down())
	require.True(t, c.steer())
	c.expire(years, defaultAges)
	require.Zero(t, c.rows("worker_pools")+c.rows("pool_workers"))
	require.Empty(t, c.text(c.pool.Log()))
	require.Equal(t, expiredLog, c.text(must(c.Runs(c.ctx, id, 0))[0].Log))
}
