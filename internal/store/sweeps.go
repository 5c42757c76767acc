package store

import (
	"context"
	"slices"
	"strconv"

	"github.com/aloft-run/aloft/internal/domain"
)

// The sweeps here are users' sweeps of managed jobs. Orphans are cleared up elsewhere.

// ofSweep begins a condition on a sweep's members, spelled as in their indexes. The sweep's id follows.
const ofSweep = `m.sweep_id > 0 AND m.sweep_id = `

// seeking are the states of a member that has been let go, and has neither nodes nor a place in a site's queue.
const seeking = `m.state IN ('WAITING', 'LAUNCHING', 'ALIVE_BACKOFF')`

// SweepRow is a sweep with its first member, whose name, owner, workspace and tasks are those of all.
type SweepRow struct {
	domain.Sweep
	First domain.ManagedJob
}

// sweepsByID returns those of the ids that are sweeps'.
func sweepsByID(q querier, ids []int) (map[int]domain.Sweep, error) {
	found := map[int]domain.Sweep{}
	if len(ids) == 0 {
		return found, nil
	}
	f := new(filter)
	andIn(f, "s.id", ids)
	sweeps, err := all(q, func(s *domain.Sweep) []any {
		return []any{&s.ID, asJSON(&s.Grid), &s.MaxParallel, &s.HoldOnFailure, micros{&s.StartedAt}, micros{&s.EndedAt}, &s.Details}
	}, `SELECT s.id, s.grid, s.max_parallel, s.hold, s.started_at, s.ended_at, COALESCE((SELECT t.details FROM managed_jobs m JOIN managed_tasks t ON t.job_id = m.id
		WHERE `+ofSweep+`s.id AND m.state = 'ALIVE_BACKOFF' AND t.status = m.standing ORDER BY m.id LIMIT 1),
		(SELECT CASE WHEN m.pool_id <> '' AND t.status = 'PENDING' THEN t.details END FROM managed_jobs m JOIN managed_tasks t ON t.job_id = m.id AND t.position = 0
		WHERE `+ofSweep+`s.id AND m.state = 'WAITING' ORDER BY m.id DESC LIMIT 1), '') FROM sweeps s`+f.String(), f.args...)
	if len(sweeps) == 0 {
		return found, err
	}
	for _, s := range sweeps {
		s.Counts = map[domain.TaskStatus]int{}
		found[s.ID] = s
	}
	type tally struct {
		sweep, members int
		status         domain.TaskStatus
	}
	tallies, err := all(q, func(t *tally) []any { return []any{&t.sweep, &t.status, &t.members} },
		`SELECT s.id, c.status, c.members FROM sweeps s JOIN sweep_counts c ON c.sweep_id = s.id AND c.members > 0`+f.String(), f.args...)
	for _, t := range tallies {
		if s, ok := found[t.sweep]; ok {
			s.Counts[t.status] = t.members
		}
	}
	return found, err
}

// Sweeps returns those of the ids that are sweeps'.
func (s *Store) Sweeps(ctx context.Context, ids []int) (map[int]domain.Sweep, error) {
	return sweepsByID(s.read(ctx), ids)
}

func sweepRow(q querier, id int) (row SweepRow, err error) {
	sweeps, err := sweepsByID(q, []int{id})
	if err != nil {
		return row, err
	} else if len(sweeps) == 0 {
		return row, domain.Errorf(domain.ErrNotFound, "there is no sweep %d; `aloft jobs queue` lists them", id)
	}
	row.Sweep = sweeps[id]
	row.First, err = managedJob(q, id+1)
	return row, err
}

// Sweep returns a sweep.
func (s *Store) Sweep(ctx context.Context, id int) (SweepRow, error) {
	return sweepRow(s.read(ctx), id)
}

// SweepVacated reports whether the members that were let go have given their nodes back, but for those that may hold them after a failure.
func (s *Store) SweepVacated(ctx context.Context, id int) (bool, error) {
	left, err := all(s.read(ctx), itself[int], `SELECT m.id FROM managed_jobs m WHERE `+ofSweep+`$1 AND `+released+` AND m.hold = 0 LIMIT 1`, id)
	return len(left) == 0, err
}

// SweepTopic changes when a member of a sweep has a new status, or is done.
func SweepTopic(id int) Topic { return Topic("sweep/" + strconv.Itoa(id)) }

// MemberQuery selects and pages the members of a sweep.
type MemberQuery struct {
	Sweep         int
	Statuses      []domain.TaskStatus // empty is all
	Limit, Offset int
}

// Members lists the latest job of each member, by rank.
func (s *Store) Members(ctx context.Context, q MemberQuery) (jobs []domain.ManagedJob, err error) {
	f := where(ofSweep+"? AND m.standing <> ''", q.Sweep)
	andIn(f, "m.standing", q.Statuses)
	rows, err := all(s.read(ctx), taskColumns, `SELECT `+jobColumns+` FROM (SELECT m.id FROM managed_jobs m`+f.String()+` ORDER BY m.member_rank`+
		atMost(max(q.Limit, 0))+` OFFSET `+strconv.Itoa(max(q.Offset, 0))+`) p
		CROSS JOIN managed_tasks t`+jobTables+` WHERE t.job_id = p.id ORDER BY m.member_rank, t.position`, f.args...)
	for _, r := range rows {
		if r.Task.Index == 0 {
			jobs = append(jobs, r.Job)
		}
		last := &jobs[len(jobs)-1]
		last.Tasks = append(last.Tasks, r.Task)
	}
	return jobs, err
}

// LastingTasks returns the tasks of a sweep's earliest member whose stored task has not expired, or else of its first.
// Each retry stores them anew, so they last as long as any member needs them.
func (s *Store) LastingTasks(ctx context.Context, sweep int) ([]domain.ManagedTask, error) {
	db := s.read(ctx)
	ids, err := all(db, itself[int], `SELECT COALESCE(MIN(m.id), CAST($1 AS BIGINT) + 1) FROM managed_jobs m JOIN managed_tasks t ON t.job_id = m.id AND t.position = 0
		JOIN tasks k ON k.id = t.task_id WHERE `+ofSweep+`$1 AND NOT k.expired`, sweep)
	if err != nil {
		return nil, err
	}
	job, err := managedJob(db, ids[0])
	return job.Tasks, err
}

// TaskOf returns one of a managed job's tasks as the job runs it: with a member's variables.
func (s *Store) TaskOf(ctx context.Context, job domain.ManagedJob, task domain.ManagedTask) (*Spec, error) {
	spec, err := s.Task(ctx, task.SpecID)
	if err != nil {
		return nil, err
	}
	var grid domain.Grid
	if job.Member.Sweep != 0 {
		grids, err := all(s.read(ctx), func(g *domain.Grid) []any { return []any{asJSON(g)} }, `SELECT grid FROM sweeps WHERE id = $1`, job.Member.Sweep)
		if grid, err = first(grids, err, nil); err != nil {
			return nil, err
		}
	}
	spec.Task.Envs = grid.Envs(job.Member.Rank, spec.Task.Envs)
	return spec, nil
}

// countMembers adds to the tally of a sweep's members with a status, and keeps the sweep's times in step.
func (t *tx) countMembers(sweep int, status domain.TaskStatus, by int) {
	t.exec(`INSERT INTO sweep_counts (sweep_id, status, members) VALUES ($1, $2, $3)
		ON CONFLICT (sweep_id, status) DO UPDATE SET members = sweep_counts.members + $3`, sweep, status, by)
	switch {
	case by <= 0:
		return
	case status == domain.TaskRunning:
		t.exec(`UPDATE sweeps SET started_at = $2 WHERE id = $1 AND started_at = 0`, sweep, at(t.now))
	case status.Finished():
		t.exec(`UPDATE sweeps SET ended_at = $2 WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM sweep_counts
			WHERE sweep_id = $1 AND members > 0 AND status IN ('PENDING', 'STARTING', 'RUNNING', 'RECOVERING', 'CANCELLING'))`, sweep, at(t.now))
	}
	if !slices.Contains(t.changed, SweepTopic(sweep)) {
		t.touch(SweepTopic(sweep), AdmissionTopic)
	}
}

// restand notes that a task of a job has changed, before which the job as a whole had the given status.
func (t *tx) restand(job domain.ManagedJob, before domain.TaskStatus) {
	if now := job.Status(); job.Member.Sweep != 0 && now != before {
		t.exec(`UPDATE managed_jobs SET standing = $2 WHERE id = $1`, job.ID, now)
		t.countMembers(job.Member.Sweep, before, -1)
		t.countMembers(job.Member.Sweep, now, +1)
		if now == domain.TaskFailedPrechecks {
			t.heedRefusals(job)
		}
	}
}
