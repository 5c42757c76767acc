package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
)

// eitherAttempt makes one query of two, in which ATTEMPTS stands for the attempts with clusters of their own and for the borrowed ones.
func eitherAttempt(query string) string {
	return strings.ReplaceAll(query, "ATTEMPTS", "attempts") + " UNION ALL " + strings.ReplaceAll(query, "ATTEMPTS", "borrowed_attempts")
}

const selectAttempts = `SELECT job_id, position, number, cluster_id, request_id, cause, judged, created_at FROM `

func attemptColumns(a *domain.Attempt) []any {
	return []any{&a.JobID, &a.Task, &a.Number, &a.ClusterID, &a.RequestID, &a.Cause, &a.Judged, micros{&a.CreatedAt}}
}

// attempts reads those that have clusters of their own.
func attempts(q querier, f *filter) ([]domain.Attempt, error) {
	return all(q, attemptColumns, selectAttempts+`attempts`+f.String()+` ORDER BY position, number`, f.args...)
}

// Attempts lists a task's attempts from the given number on.
func (s *Store) Attempts(ctx context.Context, job, task, from int) ([]domain.Attempt, error) {
	return all(s.read(ctx), attemptColumns, eitherAttempt(selectAttempts+`ATTEMPTS WHERE job_id = $1 AND position = $2 AND number >= $3`)+` ORDER BY 3`, job, task, from)
}

// AttemptOn returns the attempt that a managed job's cluster serves.
func (s *Store) AttemptOn(ctx context.Context, clusterID string) (domain.Attempt, error) {
	found, err := attempts(s.read(ctx), where("cluster_id = ?", clusterID))
	return first(found, err, fmt.Errorf("cluster %s serves no attempt", clusterID))
}

// onAttempt calls do with the job of the attempt that a cluster serves, if it serves one that has not been judged.
func (t *tx) onAttempt(clusterID string, do func(job domain.ManagedJob, a domain.Attempt) error) error {
	found, err := attempts(t, where("cluster_id = ? AND NOT judged", clusterID))
	if len(found) == 0 {
		return err
	}
	job, err := managedJob(t, found[0].JobID)
	if err != nil {
		return err
	}
	return do(job, found[0])
}

// OpenAttempt records the attempt that follows number after, with its cluster and its launch, and returns
// that launch's id. It is a compare-and-set: it returns "" if the task is to run no more, and opens none twice.
func (s *Store) OpenAttempt(ctx context.Context, id, index, after int, params domain.Params) (request string, err error) {
	err = s.write(ctx, func(t *tx) error {
		job, err := managedJob(t, id)
		if err != nil {
			return err
		}
		task := job.Tasks[index]
		if task.Attempt > after {
			found, err := attempts(t, where("job_id = ? AND position = ? AND number = ? AND NOT judged", id, index, after+1))
			if len(found) > 0 {
				request = found[0].RequestID
			}
			return err
		}
		if task.Status.Finished() || task.Status == domain.TaskCancelling || task.ClusterName != "" {
			return nil
		}
		r := domain.Request{
			ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: job.Owner, Workspace: job.Workspace, JobID: id,
			TaskID: task.SpecID, Params: params, Status: domain.RequestRunning, CreatedAt: t.now,
		}
		if r.ClusterName, err = t.freeClusterName(task.Name, id); err != nil {
			return err
		}
		r.ClusterID, request = s.addCluster(t, r), r.ID
		t.addRequest(r)
		t.exec(`INSERT INTO attempts (job_id, position, number, cluster_id, request_id, cause, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			id, index, after+1, r.ClusterID, r.ID, task.Details, at(t.now))
		t.exec(`UPDATE managed_tasks SET attempt = $3, cluster_name = $4 WHERE job_id = $1 AND position = $2`, id, index, after+1, r.ClusterName)
		if task.Status == domain.TaskPending {
			return t.setTask(job, index, domain.TaskStarting, "", "Looking for nodes.")
		}
		return nil
	})
	return request, err
}

// noteAttempt keeps a task in step with the search for its nodes. An empty status stays as it is,
// and so does RECOVERING: that lasts until the task runs again.
func (t *tx) noteAttempt(clusterID string, state domain.ScheduleState, status domain.TaskStatus, details string) error {
	return t.onAttempt(clusterID, func(job domain.ManagedJob, a domain.Attempt) error {
		if state != "" {
			t.setSchedule(job.ID, state)
		}
		switch now := job.Tasks[a.Task].Status; {
		case now != domain.TaskPending && now != domain.TaskStarting && now != domain.TaskRecovering:
		case status == "" || status == now || now == domain.TaskRecovering:
			t.exec(`UPDATE managed_tasks SET details = $3 WHERE job_id = $1 AND position = $2`, job.ID, a.Task, details)
		default:
			return t.setTask(job, a.Task, status, "", details)
		}
		return nil
	})
}

// NoteWait says what a managed job's launch waits for. With backoff it has found no nodes, and will try again.
func (s *Store) NoteWait(ctx context.Context, clusterID, details string, backoff bool) error {
	return s.write(ctx, func(t *tx) error {
		if backoff {
			t.check(t.foundNone(clusterID))
			if why := t.heldBack(clusterID); why != "" {
				details = "Waiting: " + why
			}
			return t.noteAttempt(clusterID, domain.ScheduleBackoff, domain.TaskPending, details)
		}
		return t.noteAttempt(clusterID, "", "", details)
	})
}

// attemptRuns notes that the job on a cluster has left its queue.
func (t *tx) attemptRuns(a domain.Allocation, since time.Time) error {
	return t.onAttempt(a.ClusterID, func(job domain.ManagedJob, attempt domain.Attempt) error {
		return t.taskRuns(job, attempt, a, since)
	})
}

func (t *tx) taskRuns(job domain.ManagedJob, attempt domain.Attempt, a domain.Allocation, since time.Time) error {
	task, where := job.Tasks[attempt.Task], a.Where()
	t.touch(LogTopic(job.Log()))
	if task.Status == domain.TaskRunning {
		return nil
	}
	t.exec(`UPDATE managed_tasks SET placement = $3, resumed_at = $4, started_at = CASE started_at WHEN 0 THEN $4 ELSE started_at END
		WHERE job_id = $1 AND position = $2`, job.ID, task.Index, asJSON(&a.Placement), at(since))
	if task.Status == domain.TaskCancelling {
		return nil
	}
	if a.PoolID == "" {
		t.setSchedule(job.ID, domain.ScheduleAlive)
	} else {
		where = a.ClusterName + ", on " + where
	}
	return t.setTask(job, task.Index, domain.TaskRunning, "", fmt.Sprintf("Attempt %d runs on %s.", attempt.Number, where))
}

// attemptVacated notes that a cluster is gone.
func (t *tx) attemptVacated(clusterID string) error {
	found, err := attempts(t, where("cluster_id = ?", clusterID))
	if len(found) == 0 {
		return err
	}
	a := found[0]
	t.exec(`UPDATE managed_tasks SET cluster_name = '' WHERE job_id = $1 AND position = $2 AND attempt = $3`, a.JobID, a.Task, a.Number)
	t.exec(`UPDATE managed_jobs SET busy = TRUE WHERE id = $1 AND state <> 'DONE'`, a.JobID)
	job, err := managedJob(t, a.JobID)
	if err == nil {
		t.freeIfOver(job.Tasks[a.Task])
		t.closeIfOver(job)
	}
	return err
}

// freeIfOver offers a task's nodes to other jobs. One that is to recover has the first try itself.
func (t *tx) freeIfOver(task domain.ManagedTask) {
	if task.Status.Finished() && task.ClusterName == "" {
		t.freed(task.Placement)
	}
}

// Run is an attempt whose job has reached its agent.
type Run struct {
	Attempt int
	Cause   string // as in [domain.Attempt]
	Log     domain.LogID
	Settled bool
}

// Runs lists a task's runs, in order.
func (s *Store) Runs(ctx context.Context, job, task int) ([]Run, error) {
	type row struct {
		Run
		job domain.Job
	}
	rows, err := all(s.read(ctx), func(r *row) []any { return []any{&r.Attempt, &r.Cause, &r.job.ClusterID, &r.job.ID, &r.Settled} },
		eitherAttempt(`SELECT a.number, a.cause, j.cluster_id, j.id, NOT `+unsettledJob+` FROM ATTEMPTS a JOIN cluster_jobs j ON j.request_id = a.request_id
		WHERE a.job_id = $1 AND a.position = $2 AND j.status <> 'INIT'`)+` ORDER BY 1`, job, task)
	runs := make([]Run, len(rows))
	for i, r := range rows {
		r.Log = r.job.Log()
		runs[i] = r.Run
	}
	return runs, err
}
