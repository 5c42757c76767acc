package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// WorkerPoolsTopic changes when a worker pool begins or ends.
const WorkerPoolsTopic Topic = "worker pools"

// WorkerPoolTopic changes with a pool, its workers and its jobs.
func WorkerPoolTopic(id string) Topic { return Topic("worker pool " + id) }

// livePool selects the worker pools that have not ended, spelled as in their index.
const livePool = `p.ended_at = 0`

func workerPools(q querier, f *filter) ([]domain.WorkerPool, error) {
	return all(q, func(p *domain.WorkerPool) []any {
		return []any{
			&p.ID, &p.Name, &p.Owner.ID, &p.Owner.Name, &p.Owner.Role, &p.Workspace, &p.TaskID, &p.RequestID, &p.Version, &p.Resources, asJSON(&p.Shapes),
			asJSON(&p.Scaling), &p.BlueGreen, asJSON(&p.Course), &p.Closing, &p.Purged, &p.Revision, &p.Stirred, micros{&p.CreatedAt}, micros{&p.EndedAt},
		}
	}, `SELECT p.id, p.name, u.id, u.name, u.role, p.workspace, p.task_id, p.request_id, p.version, p.resources, p.shapes,
			p.scaling, p.blue_green, p.course, p.closing, p.purged, p.revision, p.stirred, p.created_at, p.ended_at
		FROM worker_pools p JOIN users u ON u.id = p.owner`+f.String()+` ORDER BY p.name`, f.args...)
}

func noWorkerPool(name string) error {
	return domain.Errorf(domain.ErrNotFound, "there is no worker pool %.80q; `aloft jobs pool status` lists them, and `aloft jobs pool apply` makes one", name)
}

func workerPoolByID(q querier, id string) (domain.WorkerPool, error) {
	found, err := workerPools(q, where("p.id = ?", id))
	return first(found, err, noWorkerPool(id))
}

func liveWorkerPool(q querier, name string) (domain.WorkerPool, error) {
	found, err := workerPools(q, where("p.name = ?", name).and(livePool))
	return first(found, err, noWorkerPool(name))
}

// WorkerPool returns the pool with the given id, even if it has ended.
func (s *Store) WorkerPool(ctx context.Context, id string) (domain.WorkerPool, error) {
	return workerPoolByID(s.read(ctx), id)
}

// LiveWorkerPool returns the pool that has the name now.
func (s *Store) LiveWorkerPool(ctx context.Context, name string) (domain.WorkerPool, error) {
	return liveWorkerPool(s.read(ctx), name)
}

// WorkerPoolFilter selects among the pools that have not ended. Its zero fields select all.
type WorkerPoolFilter struct {
	Owner  string
	Names  []string
	Hidden []string // workspaces to leave out
}

func (pf WorkerPoolFilter) filter() *filter {
	f := andNotIn(where(livePool), "p.workspace", pf.Hidden)
	if andIn(f, "p.name", pf.Names); pf.Owner != "" {
		f.and("p.owner = ?", pf.Owner)
	}
	return f
}

// WorkerPools lists pools by name.
func (s *Store) WorkerPools(ctx context.Context, pf WorkerPoolFilter) ([]domain.WorkerPool, error) {
	return workerPools(s.read(ctx), pf.filter())
}

// PoolChange is what an apply asks of the pool that its request names.
type PoolChange struct {
	Scaling   domain.Scaling
	BlueGreen bool
	// Shapes are those of the request's task. Without one, only the scaling changes.
	Shapes    []domain.Placement
	Resources string
	// SameAs is the id of a task that gives the same workers, if the pool had one.
	SameAs string
}

// ApplyWorkerPool creates a pool or updates it, once for a request. It also ends a pool's giving up.
func (s *Store) ApplyWorkerPool(ctx context.Context, r domain.Request, c PoolChange) (pool domain.WorkerPool, err error) {
	err = s.write(ctx, func(t *tx) error {
		if !t.exec(`UPDATE requests SET status = status WHERE id = $1 AND finished_at = 0`, r.ID) {
			return ErrInterrupted
		}
		pool, err = liveWorkerPool(t, r.Params.Names[0])
		switch {
		case domain.KindOf(err) == domain.ErrNotFound && r.TaskID != "":
			if _, err := enter(t, r.Owner, r.Workspace); err != nil {
				return err
			}
			pool.PoolRef = domain.PoolRef{ID: uuid.NewString(), Name: r.Params.Names[0]}
			t.exec(`INSERT INTO worker_pools (id, name, owner, workspace, task_id, request_id, version, resources, shapes, scaling, blue_green, course, created_at)
				VALUES ($1, $2, $3, $4, '', '', 0, '', 'null', '{}', FALSE, '{}', $5)`, pool.ID, pool.Name, r.Owner.ID, r.Workspace, at(t.now))
			t.touch(WorkerPoolsTopic)
		case err != nil || pool.RequestID == r.ID:
			return err
		case pool.Owner.ID != r.Owner.ID || pool.Workspace != r.Workspace:
			return domain.Errorf(domain.ErrForbidden, "another pool has taken the name %s; use another", pool.Name)
		case pool.Closing:
			return errClosing(pool)
		}
		if r.TaskID != "" && (c.SameAs == "" || c.SameAs != pool.TaskID) {
			pool.TaskID, pool.Version, pool.Resources, pool.Shapes = r.TaskID, pool.Version+1, c.Resources, c.Shapes
		}
		course := domain.Course{Target: min(max(pool.Course.Target, c.Scaling.Min), c.Scaling.Max)}
		t.exec(`UPDATE worker_pools SET task_id = $2, request_id = $3, version = $4, resources = $5, shapes = $6, scaling = $7, blue_green = $8, course = $9 WHERE id = $1`,
			pool.ID, pool.TaskID, r.ID, pool.Version, pool.Resources, asJSON(&pool.Shapes), asJSON(&c.Scaling), c.BlueGreen, asJSON(&course))
		stalled := stall(pool)
		if pool.Scaling, pool.Course = c.Scaling, course; stall(pool) != stalled {
			t.explainWait(pool)
		}
		t.logPool(pool.PoolRef, "Applied by %s: version %d, %s.", r.Owner.Name, pool.Version, c.Scaling)
		t.stirPool(pool.ID)
		pool, err = workerPoolByID(t, pool.ID)
		return err
	})
	return pool, err
}

func errClosing(pool domain.WorkerPool) error {
	return domain.Errorf(domain.ErrInvalid, "pool %s is being taken down; wait for that with `aloft jobs pool down %[1]s`, and apply it again", pool.Name)
}

// CloseWorkerPools records a request to take pools down, and starts on that. Unless it purges, it refuses a pool that has unfinished jobs.
func (s *Store) CloseWorkerPools(ctx context.Context, a Admission, pools []domain.WorkerPool) (domain.Request, error) {
	return s.admit(ctx, a, func(t *tx, r *domain.Request) error {
		for _, pool := range pools {
			var jobs int
			t.check(t.row(`SELECT COUNT(*) FROM managed_jobs m WHERE m.pool_id = $1 AND m.pool_id <> '' AND `+openJob, pool.ID).Scan(&jobs))
			if jobs > 0 && !r.Params.Purge {
				return domain.Errorf(domain.ErrInvalid, "pool %s has unfinished jobs (%d); wait for them, or run `aloft jobs cancel --pool %[1]s` first", pool.Name, jobs)
			}
			if t.exec(`UPDATE worker_pools AS p SET closing = TRUE, purged = purged OR $2 WHERE id = $1 AND `+livePool, pool.ID, r.Params.Purge) {
				t.logPool(pool.PoolRef, "Taken down by %s.", r.Owner.Name)
				t.cancelHeldIn(pool.ID, "Its pool was taken down.")
				t.stirPool(pool.ID)
			}
			if r.Params.Purge { // those that wait for a site which is out of reach get a new order
				t.exec(`UPDATE pool_workers SET state = $2 WHERE pool_id = $1 AND ended_at = 0 AND state = $3`, pool.ID, domain.WorkerDraining, domain.WorkerLeaving)
			}
		}
		t.touch(WorkTopic)
		return nil
	})
}

// joinPool has a new job wait for its pool at once. Its fit is known, so its request has nothing to check, and is recorded as finished.
func (t *tx) joinPool(job domain.ManagedJob, r *domain.Request) (err error) {
	t.exec(`UPDATE managed_jobs SET state = $2 WHERE id = $1`, job.ID, domain.ScheduleWaiting)
	t.enterPool(job.Pool.ID)
	r.Status, r.FinishedAt = domain.RequestSucceeded, t.now
	r.Result, err = json.Marshal(rest.JobLaunched{JobID: job.ID, Status: domain.TaskPending})
	return cmp.Or(err, t.poolTakesJobs(job.Pool.ID))
}

// poolTakesJobs fails for a pool that would never run a new job.
func (t *tx) poolTakesJobs(id string) error {
	pool, err := workerPoolByID(t, id)
	switch {
	case err != nil:
		return err
	case !pool.EndedAt.IsZero():
		return domain.Errorf(domain.ErrNotFound, "pool %s has been taken down; apply it again, and launch the job anew", pool.Name)
	case pool.Closing:
		return errClosing(pool)
	case !pool.Course.GaveUp():
		return nil
	}
	ready, err := all(t, itself[int], `SELECT number FROM pool_workers WHERE pool_id = $1 AND ended_at = 0 AND state = $2`, id, domain.WorkerReady)
	_, err = first(ready, err, domain.Errorf(domain.ErrUnavailable, "%s", gaveUp(pool.Name, pool.Course)))
	return err
}

func (t *tx) logPool(pool domain.PoolRef, format string, args ...any) {
	t.check(t.appendText(pool.Log(), t.now.UTC().Format(time.DateTime)+"  "+fmt.Sprintf(format, args...)+"\n"))
}

// stirPool notes that a pool's workflow has something new to read.
func (t *tx) stirPool(id string) {
	t.exec(`UPDATE worker_pools SET revision = revision + 1, stirred = TRUE WHERE id = $1`, id)
	t.touch(WorkTopic, WorkerPoolTopic(id))
}

// StirWorkerPool wakes a pool's workflow.
func (s *Store) StirWorkerPool(ctx context.Context, id string) error {
	return s.write(ctx, func(t *tx) error {
		t.stirPool(id)
		return nil
	})
}

// nudgePool tells those who watch a cluster's pool, if it has one, that the worker has news.
func (t *tx) nudgePool(clusterID string) {
	pools, err := all(t, itself[string], `SELECT pool_id FROM clusters WHERE id = $1 AND pool_id <> ''`, clusterID)
	if t.check(err); len(pools) > 0 {
		t.touch(WorkerPoolTopic(pools[0]))
	}
}

// PoolReport is a pool as a status shows it.
type PoolReport struct {
	domain.WorkerPool
	// Workers are those that are not gone, and the last few of this version that failed.
	Workers []domain.Worker
	Waiting int
}

// failuresShown is how many of a pool's latest workers are still shown after they have failed.
const failuresShown = 5

// WorkerPoolReports lists pools with their workers.
func (s *Store) WorkerPoolReports(ctx context.Context, pf WorkerPoolFilter) ([]PoolReport, error) {
	db := s.read(ctx)
	pools, err := workerPools(db, pf.filter())
	if len(pools) == 0 {
		return nil, err
	}
	workers, err := poolWorkers(db, pf.filter(), `w.ended_at = 0`)
	failed, err2 := poolWorkers(db, pf.filter(), fmt.Sprintf(`w.number > p.launches - %d AND w.ended_at > 0 AND w.failure <> '' AND w.version = p.version`, failuresShown))
	type tally struct {
		pool string
		jobs int
	}
	f := pf.filter()
	tallies, err3 := all(db, func(t *tally) []any { return []any{&t.pool, &t.jobs} },
		`SELECT p.id, (SELECT COUNT(*) FROM managed_jobs m WHERE m.pool_id = p.id AND m.pool_id <> '' AND m.state IN ('WAITING', 'HELD')) FROM worker_pools p`+f.String(), f.args...)
	waiting := map[string]int{}
	for _, t := range tallies {
		waiting[t.pool] = t.jobs
	}
	reports := make([]PoolReport, len(pools))
	for i, pool := range pools {
		shown := slices.Concat(workers[pool.ID], failed[pool.ID])
		slices.SortStableFunc(shown, func(a, b domain.Worker) int { return a.Number - b.Number })
		reports[i] = PoolReport{pool, slices.CompactFunc(shown, func(a, b domain.Worker) bool { return a.Number == b.Number }), waiting[pool.ID]}
	}
	return reports, cmp.Or(err, err2, err3)
}
