package store

import (
	"context"
	"errors"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

// unsettledJob is the opposite of [domain.Job.Settled], spelled as in its index.
const unsettledJob = `(NOT finished OR log_stored < log_size)`

func jobs(q querier, f *filter, order string) ([]domain.Job, error) {
	return all(q, func(j *domain.Job) []any {
		return []any{
			&j.ClusterID, &j.ID, &j.AllocationID, &j.RequestID, &j.ManagedJob, &j.Owner.ID, &j.Owner.Name, &j.Owner.Role, &j.Name, &j.Resources,
			micros{&j.SubmittedAt}, micros{&j.StartedAt}, micros{&j.EndedAt},
			&j.Status, &j.ExitCode, asJSON(&j.ExitCodes), &j.Reason, &j.Cause, &j.LogSize, &j.LogStored,
		}
	}, `SELECT j.cluster_id, j.id, j.allocation_id, j.request_id, j.managed_job, u.id, u.name, u.role, j.name, j.resources,
			j.submitted_at, j.started_at, j.ended_at,
			j.status, j.exit_code, j.exit_codes, j.reason, j.cause, j.log_size, j.log_stored
		FROM cluster_jobs j JOIN users u ON u.id = j.owner`+f.String()+order, f.args...)
}

func unsettledJobs(q querier, allocationID string) ([]domain.Job, error) {
	return jobs(q, where("j.allocation_id = ?", allocationID).and(unsettledJob), " ORDER BY j.id")
}

func jobOfRequest(q querier, requestID string) (*domain.Job, error) {
	found, err := jobs(q, where("j.request_id = ?", requestID), "")
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}

// JobFilter selects among a cluster's jobs.
type JobFilter struct {
	IDs        []int // empty is all
	Unfinished bool
	Limit      int
}

// Jobs lists a cluster's jobs, newest first.
func (s *Store) Jobs(ctx context.Context, clusterID string, jf JobFilter) ([]domain.Job, error) {
	defer metrics.Query("cluster_jobs")()
	f := where("j.cluster_id = ?", clusterID)
	andIn(f, "j.id", jf.IDs)
	if jf.Unfinished {
		f.and("NOT j.finished")
	}
	order := " ORDER BY j.id DESC"
	if jf.Limit > 0 {
		order += atMost(jf.Limit)
	}
	return jobs(s.read(ctx), f, order)
}

// Job returns one of a cluster's jobs.
func (s *Store) Job(ctx context.Context, clusterID string, id int) (domain.Job, error) {
	found, err := s.Jobs(ctx, clusterID, JobFilter{IDs: []int{id}})
	return first(found, err, domain.Errorf(domain.ErrNotFound, "the cluster has no job %d; `aloft queue` lists its jobs", id))
}

// JobOfRequest returns the job that a launch or exec has recorded, or nil.
func (s *Store) JobOfRequest(ctx context.Context, requestID string) (*domain.Job, error) {
	return jobOfRequest(s.read(ctx), requestID)
}

// UnsettledJobs lists an allocation's jobs that have not finished, or whose logs are not all stored.
func (s *Store) UnsettledJobs(ctx context.Context, allocationID string) ([]domain.Job, error) {
	return unsettledJobs(s.read(ctx), allocationID)
}

// AddJob records the job that a request is about to submit, with the cluster's
// next id. A request has one job, so a second call returns the first's.
func (s *Store) AddJob(ctx context.Context, r domain.Request, allocationID, name, resources string) (job *domain.Job, err error) {
	err = s.write(ctx, func(t *tx) error {
		if job, err = jobOfRequest(t, r.ID); job != nil || err != nil {
			return err
		}
		if a, err := allocationByID(t, allocationID); err != nil {
			return err
		} else if a.State == domain.AllocationReleased {
			return domain.Errorf(domain.ErrNotUp, "cluster %q has given its nodes back; launch it again", a.ClusterName)
		}
		t.addJob(r, allocationID, name, resources, 0)
		job, err = jobOfRequest(t, r.ID)
		return err
	})
	return job, err
}

// addJob gives a request a job with its cluster's next id. managed is as in [domain.Job].
func (t *tx) addJob(r domain.Request, allocationID, name, resources string, managed int) {
	t.exec(`UPDATE clusters SET job_count = job_count + 1 WHERE id = $1`, r.ClusterID)
	t.exec(`INSERT INTO cluster_jobs (cluster_id, id, allocation_id, request_id, task_id, owner, workspace, name, resources, status, submitted_at, managed_job)
		SELECT id, job_count, $2, $3, $4, $5, workspace, $6, $7, $8, $9, $10 FROM clusters WHERE id = $1`,
		r.ClusterID, allocationID, r.ID, r.TaskID, r.Owner.ID, name, resources, domain.JobInit, at(t.now), managed)
}

// DropJob forgets a request's job if no agent has confirmed it, and reports whether it did.
// The caller must know that no agent has it, or will get it.
func (s *Store) DropJob(ctx context.Context, job domain.Job) (dropped bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		dropped = t.dropJob(job)
		return nil
	})
	return dropped, err
}

// dropJob gives the id back too, so that a launch which fails over still runs job 1.
func (t *tx) dropJob(job domain.Job) bool {
	if !t.exec(`DELETE FROM cluster_jobs WHERE request_id = $1 AND status = $2`, job.RequestID, domain.JobInit) {
		return false
	}
	t.exec(`UPDATE clusters SET job_count = job_count - 1 WHERE id = $1 AND job_count = $2`, job.ClusterID, job.ID)
	t.touch(LogTopic(job.Log()))
	return true
}

// Harvest is a stretch of a head agent's journal, and of its jobs' logs.
type Harvest struct {
	// From and To are offsets in the journal.
	From, To    int64
	Changes     []domain.JobChange
	SelfRelease domain.Release
	ReleasedAt  time.Time              // goes with SelfRelease
	Segments    map[int]domain.Segment // by job
}

// ErrStale means that someone else has stored part of a [Harvest]. Nothing was changed.
var ErrStale = errors.New("the records were collected by someone else")

// Collect stores a harvest, if it begins exactly where the store ends.
func (s *Store) Collect(ctx context.Context, a domain.Allocation, h Harvest) error {
	return s.write(ctx, func(t *tx) error {
		if !t.exec(`UPDATE allocations SET journal_offset = $1, unconfirmed = FALSE WHERE id = $2 AND journal_offset = $3 AND state <> 'RELEASED'`, h.To, a.ID, h.From) {
			return ErrStale
		}
		if h.SelfRelease != "" {
			t.exec(`UPDATE allocations SET self_release = $1 WHERE id = $2`, h.SelfRelease, a.ID)
		}
		t.retime(a, h)
		for _, c := range h.Changes {
			t.changeJob(a, c)
		}
		for id, seg := range h.Segments {
			if !t.exec(`UPDATE cluster_jobs SET log_stored = $1 WHERE cluster_id = $2 AND id = $3 AND log_stored = $4`,
				seg.Start+seg.Size, a.ClusterID, id, seg.Start) {
				return ErrStale
			}
			t.addSegment(domain.Job{ClusterID: a.ClusterID, ID: id}.Log(), seg)
			t.touchBorrower(a, id)
		}
		t.touchManager(a)
		return nil
	})
}

// touchManager tells those who read a managed job's output that an allocation of it may have more, and a pool that its worker has news.
func (t *tx) touchManager(a domain.Allocation) {
	if a.PoolID != "" {
		t.touch(WorkerPoolTopic(a.PoolID))
	}
	if a.JobID != 0 {
		t.touch(LogTopic(domain.ManagedLog(a.JobID)))
	}
}

func (t *tx) changeJob(a domain.Allocation, c domain.JobChange) {
	const job = ` WHERE cluster_id = $1 AND id = $2 AND allocation_id = $3 AND NOT finished`
	switch {
	case c.Status.Finished():
		t.exec(`UPDATE cluster_jobs SET status = $4, finished = TRUE, ended_at = $5, exit_code = $6, exit_codes = $7, reason = $8, log_size = $9, cause = $10`+job,
			a.ClusterID, c.Job, a.ID, c.Status, at(c.Time), c.ExitCode, asJSON(&c.ExitCodes), c.Reason, c.LogSize, c.Cause)
		if a.PoolID == "" {
			t.stirManager(a.ClusterID)
		}
		t.touchBorrower(a, c.Job)
	case c.Status == domain.JobPending:
		t.exec(`UPDATE cluster_jobs SET status = $4`+job, a.ClusterID, c.Job, a.ID, c.Status)
	default:
		var running time.Time
		if c.Status == domain.JobRunning {
			running = c.Time
		}
		t.exec(`UPDATE cluster_jobs SET status = $4, started_at = CASE started_at WHEN 0 THEN $5 ELSE started_at END, running_at = $6`+job,
			a.ClusterID, c.Job, a.ID, c.Status, at(c.Time), at(running))
		if a.PoolID == "" {
			t.check(t.attemptRuns(a, c.Time))
		} else {
			t.check(t.borrowerRuns(a, c.Job, c.Time))
		}
	}
	t.touch(LogTopic(domain.Job{ClusterID: a.ClusterID, ID: c.Job}.Log()))
}
