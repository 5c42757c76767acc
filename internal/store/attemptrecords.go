package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// AttemptRecords returns the latest attempts of each of a job's tasks, by task and number.
func (s *Store) AttemptRecords(ctx context.Context, job, latest int) ([]domain.AttemptRecord, error) {
	return all(s.read(ctx), func(a *domain.AttemptRecord) []any {
		return []any{
			&a.JobID, &a.Task, &a.Number, &a.ClusterID, &a.RequestID, &a.Cause, &a.Judged, micros{&a.CreatedAt},
			asJSON(&a.Placement), &a.Handle, asJSON(&a.Nodes), micros{&a.AskedAt}, micros{&a.NodesAt},
			micros{&a.StartedAt}, micros{&a.EndedAt}, &a.EndCause, asJSON(&a.ExitCodes),
		}
	}, `SELECT a.job_id, a.position, a.number, a.cluster_id, a.request_id, a.cause, a.judged, a.created_at,
			COALESCE(n.placement, 'null'), COALESCE(n.handle, ''), COALESCE(n.nodes, 'null'), COALESCE(n.created_at, 0), COALESCE(n.started_at, 0),
			COALESCE(j.started_at, 0), COALESCE(j.ended_at, 0), COALESCE(j.cause, ''), COALESCE(j.exit_codes, 'null')
		FROM managed_tasks t JOIN attempts a ON a.job_id = t.job_id AND a.position = t.position AND a.number > t.attempt - $2
		LEFT JOIN allocations n ON n.id = (SELECT id FROM allocations WHERE cluster_id = a.cluster_id ORDER BY created_at DESC LIMIT 1)
		LEFT JOIN cluster_jobs j ON j.request_id = a.request_id AND j.allocation_id = n.id
		WHERE t.job_id = $1
		UNION ALL SELECT a.job_id, a.position, a.number, a.cluster_id, a.request_id, a.cause, a.judged, a.created_at,
			n.placement, n.handle, n.nodes, a.created_at, a.created_at, j.started_at, j.ended_at, j.cause, j.exit_codes
		FROM managed_tasks t JOIN borrowed_attempts a ON a.job_id = t.job_id AND a.position = t.position AND a.number > t.attempt - $2
		JOIN cluster_jobs j ON j.request_id = a.request_id JOIN allocations n ON n.id = j.allocation_id
		WHERE t.job_id = $1 ORDER BY 2, 3`, job, latest)
}
