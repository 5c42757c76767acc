package store

import (
	"context"
	"fmt"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Verdict is what follows from the end of an attempt.
type Verdict struct {
	Status       domain.TaskStatus
	Spends       bool // one of the task's restarts
	Code, Reason string
	Ran          time.Duration
	ExitCode     *int
}

// Judge gives a task the status that follows from its attempt with the given number, which is
// 0 for a task with nothing to run. It does so once, and only while that attempt is the latest.
func (s *Store) Judge(ctx context.Context, id, index, attempt int, v Verdict) error {
	return s.write(ctx, func(t *tx) error {
		job, err := managedJob(t, id)
		if err != nil {
			return err
		}
		task := job.Tasks[index]
		if task.Attempt != attempt || task.Status.Finished() {
			return nil
		}
		first := t.exec(`UPDATE attempts SET judged = TRUE WHERE job_id = $1 AND position = $2 AND number = $3 AND NOT judged`, id, index, attempt)
		if first {
			t.exec(`UPDATE managed_tasks SET ran = ran + $3, exit_code = $4 WHERE job_id = $1 AND position = $2`, id, index, v.Ran, v.ExitCode)
		}
		switch {
		case v.Status != domain.TaskRecovering:
		case !first || task.Status == domain.TaskCancelling:
			return nil
		default:
			t.countRecovery(id, index, v.Spends)
		}
		return t.conclude(job, index, v)
	})
}

func (t *tx) countRecovery(job, task int, spends bool) {
	t.exec(`UPDATE managed_tasks SET recoveries = recoveries + 1, restarts = restarts + CASE WHEN $3 THEN 1 ELSE 0 END WHERE job_id = $1 AND position = $2`, job, task, spends)
}

// conclude gives a task the status of a verdict, and its job what follows from that.
func (t *tx) conclude(job domain.ManagedJob, index int, v Verdict) error {
	task := job.Tasks[index]
	if err := t.setTask(job, index, v.Status, v.Code, v.Reason); err != nil {
		return err
	}
	// A pipeline ends at its first failure. A group waits for all of its tasks to start, so it ends if one never will.
	if v.Status.Finished() && v.Status != domain.TaskSucceeded && (!job.Parallel || task.StartedAt.IsZero()) {
		for i := range job.Tasks {
			if err := t.cancelTask(job, i, fmt.Sprintf("Task %s is %s.", task.Name, v.Status)); err != nil {
				return err
			}
		}
	}
	if job.Parallel {
		t.stirJob(job.ID)
	}
	if job.Pool.ID == "" {
		t.freeIfOver(job.Tasks[index])
	}
	t.closeIfOver(job)
	return nil
}
