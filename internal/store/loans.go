package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// loans reads the borrowed attempts that have not been judged, in the pools p that f selects, by cluster and in the order of its jobs.
func loans(q querier, f *filter) (map[string][]domain.Loan, error) {
	found, err := all(q, func(l *domain.Loan) []any {
		j := &l.Run
		return []any{
			&l.JobID, &l.Task, &l.Number, &l.ClusterID, &l.RequestID, micros{&l.CreatedAt}, asJSON(&l.Share), &l.Cancelling, &l.Purged,
			&j.ID, &j.AllocationID, micros{&j.StartedAt}, micros{&j.EndedAt}, &j.Status, &j.ExitCode, asJSON(&j.ExitCodes), &j.Reason, &j.Cause, &j.LogSize, &j.LogStored,
		}
	}, `SELECT b.job_id, b.position, b.number, b.cluster_id, b.request_id, b.created_at, b.share, t.status = 'CANCELLING', m.purged,
			j.id, j.allocation_id, j.started_at, j.ended_at, j.status, j.exit_code, j.exit_codes, j.reason, j.cause, j.log_size, j.log_stored
		FROM worker_pools p JOIN borrowed_attempts b ON b.pool_id = p.id AND NOT b.judged JOIN cluster_jobs j ON j.request_id = b.request_id
		JOIN managed_tasks t ON t.job_id = b.job_id AND t.position = b.position JOIN managed_jobs m ON m.id = b.job_id`+f.String(), f.args...)
	slices.SortFunc(found, func(a, b domain.Loan) int { return a.Run.ID - b.Run.ID })
	byCluster := map[string][]domain.Loan{}
	for _, l := range found {
		l.Run.ClusterID, l.Run.RequestID, l.Run.ManagedJob = l.ClusterID, l.RequestID, l.JobID
		byCluster[l.ClusterID] = append(byCluster[l.ClusterID], l)
	}
	return byCluster, err
}

// WaitingJobs lists the first of a pool's waiting jobs, in their order, and says when the next pause of another is over; zero is never.
func (s *Store) WaitingJobs(ctx context.Context, poolID string, now time.Time, limit int) (ids []int, next time.Time, err error) {
	db := s.read(ctx)
	const waiting = ` FROM managed_jobs m WHERE m.pool_id = $1 AND ` + awaitsWorker
	if ids, err = all(db, itself[int], `SELECT m.id`+waiting+` AND m.not_before <= $2 ORDER BY m.priority DESC, m.id`+atMost(limit), poolID, at(now)); err != nil || len(ids) == limit {
		return ids, next, err
	}
	times, err := all(db, func(t *time.Time) []any { return []any{micros{t}} }, `SELECT COALESCE(MIN(m.not_before), 0)`+waiting+` AND m.not_before > $2`, poolID, at(now))
	next, err = first(times, err, nil)
	return ids, next, err
}

// Ruling is a verdict on a task of a pool's job.
type Ruling struct {
	Job, Task int
	// Attempt is the task's latest. Loan is nil if that has been judged before, or is 0.
	Attempt int
	Loan    *domain.Loan
	Verdict
	Pause time.Duration // before the next attempt
}

// Grant gives a waiting job's task a share of a worker.
type Grant struct {
	Job    domain.ManagedJob // as it was read
	Task   int
	Worker domain.Worker
	Share  domain.Share
}

// Deal judges some of a pool's attempts and opens others, in one transaction. Each is a
// compare-and-set, which does nothing if its task has moved on or its worker takes no jobs.
func (s *Store) Deal(ctx context.Context, pool domain.PoolRef, rulings []Ruling, grants []Grant) error {
	return s.write(ctx, func(t *tx) error {
		for _, r := range rulings {
			t.check(t.rule(pool, r))
		}
		ready, err := all(t, itself[string], `SELECT a.id FROM pool_workers w JOIN allocations a ON a.cluster_id = w.cluster_id AND a.held
			WHERE w.pool_id = $1 AND w.ended_at = 0 AND w.state = $2 AND a.state = $3`, pool.ID, domain.WorkerReady, domain.AllocationRunning)
		for _, g := range grants {
			if !slices.Contains(ready, g.Worker.Cluster.Allocation.ID) {
				break // those after it must not pass it
			}
			t.check(t.grant(g))
		}
		t.touch(WorkerPoolTopic(pool.ID), AdmissionTopic) // a sweep may let more members go
		return err
	})
}

func (t *tx) grant(g Grant) error {
	job, task, c := g.Job, g.Job.Tasks[g.Task], g.Worker.Cluster
	if !t.exec(`UPDATE managed_tasks SET attempt = attempt + 1, cluster_name = $5 WHERE job_id = $1 AND position = $2 AND attempt = $3 AND status = $4 AND cluster_name = ''`,
		job.ID, task.Index, task.Attempt, task.Status, c.Name) {
		return nil
	}
	t.exec(`UPDATE managed_jobs SET state = $2 WHERE id = $1`, job.ID, domain.ScheduleAlive)
	run, size := fmt.Sprintf("borrowed/%d/%d/%d", job.ID, task.Index, task.Attempt+1), domain.JobSize(g.Share.Need, c.Placement.GPU)
	t.exec(`INSERT INTO borrowed_attempts (job_id, position, number, pool_id, cluster_id, request_id, share, cause, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		job.ID, task.Index, task.Attempt+1, job.Pool.ID, c.ID, run, asJSON(&g.Share), task.Details, at(t.now))
	t.addJob(domain.Request{ID: run, ClusterID: c.ID, TaskID: task.SpecID, Owner: job.Owner}, c.Allocation.ID, task.Name, size, job.ID)
	if task.Status != domain.TaskPending {
		return nil
	}
	return t.setTask(job, task.Index, domain.TaskStarting, "", fmt.Sprintf("Given to worker %d of pool %s.", g.Worker.Number, job.Pool.Name))
}

func (t *tx) rule(pool domain.PoolRef, r Ruling) error {
	job, err := managedJob(t, r.Job)
	if err != nil {
		return err
	}
	task := &job.Tasks[r.Task]
	if task.Attempt != r.Attempt || task.Status.Finished() || r.Loan == nil && task.ClusterName != "" {
		return nil
	}
	if r.Loan != nil {
		restored, err := all(t, func(at *time.Time) []any { return []any{micros{at}} },
			`UPDATE borrowed_attempts SET judged = TRUE WHERE request_id = $1 AND NOT judged RETURNING restored_at`, r.Loan.RequestID)
		if len(restored) == 0 {
			return err
		}
		task.ClusterName = ""
		t.exec(`UPDATE managed_tasks SET cluster_name = '', ran = ran + $3, exit_code = $4 WHERE job_id = $1 AND position = $2`, r.Job, r.Task, r.Ran, r.ExitCode)
		if run := r.Loan.Run; run.Cause == domain.CauseTimeLimit || run.Cause == domain.CauseTerminated || run.Cause == domain.CauseSuperseded {
			t.drainWorker(pool, run.ClusterID, run.Reason)
		}
		// The server that the backup was taken from may have done what follows an end so early.
		if ended := r.Loan.Run.EndedAt; !ended.IsZero() && ended.Before(restored[0]) {
			defer func() {
				for i := range job.Tasks {
					t.giveUp(job, i)
				}
			}()
		}
	}
	switch {
	case r.Status != domain.TaskSucceeded && task.Status == domain.TaskCancelling:
		r.Verdict = Verdict{Status: domain.TaskCancelled, Reason: task.Details}
	case r.Status == domain.TaskRecovering:
		t.countRecovery(r.Job, r.Task, r.Spends)
	}
	if err := t.conclude(job, r.Task, r.Verdict); err != nil || job.Status().Finished() {
		return err
	}
	t.exec(`UPDATE managed_jobs SET state = $2, not_before = $3 WHERE id = $1`, job.ID, domain.ScheduleWaiting, at(t.now.Add(r.Pause)))
	return nil
}

// borrowerRuns notes that a job on a worker has left its queue.
func (t *tx) borrowerRuns(a domain.Allocation, clusterJob int, since time.Time) error {
	found, err := all(t, func(b *domain.Attempt) []any { return []any{&b.JobID, &b.Task, &b.Number} },
		`SELECT b.job_id, b.position, b.number FROM cluster_jobs j JOIN borrowed_attempts b ON b.request_id = j.request_id
		WHERE j.cluster_id = $1 AND j.id = $2 AND NOT b.judged`, a.ClusterID, clusterJob)
	if len(found) == 0 {
		return err
	}
	job, err := managedJob(t, found[0].JobID)
	if err != nil {
		return err
	}
	return t.taskRuns(job, found[0], a, since)
}

// Withdraw ends a job that its worker's agent has not taken and will not get.
func (s *Store) Withdraw(ctx context.Context, held domain.Allocation, run domain.Job, status domain.JobStatus, cause domain.EndCause, reason string) error {
	return s.write(ctx, func(t *tx) error {
		if t.exec(`UPDATE cluster_jobs SET status = status WHERE request_id = $1 AND status = $2`, run.RequestID, domain.JobInit) {
			t.changeJob(held, domain.JobChange{Job: run.ID, Time: t.now, Status: status, Cause: cause, Reason: reason})
			t.touchManager(held)
		}
		return nil
	})
}

// touchBorrower tells those who read a managed job's output, or a worker's log, that a job on a worker has more.
func (t *tx) touchBorrower(a domain.Allocation, clusterJob int) {
	if a.PoolID == "" {
		return
	}
	found, err := all(t, func(r *domain.Request) []any { return []any{&r.ID, &r.JobID} },
		`SELECT request_id, managed_job FROM cluster_jobs WHERE cluster_id = $1 AND id = $2`, a.ClusterID, clusterJob)
	if t.check(err); len(found) > 0 {
		t.touch(LogTopic(found[0].Log()))
	}
}

// abandonLoans gives up the tasks on a worker of which nothing was found after a restore.
func (t *tx) abandonLoans(a domain.Allocation) error {
	lent, err := loans(t, where("p.id = ?", a.PoolID))
	for _, l := range lent[a.ClusterID] {
		job, err := managedJob(t, l.JobID)
		if t.check(err); err == nil && !l.Run.Status.Finished() {
			t.giveUp(job, l.Task)
		}
	}
	return err
}
