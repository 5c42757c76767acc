package api

import (
	"cmp"
	"context"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (s *server) cancelManaged(ctx context.Context, user domain.User, body rest.JobsCancelBody) ([]int, error) {
	ids, err := s.managedToCancel(ctx, user, body)
	if err != nil {
		return nil, err
	}
	ids, sweeps, err := s.cancelSweeps(ctx, user, ids, body.Purge)
	if err != nil {
		return nil, err
	}
	told, err := s.Store.CancelJobs(ctx, ids, user)
	for _, id := range told {
		if noteObject(ctx, "managed job %d", id); body.Purge && err == nil {
			noteDetail(ctx, "purged")
			err = s.Store.PurgeJob(ctx, id)
		}
	}
	return append(append([]int{}, sweeps...), told...), err
}

var errPurgeJob = domain.Errorf(domain.ErrForbidden, "only admins may purge a job, since its nodes may stay in use; cancel it and run `aloft login SITE`, or ask an admin")

func (s *server) managedToCancel(ctx context.Context, user domain.User, body rest.JobsCancelBody) ([]int, error) {
	all := body.All || body.AllUsers
	switch {
	case body.Pool != "" && !all && body.Name == "" && len(body.JobIDs) == 0:
		pool, err := s.workerPool(ctx, user, body.Pool)
		if err != nil || body.Purge && user.Role != domain.RoleAdmin {
			return nil, cmp.Or[error](err, errPurgeJob)
		}
		return s.Store.ManagedJobIDs(ctx, store.ManagedFilter{Pool: pool.ID, Open: true, Whole: true})
	case body.Pool != "", all && (body.Name != "" || len(body.JobIDs) > 0), body.Name != "" && len(body.JobIDs) > 0, !all && body.Name == "" && len(body.JobIDs) == 0:
		return nil, invalid("give exactly one of job_ids, name, pool, and all or all_users")
	case body.AllUsers && user.Role != domain.RoleAdmin:
		return nil, domain.Errorf(domain.ErrForbidden, "only admins may cancel the jobs of all users; `aloft jobs cancel -a` cancels yours")
	case body.Purge && user.Role != domain.RoleAdmin:
		return nil, errPurgeJob
	case all:
		return s.Store.ManagedJobIDs(ctx, store.ManagedFilter{Owner: visibleOwner(user, body.AllUsers), Open: true, Whole: true})
	case body.Name != "":
		ids, err := s.Store.ManagedJobIDs(ctx, store.ManagedFilter{Owner: user.ID, Name: body.Name, Open: true, Whole: true, Limit: 10})
		if err == nil && len(ids) == 0 {
			err = domain.Errorf(domain.ErrNotFound, "you have no unfinished job named %.80q; `aloft jobs queue` lists them", body.Name)
		} else if len(ids) > 1 {
			err = invalid("several unfinished jobs are named %q, among them %v; cancel them by id", body.Name, ids)
		}
		return ids, err
	}
	if err := checkListed("job_ids", body.JobIDs); err != nil {
		return nil, err
	}
	for _, id := range body.JobIDs {
		_, err := s.sweep(ctx, user, id)
		if domain.KindOf(err) == domain.ErrNotFound {
			_, err = s.managedJob(ctx, user, rest.ManagedRef{JobID: &id})
		}
		if err != nil {
			return nil, err
		}
	}
	return body.JobIDs, nil
}
