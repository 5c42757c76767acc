package api

import (
	"context"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// maxQueueRows is how many of a cluster's newest jobs /queue lists.
const maxQueueRows = 10_000

// job returns one job of a cluster; without an id, its latest.
func (s *server) job(ctx context.Context, user domain.User, ref rest.ClusterRef, id *int) (domain.Job, error) {
	c, err := s.cluster(ctx, user, ref)
	if err != nil {
		return domain.Job{}, err
	}
	if id != nil {
		return s.Store.Job(ctx, c.ID, *id)
	}
	found, err := s.Store.Jobs(ctx, c.ID, store.JobFilter{Limit: 1})
	if err != nil {
		return domain.Job{}, err
	} else if len(found) == 0 {
		return domain.Job{}, domain.Errorf(domain.ErrNotFound, "cluster %q has had no job yet; `aloft logs --provision %s` shows its launch", c.Name, c.Name)
	}
	return found[0], nil
}

// jobs returns those of the jobs named that exist; with none named, the latest.
func (s *server) jobs(ctx context.Context, user domain.User, body rest.JobsBody) ([]domain.Job, error) {
	if err := checkListed("job_ids", body.JobIDs); err != nil {
		return nil, err
	}
	c, err := s.cluster(ctx, user, body.ClusterRef)
	if err != nil {
		return nil, err
	}
	filter := store.JobFilter{Limit: max(1, len(body.JobIDs))}
	for _, id := range body.JobIDs {
		filter.IDs = append(filter.IDs, int(id))
	}
	return s.Store.Jobs(ctx, c.ID, filter)
}

func (s *server) queue(ctx context.Context, user domain.User, body rest.QueueBody) ([]rest.Job, error) {
	if err := checkListed("job_ids", body.JobIDs); err != nil {
		return nil, err
	}
	c, err := s.cluster(ctx, user, body.ClusterRef)
	if err != nil {
		return nil, err
	}
	// all_users changes nothing, since only a cluster's owner has jobs on it.
	jobs, err := s.Store.Jobs(ctx, c.ID, store.JobFilter{IDs: body.JobIDs, Unfinished: body.SkipFinished, Limit: maxQueueRows})
	return rest.Jobs(jobs), err
}

func (s *server) jobStatus(ctx context.Context, user domain.User, body rest.JobsBody) (map[int]*domain.JobStatus, error) {
	jobs, err := s.jobs(ctx, user, body)
	statuses := map[int]*domain.JobStatus{}
	for _, id := range body.JobIDs {
		statuses[int(id)] = nil
	}
	for _, job := range jobs {
		statuses[job.ID] = &job.Status
	}
	return statuses, err
}

func (s *server) logPaths(ctx context.Context, user domain.User, body rest.JobsBody) (map[int]string, error) {
	jobs, err := s.jobs(ctx, user, body)
	paths := map[int]string{}
	for _, job := range jobs {
		paths[job.ID] = rest.LogPath(job)
	}
	return paths, err
}

func (s *server) cancelJobs(c echo.Context, body rest.CancelBody) error {
	if err := checkListed("job_ids", body.JobIDs); err != nil {
		return err
	}
	params := domain.Params{All: body.All || body.AllUsers}
	var err error
	if len(body.JobIDs) > 0 || !params.All {
		params.JobIDs, err = s.jobsToCancel(c.Request().Context(), caller(c), body)
	}
	if err != nil {
		return answer(s, c, domain.RequestCancel, struct{}{}, err)
	}
	return s.order(c, domain.RequestCancel, body.ClusterName, params)
}

// jobsToCancel fixes which jobs are meant now, so that "the latest" is not another one on a retry.
func (s *server) jobsToCancel(ctx context.Context, user domain.User, body rest.CancelBody) ([]int, error) {
	c, err := s.cluster(ctx, user, rest.ClusterRef{ClusterName: body.ClusterName})
	if err != nil {
		return nil, err
	}
	filter := store.JobFilter{IDs: body.JobIDs}
	if len(body.JobIDs) == 0 {
		filter = store.JobFilter{Unfinished: true, Limit: 1}
	}
	jobs, err := s.Store.Jobs(ctx, c.ID, filter)
	if err != nil {
		return nil, err
	}
	var ids []int
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	for _, id := range body.JobIDs {
		if !slices.Contains(ids, id) {
			return nil, domain.Errorf(domain.ErrNotFound, "cluster %q has no job %d, so nothing was cancelled; `aloft queue %s` lists its jobs", c.Name, id, c.Name)
		}
	}
	return ids, nil
}
