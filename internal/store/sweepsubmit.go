package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
)

// Whatever is done to many members takes a few statements, however many they are.

// AdmitSweep is [Store.AdmitJob] for a.Sweep, each of whose members is like job. They are held until the request has checked the first.
func (s *Store) AdmitSweep(ctx context.Context, a Admission, job domain.ManagedJob, specs []*Spec) (domain.Request, error) {
	return s.admit(ctx, a, func(t *tx, r *domain.Request) error {
		size := a.Sweep.Grid.Size()
		id, err := t.takeIDs(1 + size)
		if err != nil {
			return err
		}
		t.exec(`INSERT INTO sweeps (id, grid, max_parallel, hold, checking) VALUES ($1, $2, $3, $4, 0)`, id, asJSON(&a.Sweep.Grid), a.Sweep.MaxParallel, job.HoldOnFailure)
		r.Params.Sweep, r.Params.JobIDs, r.Params.Members = id, []int{id + 1}, size
		return s.addMembers(t, *r, job, specs, `WITH RECURSIVE places (place, member_rank, retry_of) AS (
			SELECT CAST(0 AS BIGINT), CAST(0 AS BIGINT), 0 UNION ALL SELECT place + 1, place + 1, 0 FROM places WHERE place + 1 < `+strconv.Itoa(size)+`)`)
	})
}

// RetrySweep gives each member of a.Sweep that has failed, or with cancelled each that did not succeed, a new job like job.
func (s *Store) RetrySweep(ctx context.Context, a Admission, cancelled bool, job domain.ManagedJob, specs []*Spec) (domain.Request, error) {
	id, statuses, which := a.Sweep.ID, domain.Failures(), "failed"
	if cancelled {
		statuses, which = append(statuses, domain.TaskCancelled), "failed or cancelled"
	}
	var listed []string
	for _, status := range statuses {
		listed = append(listed, "'"+string(status)+"'")
	}
	retried := ofSweep + strconv.Itoa(id) + ` AND m.standing IN (` + strings.Join(listed, ", ") + `)`
	return s.admit(ctx, a, func(t *tx, r *domain.Request) error {
		sweep, err := sweepRow(t, id)
		if err != nil {
			return err
		}
		size := 0
		for _, status := range statuses {
			size += sweep.Counts[status]
			t.countMembers(id, status, -sweep.Counts[status])
		}
		switch {
		case size == 0 && sweep.Counts[domain.TaskCancelled] > 0:
			return domain.Errorf(domain.ErrInvalid, "sweep %d has no failed member; add --cancelled to run the cancelled ones", id)
		case size == 0:
			return domain.Errorf(domain.ErrInvalid, "sweep %d has no %s member; `aloft jobs queue %[1]d` lists them", id, which)
		case !t.exec(`UPDATE sweeps SET ended_at = 0 WHERE id = $1 AND checking = 0`, id):
			return domain.Errorf(domain.ErrInvalid, "sweep %d is being checked; try again when `aloft api status` no longer lists that request", id)
		}
		lead, err := t.takeIDs(size)
		if err != nil {
			return err
		}
		r.Params.Sweep, r.Params.JobIDs, r.Params.Members = id, []int{lead}, size
		err = s.addMembers(t, *r, job, specs, `WITH places (place, member_rank, retry_of) AS (
			SELECT ROW_NUMBER() OVER (ORDER BY m.member_rank) - 1, m.member_rank, m.id FROM managed_jobs m WHERE `+retried+`)`)
		t.exec(`UPDATE managed_jobs AS m SET standing = '' WHERE ` + retried)
		return err
	})
}

// takeIDs returns the first of n new job ids.
func (t *tx) takeIDs(n int) (id int, err error) {
	err = t.row(`UPDATE installation SET job_count = job_count + $1 RETURNING job_count`, n).Scan(&id)
	return id - n + 1, err
}

// addMembers adds the jobs that a request names. with defines places: for each job its place among these, its rank and what it retries.
func (s *Store) addMembers(t *tx, r domain.Request, job domain.ManagedJob, specs []*Spec, with string) error {
	if job.Pool.ID != "" {
		if err := t.poolTakesJobs(job.Pool.ID); err != nil {
			return err
		}
	}
	sweep, lead, size := r.Params.Sweep, r.Params.JobIDs[0], r.Params.Members
	t.exec(with+` INSERT INTO managed_jobs (id, uid, name, owner, workspace, priority, parallel, hold, command, submitted_at, request_id,
			pool_id, pool, sweep_id, member_rank, retry_of, state, standing)
		SELECT $1 + place, CAST($2 AS TEXT) || '-' || CAST(place AS TEXT), $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, member_rank, retry_of, 'HELD', 'PENDING' FROM places`,
		lead, uuid.NewString(), job.Name, r.Owner.ID, r.Workspace, job.Priority, job.Parallel, job.HoldOnFailure, job.Command, at(t.now), r.ID,
		job.Pool.ID, job.Pool.Name, sweep)
	for i, task := range job.Tasks {
		specID, err := s.addTask(t, r, specs[i])
		if err != nil {
			return err
		}
		t.exec(`INSERT INTO managed_tasks (job_id, position, owner, workspace, job_name, name, task_id, resources, is_primary, linger, status, in_sweep)
			SELECT id, $2, owner, workspace, name, $3, $4, $5, $6, $7, 'PENDING', 1 FROM managed_jobs WHERE id >= $1`,
			lead, i, task.Name, specID, task.Resources, task.Primary, task.Linger)
	}
	t.count(lead, 0, size*len(job.Tasks))
	t.countMembers(sweep, domain.TaskPending, size)
	t.exec(`UPDATE sweeps SET checking = $2 WHERE id = $1`, sweep, lead)
	t.touch(WorkTopic)
	return nil
}

// sweepChecked lets the members that were submitted with a job be let go, if that job is the one that stands for them in their check.
func (t *tx) sweepChecked(job int, sites []string, line string) {
	if t.exec(`UPDATE sweeps SET checking = 0, sites = $2, line = $3 WHERE id = (SELECT sweep_id FROM managed_jobs WHERE id = $1) AND checking = $1`,
		job, asJSON(&sites), line) {
		t.touch(AdmissionTopic)
	}
}

// sweepRejected ends them, likewise.
func (t *tx) sweepRejected(job domain.ManagedJob, status domain.TaskStatus, reason string) {
	if job.Member.Sweep != 0 && t.exec(`UPDATE sweeps SET checking = 0 WHERE id = $1 AND checking = $2`, job.Member.Sweep, job.ID) {
		t.endHeld(job.Member.Sweep, job.ID, status, reason)
	}
}

// endHeld gives a final status to the members from a job id on that have not been let go. They get no event, and so no callback.
func (t *tx) endHeld(sweep, from int, status domain.TaskStatus, reason string) {
	const held = ofSweep + `$1 AND m.state = 'HELD' AND m.id >= $2`
	ids, err := all(t, itself[int], `SELECT m.id FROM managed_jobs m WHERE `+held, sweep, from)
	if t.check(err); len(ids) == 0 {
		return
	}
	members, one, tasks := len(ids), ids[0], 0
	t.check(t.row(`SELECT COUNT(*) FROM managed_tasks WHERE job_id = $1`, one).Scan(&tasks))
	failure := ""
	if status.ExitCode() == domain.ExitFailed {
		failure = reason
	}
	t.count(one, 0, -members*tasks)
	t.exec(`UPDATE managed_tasks SET status = $3, details = $4, failure = $5, ended_at = $6 WHERE job_id IN (SELECT m.id FROM managed_jobs m WHERE `+held+`)`,
		sweep, from, status, reason, failure, at(t.now))
	t.count(one, 0, members*tasks)
	t.exec(`UPDATE managed_jobs AS m SET state = 'DONE', standing = $3 WHERE `+held, sweep, from, status)
	t.countMembers(sweep, domain.TaskPending, -members)
	t.countMembers(sweep, status, members)
	for _, id := range ids {
		t.touch(LogTopic(domain.ManagedLog(id)))
	}
}

// cancelHeldIn ends the members that were yet to be let go into a worker pool.
func (t *tx) cancelHeldIn(poolID, reason string) {
	sweeps, err := all(t, itself[int], `SELECT DISTINCT sweep_id FROM managed_jobs WHERE pool_id = $1 AND pool_id <> '' AND state = 'HELD'`, poolID)
	t.check(err)
	for _, id := range sweeps {
		t.endHeld(id, 0, domain.TaskCancelled, reason)
	}
}

// CancelSweep tells the members of a sweep to stop, and returns those that had been let go and had not ended.
// open says whether there was any to stop at all.
func (s *Store) CancelSweep(ctx context.Context, id int, by domain.User) (told []int, open bool, err error) {
	var active []int
	err = s.write(ctx, func(t *tx) error {
		sweep, err := sweepRow(t, id)
		if err != nil {
			return err
		}
		open = !sweep.Status().Finished()
		t.endHeld(id, 0, domain.TaskCancelled, "Cancelled by "+by.Name+".")
		// The last first: each that goes makes room, which one that waits would take.
		active, err = all(t, itself[int], `SELECT m.id FROM managed_jobs m WHERE `+ofSweep+`$1 AND `+released+` ORDER BY m.id DESC`, id)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	told, err = s.CancelJobs(ctx, active, by)
	return told, open || len(told) > 0, err
}
