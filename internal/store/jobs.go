package store

import (
	"context"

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
