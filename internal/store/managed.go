package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

const (
	jobColumns = `m.id, m.uid, m.name, u.id, u.name, u.role, m.workspace, m.priority, m.parallel, m.state, m.site, m.hold, m.command, m.submitted_at, m.revision, m.request_id, m.purged,
		m.pool_id, m.pool,
		m.sweep_id, m.member_rank, m.retry_of,
		t.job_id, t.position, t.name, t.task_id, t.resources, t.is_primary, t.linger, t.status, t.attempt, t.recoveries, t.restarts,
		t.placement, t.cluster_name, t.started_at, t.resumed_at, t.ended_at, t.ran, t.details, t.failure, t.exit_code`
	jobTables = ` JOIN managed_jobs m ON m.id = t.job_id JOIN users u ON u.id = m.owner`
	// openJob selects the jobs that have not ended or still hold something, spelled as in their index.
	openJob = `m.state <> 'DONE'`
)

// TaskRow is a managed task with its job, whose own list of tasks is empty.
type TaskRow struct {
	Job  domain.ManagedJob
	Task domain.ManagedTask
}

func taskColumns(r *TaskRow) []any {
	j, t := &r.Job, &r.Task
	return []any{
		&j.ID, &j.UID, &j.Name, &j.Owner.ID, &j.Owner.Name, &j.Owner.Role, &j.Workspace, &j.Priority, &j.Parallel, &j.State, &j.Site,
		&j.HoldOnFailure, &j.Command, micros{&j.SubmittedAt}, &j.Revision, &j.RequestID, &j.Purged,
		&j.Pool.ID, &j.Pool.Name,
		&j.Member.Sweep, &j.Member.Rank, &j.Member.RetryOf,
		&t.JobID, &t.Index, &t.Name, &t.SpecID, &t.Resources, &t.Primary, &t.Linger, &t.Status, &t.Attempt, &t.Recoveries, &t.Restarts,
		asJSON(&t.Placement), &t.ClusterName, micros{&t.StartedAt}, micros{&t.ResumedAt}, micros{&t.EndedAt}, &t.Ran, &t.Details, &t.Failure, &t.ExitCode,
	}
}

func managedJob(q querier, id int) (domain.ManagedJob, error) {
	rows, err := all(q, taskColumns, `SELECT `+jobColumns+` FROM managed_tasks t`+jobTables+` WHERE t.job_id = $1 ORDER BY t.position`, id)
	row, err := first(rows, err, domain.Errorf(domain.ErrNotFound, "there is no managed job %d; `aloft jobs queue` lists them", id))
	for _, r := range rows {
		row.Job.Tasks = append(row.Job.Tasks, r.Task)
	}
	return row.Job, err
}

// ManagedJob returns a job with its tasks.
func (s *Store) ManagedJob(ctx context.Context, id int) (domain.ManagedJob, error) {
	return managedJob(s.read(ctx), id)
}

// ManagedFilter selects managed jobs.
type ManagedFilter struct {
	Owner string // empty is anyone
	Name  string // empty is any
	Pool  string // the id of a worker pool; empty is any or none
	Open  bool
	// Whole gives the id of a sweep in place of its members'.
	Whole bool
	Limit int // 0 is all
}

// ManagedJobIDs lists jobs, newest first.
func (s *Store) ManagedJobIDs(ctx context.Context, mf ManagedFilter) ([]int, error) {
	f, order := new(filter), " ORDER BY 1 DESC"
	if mf.Owner != "" {
		f.and("m.owner = ?", mf.Owner)
	}
	if mf.Name != "" {
		f.and("m.name = ?", mf.Name)
	}
	if mf.Pool != "" {
		f.and("m.pool_id = ? AND m.pool_id <> ''", mf.Pool)
	}
	if mf.Open {
		f.and(openJob)
	}
	if mf.Limit > 0 {
		order += atMost(mf.Limit)
	}
	id := "m.id"
	if mf.Whole {
		id = "DISTINCT COALESCE(NULLIF(m.sweep_id, 0), m.id)"
	}
	return all(s.read(ctx), itself[int], `SELECT `+id+` FROM managed_jobs m`+f.String()+order, f.args...)
}

// AdmitJob records a managed job, with a spec for each of its tasks, and the request that is to check it.
func (s *Store) AdmitJob(ctx context.Context, a Admission, job domain.ManagedJob, specs []*Spec) (domain.Request, error) {
	return s.admit(ctx, a, func(t *tx, r *domain.Request) error {
		if err := t.row(`UPDATE installation SET job_count = job_count + 1 RETURNING job_count`).Scan(&job.ID); err != nil {
			return err
		}
		r.Params.JobIDs = []int{job.ID}
		t.exec(`INSERT INTO managed_jobs (id, uid, name, owner, workspace, priority, parallel, hold, command, state, submitted_at, request_id, pool_id, pool)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`, job.ID, uuid.NewString(), job.Name, r.Owner.ID, r.Workspace,
			job.Priority, job.Parallel, job.HoldOnFailure, job.Command, domain.ScheduleInactive, at(t.now), r.ID, job.Pool.ID, job.Pool.Name)
		for i, task := range job.Tasks {
			specID, err := s.addTask(t, *r, specs[i])
			if err != nil {
				return err
			}
			t.exec(`INSERT INTO managed_tasks (job_id, position, owner, workspace, job_name, name, task_id, resources, is_primary, linger, status)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
				job.ID, i, r.Owner.ID, r.Workspace, job.Name, task.Name, specID, task.Resources, task.Primary, task.Linger, domain.TaskPending)
			t.count(job.ID, i, +1)
			t.addJobEvent(job.ID, i, "", "Submitted by "+r.Owner.Name+".")
		}
		if job.Pool.ID != "" && !slices.ContainsFunc(specs, func(s *Spec) bool { return len(s.BucketAccounts) > 0 }) {
			return t.joinPool(job, r)
		} else if job.Pool.ID != "" { // its buckets are yet to be checked
			t.check(t.poolTakesJobs(job.Pool.ID))
		}
		t.touch(WorkTopic)
		return nil
	})
}

// count adds to the tally of a task's present status.
func (t *tx) count(job, task, by int) {
	t.exec(`INSERT INTO task_counts (owner, workspace, status, tasks, in_sweeps)
		SELECT owner, workspace, status, CAST($3 AS BIGINT), in_sweep * $3 FROM managed_tasks WHERE job_id = $1 AND position = $2
		ON CONFLICT (owner, workspace, status) DO UPDATE SET tasks = task_counts.tasks + $3, in_sweeps = task_counts.in_sweeps + excluded.in_sweeps`, job, task, by)
}

// addJobEvent records that a task has its present status, and why.
func (t *tx) addJobEvent(job, task int, code, reason string) {
	t.exec(`UPDATE managed_tasks SET event_count = event_count + 1 WHERE job_id = $1 AND position = $2`, job, task)
	t.exec(`INSERT INTO job_events (job_id, position, number, attempt, status, code, reason, created_at)
		SELECT job_id, position, event_count, attempt, status, $3, $4, $5 FROM managed_tasks WHERE job_id = $1 AND position = $2`,
		job, task, code, reason, at(t.now))
	t.queueCallback(job, task)
	t.touch(LogTopic(domain.ManagedLog(job)), JobEventsTopic)
}

// setTask is the one way in which a task's status changes. A final one never does.
func (t *tx) setTask(job domain.ManagedJob, index int, status domain.TaskStatus, code, reason string) error {
	task := &job.Tasks[index]
	if task.Status.Finished() {
		return nil
	}
	before := job.Status()
	task.Status = status
	t.restand(job, before)
	t.count(job.ID, index, -1)
	t.exec(`UPDATE managed_tasks SET status = $3, details = $4 WHERE job_id = $1 AND position = $2`, job.ID, index, status, reason)
	t.count(job.ID, index, +1)
	switch {
	case status.ExitCode() == domain.ExitFailed:
		t.exec(`UPDATE managed_tasks SET ended_at = $3, failure = details WHERE job_id = $1 AND position = $2`, job.ID, index, at(t.now))
	case status.Finished():
		t.exec(`UPDATE managed_tasks SET ended_at = $3 WHERE job_id = $1 AND position = $2`, job.ID, index, at(t.now))
	}
	t.addJobEvent(job.ID, index, code, reason)
	who := ""
	if len(job.Tasks) > 1 {
		who = task.Name + " is "
	}
	return t.appendText(job.Log(), fmt.Sprintf("  %s%s: %s\n", who, status, reason))
}

// stirJob notes that a job's workflow, or its pool, has something new to read.
func (t *tx) stirJob(id int) {
	if t.exec(`UPDATE managed_jobs SET revision = revision + 1, busy = TRUE WHERE id = $1 AND admitted_at > 0 AND state <> 'DONE'`, id) {
		t.touch(WorkTopic, LogTopic(domain.ManagedLog(id)))
		return
	}
	pools, err := all(t, itself[string], `SELECT pool_id FROM managed_jobs WHERE id = $1 AND pool_id <> ''`, id)
	if t.check(err); len(pools) > 0 {
		t.touch(WorkerPoolTopic(pools[0]))
	}
}

func (t *tx) setSchedule(id int, state domain.ScheduleState) {
	if t.exec(`UPDATE managed_jobs AS m SET state = $2 WHERE id = $1 AND state <> $2 AND `+openJob, id, state) {
		t.touch(AdmissionTopic, LogTopic(domain.ManagedLog(id)))
		t.passTurn(id, false)
	}
}

// Rest notes that a job's workflow has read the given revision and waits for the next.
func (s *Store) Rest(ctx context.Context, job domain.ManagedJob) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE managed_jobs SET busy = FALSE WHERE id = $1 AND revision = $2 AND busy`, job.ID, job.Revision)
		return nil
	})
}

// BusyJob is a managed job whose workflow has work to do.
type BusyJob struct {
	ID               int
	UID, Name, Owner string
	Revision         int64
}

// BusyJobs lists them, in the order of admission.
func (s *Store) BusyJobs(ctx context.Context) ([]BusyJob, error) {
	defer metrics.Query("dispatch_jobs")()
	return all(s.read(ctx), func(b *BusyJob) []any { return []any{&b.ID, &b.UID, &b.Name, &b.Owner, &b.Revision} },
		`SELECT m.id, m.uid, m.name, u.name, m.revision FROM managed_jobs m JOIN users u ON u.id = m.owner WHERE m.busy ORDER BY m.priority DESC, +m.id`)
}

// closeIfOver marks a job as done once every task has ended and holds no cluster.
func (t *tx) closeIfOver(job domain.ManagedJob) {
	if !slices.ContainsFunc(job.Tasks, func(task domain.ManagedTask) bool { return !task.Status.Finished() || task.ClusterName != "" }) {
		t.setSchedule(job.ID, domain.ScheduleDone)
		if job.Member.Sweep != 0 {
			t.touch(SweepTopic(job.Member.Sweep))
		}
		t.exec(`UPDATE managed_jobs SET busy = FALSE WHERE id = $1`, job.ID)
		t.leaveLine(job.ID)
	}
}

// JobEvents returns a job's newest events, newest first; those of one task if that is not nil.
func (s *Store) JobEvents(ctx context.Context, job int, task *int, limit int) ([]domain.JobEvent, error) {
	f := where("job_id = ?", job)
	if task != nil {
		f.and("position = ?", *task)
	}
	return all(s.read(ctx), func(e *domain.JobEvent) []any {
		return []any{&e.JobID, &e.Task, &e.Attempt, micros{&e.Time}, &e.Status, &e.Code, &e.Reason}
	}, `SELECT job_id, position, attempt, created_at, status, code, reason FROM job_events`+f.String()+
		` ORDER BY created_at DESC, position DESC, number DESC`+atMost(limit), f.args...)
}
