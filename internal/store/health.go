package store

import (
	"context"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

func queue(q querier, query string) (domain.Queue, error) {
	found, err := all(q, func(w *domain.Queue) []any { return []any{&w.Depth, micros{&w.Oldest}} }, query)
	return first(found, err, nil)
}

// Unstarted sums up the requests that wait for nothing but a worker: not for an earlier order, nor for nodes to be cleared away.
func (s *Store) Unstarted(ctx context.Context) (domain.Queue, error) {
	defer metrics.Query("unstarted")()
	return queue(s.read(ctx), `SELECT COUNT(*), COALESCE(MIN(r.created_at), 0) FROM requests r
		WHERE `+open+` AND r.status = 'PENDING' AND (r.cluster_id = ''
			OR NOT EXISTS (SELECT 1 FROM requests e WHERE e.finished_at = 0 AND e.cluster_id = r.cluster_id AND e.created_at < r.created_at)
			AND NOT EXISTS (SELECT 1 FROM allocations a WHERE a.cluster_id = r.cluster_id AND a.held AND a.state IN ('ENDED', 'RELEASED')))`)
}

// Backlog sums up what has been accepted and is not finished.
func (s *Store) Backlog(ctx context.Context) (b domain.Backlog, err error) {
	if b.Requests, err = s.Unstarted(ctx); err != nil {
		return b, err
	}
	if b.Jobs, err = queue(s.read(ctx), `SELECT COUNT(*), COALESCE(MIN(COALESCE(NULLIF(released_at, 0), submitted_at)), 0) FROM managed_jobs WHERE state = 'WAITING'`); err != nil {
		return b, err
	}
	type tally struct {
		status domain.TaskStatus
		tasks  int
	}
	tallies, err := all(s.read(ctx), func(t *tally) []any { return []any{&t.status, &t.tasks} },
		`SELECT status, CAST(SUM(tasks) AS BIGINT) FROM task_counts GROUP BY status`)
	b.Tasks = map[domain.TaskStatus]int{}
	for _, t := range tallies {
		b.Tasks[t.status] = t.tasks
	}
	return b, err
}

// ReportWorker records what a worker says of itself, and forgets those that have long been silent.
func (s *Store) ReportWorker(ctx context.Context, report domain.WorkerReport) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`INSERT INTO worker_reports (id, report, seen_at) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET report = $2, seen_at = $3`,
			report.ID, asJSON(&report), at(t.now))
		t.exec(`DELETE FROM worker_reports WHERE seen_at < $1`, at(t.now.Add(-time.Hour)))
		return nil
	})
}

// ForgetWorker removes the report of a worker that is ending.
func (s *Store) ForgetWorker(ctx context.Context, id string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM worker_reports WHERE id = $1`, id)
		return nil
	})
}

// WorkerReports lists those made since a time.
func (s *Store) WorkerReports(ctx context.Context, since time.Time) ([]domain.WorkerReport, error) {
	return all(s.read(ctx), func(r *domain.WorkerReport) []any { return []any{asJSON(r)} },
		`SELECT report FROM worker_reports WHERE seen_at >= $1 ORDER BY id`, at(since))
}

// TellOnce adds a line to an unfinished request's log, unless the log ends with it.
func (s *Store) TellOnce(ctx context.Context, requestID, line string) error {
	return s.write(ctx, func(t *tx) error {
		last, err := all(t, itself[[]byte], `SELECT data FROM log_segments WHERE log_id = $1 ORDER BY start DESC LIMIT 1`, domain.RequestLog(requestID))
		if err != nil || len(last) > 0 && string(last[0]) == line {
			return err
		}
		return t.tell(requestID, line)
	})
}
