package store

import (
	"context"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/workerpool"
)

// awaitsWorker selects, with a pool's id, the jobs that it has yet to hand out.
const awaitsWorker = `m.pool_id <> '' AND m.state = 'WAITING'`

// poolWorkers reads the workers w that meet a condition, by the id of the pools p that f selects. Those whose clusters have expired are left out.
func poolWorkers(q querier, f *filter, condition string) (map[string][]domain.Worker, error) {
	type row struct {
		domain.Worker
		pool, cluster string
	}
	lent, err := loans(q, f)
	if err != nil {
		return nil, err
	}
	const from = ` FROM worker_pools p JOIN pool_workers w ON w.pool_id = p.id`
	f.and(condition)
	// In this order, since the later rows are final by the time that the earlier ones say so. A launch that has expired had succeeded.
	rows, err := all(q, func(r *row) []any {
		return []any{
			&r.pool, &r.cluster, &r.Number, &r.Version, &r.State, &r.Failure, &r.Reason, micros{&r.CreatedAt},
			&r.Launch, asJSON(&r.LaunchError), &r.Setup, &r.SetupCause, &r.SetupReason, &r.Ordered,
		}
	}, `SELECT p.id, w.cluster_id, w.number, w.version, w.state, w.failure, w.reason, w.created_at,
			COALESCE(r.status, 'SUCCEEDED'), COALESCE(r.error, 'null'), COALESCE(j.status, ''), COALESCE(j.cause, ''), COALESCE(j.reason, ''),
			EXISTS (SELECT 1 FROM requests WHERE cluster_id = c.id AND finished_at = 0)`+from+`
		JOIN clusters c ON c.id = w.cluster_id LEFT JOIN requests r ON r.id = c.launch_request LEFT JOIN cluster_jobs j ON j.request_id = c.launch_request`+
		f.String()+` ORDER BY w.number`, f.args...)
	if len(rows) == 0 {
		return nil, err
	}
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = r.cluster
	}
	theirs := new(filter)
	andIn(theirs, "c.id", ids)
	found, err := clusters(q, theirs, "")
	byID, workers := map[string]domain.Cluster{}, map[string][]domain.Worker{}
	for _, c := range found {
		byID[c.ID] = c
	}
	for _, r := range rows {
		r.Cluster, r.Loans = byID[r.cluster], lent[r.cluster]
		workers[r.pool] = append(workers[r.pool], r.Worker)
	}
	return workers, err
}

// Worker returns one of a pool's workers, even if it is gone; given 0, the latest.
func (s *Store) Worker(ctx context.Context, pool domain.WorkerPool, number int) (domain.Worker, error) {
	which := `w.number = p.launches`
	if number != 0 {
		which = `w.number = ` + strconv.Itoa(number)
	}
	found, err := poolWorkers(s.read(ctx), where("p.id = ?", pool.ID), which)
	return first(found[pool.ID], err, domain.Errorf(domain.ErrNotFound, "pool %s has no such worker; `aloft jobs pool status %[1]s` lists them", pool.Name))
}

func poolState(q querier, id string) (s workerpool.State, err error) {
	if s.Pool, err = workerPoolByID(q, id); err != nil {
		return s, err
	}
	workers, err := poolWorkers(q, where("p.id = ?", id), `w.ended_at = 0`)
	if s.Workers = workers[id]; err != nil || s.Pool.Scaling.Min == s.Pool.Scaling.Max {
		return s, err
	}
	s.Waiting, err = queueLength(q, s.Pool)
	return s, err
}

// WorkerPoolState returns what a pool's decisions depend on.
func (s *Store) WorkerPoolState(ctx context.Context, id string) (workerpool.State, error) {
	return poolState(s.read(ctx), id)
}

// SteerWorkerPool has a pool's workers come and go as its rows call for, by giving their clusters orders.
// It returns the plan that it has carried out.
func (s *Store) SteerWorkerPool(ctx context.Context, id string) (plan workerpool.Plan, err error) {
	err = s.write(ctx, func(t *tx) error {
		state, err := poolState(t, id)
		pool := state.Pool
		if domain.KindOf(err) == domain.ErrNotFound || !pool.EndedAt.IsZero() {
			plan.Over = true
			return nil
		} else if err != nil {
			return err
		}
		plan = workerpool.Steer(state, t.now.UTC().Truncate(time.Microsecond))
		t.exec(`UPDATE worker_pools SET course = $2, stirred = FALSE WHERE id = $1`, id, asJSON(&plan.Course))
		t.touch(WorkerPoolTopic(id))
		if plan.Course.Target != pool.Course.Target {
			t.logPool(pool.PoolRef, "Scaling from %d to %d.", pool.Course.Target, plan.Course.Target)
		}
		for _, m := range plan.Moves {
			t.check(t.moveWorker(pool, m))
		}
		if plan.Course.GaveUp() && !pool.Course.GaveUp() {
			t.logPool(pool.PoolRef, "%s", gaveUp(pool.Name, plan.Course))
		}
		stalled := stall(pool)
		if pool.Course = plan.Course; stall(pool) != stalled {
			t.explainWait(pool)
		}
		for range plan.Launch {
			t.check(s.addWorker(t, pool))
		}
		// Its last jobs are for its foreman to end.
		plan.Over = plan.Over && t.exec(`UPDATE worker_pools SET ended_at = $2 WHERE id = $1
			AND NOT EXISTS (SELECT 1 FROM managed_jobs m WHERE m.pool_id = $1 AND m.pool_id <> '' AND `+openJob+`)`, id, at(t.now))
		if plan.Over {
			t.logPool(pool.PoolRef, "The pool is down.")
			t.touch(WorkerPoolsTopic)
		}
		return nil
	})
	return plan, err
}

// poolOrder begins a request of a pool's own, for one of its workers.
func (t *tx) poolOrder(pool domain.WorkerPool, name domain.RequestName) domain.Request {
	return domain.Request{ID: uuid.NewString(), Name: name, Owner: pool.Owner, Workspace: pool.Workspace, Status: domain.RequestPending, CreatedAt: t.now}
}

func (s *Store) addWorker(t *tx, pool domain.WorkerPool) error {
	var number int
	if err := t.row(`UPDATE worker_pools SET launches = launches + 1 WHERE id = $1 RETURNING launches`, pool.ID).Scan(&number); err != nil {
		return err
	}
	r := t.poolOrder(pool, domain.RequestLaunch)
	r.TaskID, r.Params = pool.TaskID, domain.Params{RetryUntilUp: true, Autostop: new(domain.Autostop)}
	var err error
	if r.ClusterName, err = t.freeClusterName(pool.Name+"-worker", number); err != nil {
		return err
	}
	r.ClusterID = s.addCluster(t, r)
	t.exec(`UPDATE clusters SET pool_id = $2, pool = $3 WHERE id = $1`, r.ClusterID, pool.ID, pool.Name)
	t.exec(`INSERT INTO pool_workers (pool_id, number, cluster_id, version, state, created_at) VALUES ($1, $2, $3, $4, $5, $6)`,
		pool.ID, number, r.ClusterID, pool.Version, domain.WorkerStarting, at(t.now))
	t.addRequest(r)
	t.stir(r.ClusterID)
	t.logPool(pool.PoolRef, "Worker %d of version %d starts, as cluster %s.", number, pool.Version, r.ClusterName)
	return nil
}

var workerNews = map[domain.WorkerState]string{
	domain.WorkerReady: "is ready", domain.WorkerDraining: "takes no more jobs", domain.WorkerLeaving: "is being taken down", domain.WorkerGone: "is gone",
}

func (t *tx) moveWorker(pool domain.WorkerPool, m workerpool.Move) error {
	var ended time.Time
	why := " " + m.Reason
	if m.To == domain.WorkerGone {
		ended = t.now
	}
	if m.To == domain.WorkerGone || m.Reason == m.Worker.Reason {
		why = ""
	}
	t.exec(`UPDATE pool_workers SET state = $3, failure = $4, reason = $5, ended_at = $6 WHERE pool_id = $1 AND number = $2`,
		pool.ID, m.Worker.Number, m.To, m.Failure, m.Reason, at(ended))
	t.logPool(pool.PoolRef, "Worker %d %s.%s", m.Worker.Number, workerNews[m.To], why)
	c := m.Worker.Cluster
	t.touch(LogTopic(domain.RequestLog(c.LaunchRequest)))
	if m.To != domain.WorkerLeaving || c.Status == domain.ClusterTerminated {
		return nil
	}
	down := t.poolOrder(pool, domain.RequestDown)
	down.ClusterID, down.ClusterName, down.Params.Purge = c.ID, c.Name, pool.Purged
	err := t.queueOrder(&down)
	t.addRequest(down)
	return err
}

// drainWorker gives a worker no more jobs, since its nodes are about to go.
func (t *tx) drainWorker(pool domain.PoolRef, clusterID, reason string) {
	numbers, err := all(t, itself[int], `UPDATE pool_workers SET state = $3, reason = $4 WHERE pool_id = $1 AND ended_at = 0 AND cluster_id = $2 AND state = $5 RETURNING number`,
		pool.ID, clusterID, domain.WorkerDraining, "It is about to lose its nodes: "+reason+".", domain.WorkerReady)
	if t.check(err); len(numbers) > 0 {
		t.logPool(pool, "Worker %d %s. It is about to lose its nodes: %s.", numbers[0], workerNews[domain.WorkerDraining], reason)
	}
}
