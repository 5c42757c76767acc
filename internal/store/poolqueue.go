package store

import (
	"fmt"

	"github.com/aloft-run/aloft/internal/domain"
)

func gaveUp(name string, c domain.Course) string {
	return fmt.Sprintf("Pool %s launches no more workers, after %d failures in a row. %s See `aloft jobs pool logs %[1]s`, and apply the pool again.", name, c.Failures, c.Failure)
}

// stall says why a pool gets no more workers until someone acts, or is empty.
func stall(pool domain.WorkerPool) string {
	switch {
	case pool.Scaling.Max == 0:
		return fmt.Sprintf("Pool %s is set to 0 workers; give it some with `aloft jobs pool apply -p %[1]s --workers N`.", pool.Name)
	case pool.Course.GaveUp():
		return gaveUp(pool.Name, pool.Course)
	}
	return ""
}

// explainWait has a pool's jobs that have not started say whether it has stalled.
func (t *tx) explainWait(pool domain.WorkerPool) {
	t.exec(`UPDATE managed_tasks SET details = $2 WHERE status = 'PENDING' AND details <> $2
		AND job_id IN (SELECT m.id FROM managed_jobs m WHERE m.pool_id = $1 AND `+awaitsWorker+`)`, pool.ID, stall(pool))
}

// enterPool notes that more jobs wait for a pool.
func (t *tx) enterPool(id string) {
	t.touch(WorkerPoolTopic(id))
	pool, err := workerPoolByID(t, id)
	if t.check(err); err == nil && stall(pool) != "" {
		t.explainWait(pool)
	}
}

// queueLength counts the jobs that a pool would start if it had room, up to the most that make a difference to a decision.
// A sweep's held members are among them, unless they are being checked or it has a limit of its own.
func queueLength(q querier, pool domain.WorkerPool) (int, error) {
	counts, err := all(q, itself[int], `SELECT COUNT(*) FROM (SELECT 1 FROM managed_jobs m WHERE m.pool_id = $1 AND `+awaitsWorker+`
		UNION ALL SELECT 1 FROM sweeps s CROSS JOIN managed_jobs m WHERE s.ended_at = 0 AND s.max_parallel = 0 AND s.checking = 0
			AND (SELECT m.pool_id FROM managed_jobs m WHERE `+ofSweep+`s.id AND m.state = 'HELD' ORDER BY m.id LIMIT 1) = $1
			AND `+ofSweep+`s.id AND m.state = 'HELD' LIMIT $2) x`, pool.ID, pool.Scaling.Threshold+pool.Scaling.Max+1)
	return first(counts, err, nil)
}
