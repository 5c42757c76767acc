package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// SetCallbacks says whether the events from now on are queued for their task's event_callback.
// Turning that off forgets those in the queue.
func (s *Store) SetCallbacks(ctx context.Context, on bool) error {
	return s.write(ctx, func(t *tx) error {
		if t.exec(`UPDATE installation SET callbacks = $1 WHERE callbacks <> $1`, on) {
			t.exec(`DELETE FROM callbacks`)
		}
		return nil
	})
}

// queueCallback queues a task's latest event.
func (t *tx) queueCallback(job, task int) {
	t.exec(`INSERT INTO callbacks (job_id, position, number, recoveries, cluster_name)
		SELECT job_id, position, event_count, recoveries, cluster_name FROM managed_tasks
		WHERE job_id = $1 AND position = $2 AND NOT no_callback AND (SELECT callbacks FROM installation)`, job, task)
}

// Callback is an event whose task's event_callback has yet to run for it.
type Callback struct {
	domain.JobEvent
	Number      int // among its task's events, from 1
	Recoveries  int // of its task, until then
	ClusterName string
}

// DueCallbacks returns the first in the queue of each task, for at most limit tasks, the longest waiting first.
func (s *Store) DueCallbacks(ctx context.Context, limit int) ([]Callback, error) {
	return all(s.read(ctx), func(c *Callback) []any {
		return []any{&c.JobID, &c.Task, &c.Number, &c.Attempt, micros{&c.Time}, &c.Status, &c.Code, &c.Reason, &c.Recoveries, &c.ClusterName}
	}, `SELECT q.job_id, q.position, q.number, e.attempt, e.created_at, e.status, e.code, e.reason, q.recoveries, q.cluster_name
		FROM callbacks q CROSS JOIN job_events e WHERE e.job_id = q.job_id AND e.position = q.position AND e.number = q.number
		AND NOT EXISTS (SELECT 1 FROM callbacks WHERE job_id = q.job_id AND position = q.position AND number < q.number)
		ORDER BY e.created_at, q.position`+atMost(limit))
}

// FinishCallback takes a callback off the queue, and adds a report of it to its job's log.
func (s *Store) FinishCallback(ctx context.Context, c Callback, report string) error {
	return s.write(ctx, func(t *tx) error {
		if !t.exec(`DELETE FROM callbacks WHERE job_id = $1 AND position = $2 AND number = $3`, c.JobID, c.Task, c.Number) {
			return nil
		}
		return t.appendText(domain.ManagedLog(c.JobID), report)
	})
}

// SkipCallbacks notes that a task has no event_callback, so that none of its events is queued.
func (s *Store) SkipCallbacks(ctx context.Context, job, task int) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE managed_tasks SET no_callback = TRUE WHERE job_id = $1 AND position = $2`, job, task)
		t.exec(`DELETE FROM callbacks WHERE job_id = $1 AND position = $2`, job, task)
		return nil
	})
}
