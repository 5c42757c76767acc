package store

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// CancelJobs tells jobs to stop, and returns the ids of those that had not ended.
// One that was not admitted has nothing to undo, and ends here. Many jobs take several transactions, so that other writes get their turn.
func (s *Store) CancelJobs(ctx context.Context, ids []int, by domain.User) (told []int, err error) {
	const atOnce = 25
	for some := range slices.Chunk(ids, atOnce) {
		more, err := s.cancelJobs(ctx, some, by)
		if err != nil {
			return told, err
		}
		told = append(told, more...)
	}
	return told, nil
}

func (s *Store) cancelJobs(ctx context.Context, ids []int, by domain.User) (told []int, err error) {
	err = s.write(ctx, func(t *tx) error {
		for _, id := range ids {
			job, err := managedJob(t, id)
			if err != nil {
				return err
			}
			if job.State == domain.ScheduleDone {
				continue
			}
			told = append(told, id)
			t.exec(`UPDATE managed_jobs SET hold = 0 WHERE id = $1`, id)
			for i := range job.Tasks {
				if err := t.cancelTask(job, i, "Cancelled by "+by.Name+"."); err != nil {
					return err
				}
			}
			t.closeIfOver(job)
			t.stirJob(id)
		}
		return nil
	})
	return told, err
}

// PurgeJob lets a cancelled job end although its site cannot be reached.
func (s *Store) PurgeJob(ctx context.Context, id int) error {
	return s.write(ctx, func(t *tx) error {
		if t.exec(`UPDATE managed_jobs SET purged = TRUE WHERE id = $1 AND state <> $2`, id, domain.ScheduleDone) {
			t.stirJob(id)
		}
		return nil
	})
}

// CancelTask tells one task of a job group to stop.
func (s *Store) CancelTask(ctx context.Context, id, task int, reason string) error {
	return s.write(ctx, func(t *tx) error {
		job, err := managedJob(t, id)
		if err != nil {
			return err
		}
		t.stirJob(id)
		return t.cancelTask(job, task, reason)
	})
}

func (t *tx) cancelTask(job domain.ManagedJob, index int, reason string) error {
	task := job.Tasks[index]
	switch {
	case task.Status == domain.TaskCancelling:
		return nil
	case task.Attempt == 0, job.Pool.ID != "" && task.ClusterName == "":
		return t.setTask(job, index, domain.TaskCancelled, "", reason)
	}
	t.exec(`UPDATE requests SET interrupted = TRUE WHERE finished_at = 0
		AND id = (SELECT request_id FROM attempts WHERE job_id = $1 AND position = $2 AND number = $3)`, job.ID, index, task.Attempt)
	return t.setTask(job, index, domain.TaskCancelling, "", reason)
}
