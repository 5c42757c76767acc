package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

const (
	maxHold          = 7 * 24 * time.Hour
	defaultJobEvents = 10
)

func (s *server) launchJob(c echo.Context, body rest.JobsLaunchBody) error {
	if body.HoldOnFailure < 0 || body.HoldOnFailure > maxHold.Seconds() {
		return invalid("hold_on_failure is %v seconds; give from 0 up to 7 days", body.HoldOnFailure)
	}
	if body.Name != "" {
		if err := taskfile.CheckName(body.Name); err != nil {
			return err
		}
	}
	sweep, err := sweepOf(&body)
	if err != nil {
		return err
	}
	file, warnings, err := parse(body.Task, body.TaskSource, body.Notices())
	if err != nil {
		return err
	}
	a := store.Admission{Log: warnings, Sweep: sweep}
	if a.Request, err = newRequest(c, domain.RequestJobsLaunch); err != nil {
		return err
	}
	pool, err := s.jobPool(c, &a.Request, body, file.Tasks)
	if err != nil {
		return err
	}
	if err := s.police(c.Request().Context(), &a, file.Tasks, body.TaskSource, false); err != nil {
		return err
	}
	if err := checkFit(pool, file.Tasks); err != nil {
		return err
	}
	job := outline(file, body.Name)
	job.Pool = pool.PoolRef
	job.HoldOnFailure = time.Duration(body.HoldOnFailure * float64(time.Second))
	specs := make([]*store.Spec, len(file.Tasks))
	for i, t := range file.Tasks {
		if t.Name = job.Tasks[i].Name; job.Parallel && t.Run == "" {
			return invalid("task %s has no run, and the others of its job group would wait for it; give it one, or remove it", t.Name)
		}
		specs[i] = &store.Spec{Task: t, Text: body.Task, GitToken: body.GitToken, GitSSHKey: body.GitSSHKey, BucketAccounts: body.BucketAccounts}
		if err := s.checkMounts(c.Request().Context(), caller(c), &t); err != nil {
			return err
		}
		if err := s.gather(c.Request().Context(), caller(c), specs[i], body.Uploads, false); err != nil {
			return err
		}
	}
	a.Log = hidden(a.Log, specs...)
	job.Command = commandLine(body.EntrypointCommand, specs...)
	if sweep != nil {
		return s.admitSweep(c, a, job, specs)
	}
	r, err := s.Store.AdmitJob(c.Request().Context(), a, job, specs)
	if err == nil {
		noteObject(c.Request().Context(), "managed job %d", r.Params.JobIDs[0])
	}
	noteDetail(c.Request().Context(), "named %s", job.Name)
	return s.accepted(c, r, err)
}

// outline returns the job that a file describes, with a name for it and for each task.
func outline(file *task.File, name string) domain.ManagedJob {
	job := domain.ManagedJob{Name: cmp.Or(name, file.Name, file.Tasks[0].Name, "job"), Parallel: file.Execution == task.Parallel}
	job.Priority = file.Tasks[0].Candidates[0].Priority // it is the same in every candidate
	for i, t := range file.Tasks {
		row := domain.ManagedTask{Name: cmp.Or(t.Name, job.Name+"-"+strconv.Itoa(i)), Resources: t.Requested()}
		if len(file.Tasks) == 1 && !job.Parallel {
			row.Name = job.Name
		}
		row.Primary = !job.Parallel || len(file.PrimaryTasks) == 0 || slices.Contains(file.PrimaryTasks, t.Name)
		seconds, own := file.TerminationDelay[t.Name]
		if !own {
			seconds = file.TerminationDelay["default"]
		}
		row.Linger = time.Duration(seconds) * time.Second
		job.Tasks, job.Priority = append(job.Tasks, row), max(job.Priority, t.Candidates[0].Priority)
	}
	return job
}

// managedJob returns the job that a call names, if the user may touch it.
func (s *server) managedJob(ctx context.Context, user domain.User, ref rest.ManagedRef) (domain.ManagedJob, error) {
	if ref.JobID != nil && ref.Name != "" {
		return domain.ManagedJob{}, invalid("job_id and name are both given; send one")
	}
	if ref.JobID == nil {
		ids, err := s.Store.ManagedJobIDs(ctx, store.ManagedFilter{Owner: user.ID, Name: ref.Name, Limit: 1})
		if len(ids) == 0 {
			what := "no managed job"
			if ref.Name != "" {
				what += fmt.Sprintf(" named %.80q", ref.Name)
			}
			return domain.ManagedJob{}, cmp.Or[error](err, domain.Errorf(domain.ErrNotFound, "you have %s; `aloft jobs queue` lists them", what))
		}
		ref.JobID = &ids[0]
	}
	job, err := s.Store.ManagedJob(ctx, *ref.JobID)
	if domain.KindOf(err) == domain.ErrNotFound {
		return job, s.noJob(ctx, user, *ref.JobID, err)
	} else if err != nil {
		return job, err
	}
	return job, s.authorize(ctx, user, owned{fmt.Sprintf("managed job %d", job.ID), job.Owner, job.Workspace})
}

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

func (s *server) jobEvents(ctx context.Context, user domain.User, body rest.JobsEventsBody) ([]rest.JobEvent, error) {
	limit := defaultJobEvents
	if body.Limit != nil {
		if limit = *body.Limit; limit < 1 {
			return nil, invalid("limit is %d; give 1 or more", limit)
		}
	}
	job, err := s.managedJob(ctx, user, body.ManagedRef)
	if err != nil {
		return nil, err
	}
	if body.TaskID != nil && (*body.TaskID < 0 || *body.TaskID >= len(job.Tasks)) {
		return nil, invalid("task_id is %d, and job %d has the tasks 0 to %d", *body.TaskID, job.ID, len(job.Tasks)-1)
	}
	events, err := s.Store.JobEvents(ctx, job.ID, body.TaskID, limit)
	rows := make([]rest.JobEvent, len(events))
	for i, e := range events {
		rows[i] = rest.JobEvent{
			JobID: e.JobID, TaskID: e.Task, NewStatus: e.Status, Code: optional(e.Code), Reason: e.Reason, Timestamp: rest.Seconds(e.Time), Attempt: e.Attempt,
		}
	}
	return rows, err
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *server) waitForJob(c echo.Context, body rest.JobsWaitBody) error {
	const name = "sky.jobs.wait"
	ctx := c.Request().Context()
	wait := ctx
	if seconds := body.Timeout; seconds != nil && *seconds < 0 {
		return invalid("timeout is negative; give seconds, or null to wait for as long as it takes")
	} else if seconds != nil && *seconds < 1e9 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, time.Duration(*seconds*float64(time.Second)))
		defer cancel()
	}
	if id, err := s.sweepMeant(ctx, caller(c), body.ManagedRef); err != nil {
		return answer(s, c, name, 0, err)
	} else if id != 0 {
		return s.waitForSweep(wait, c, name, id)
	}
	job, err := s.managedJob(ctx, caller(c), body.ManagedRef)
	if err == nil {
		id := job.ID
		err = s.Store.Await(wait, store.LogTopic(job.Log()), func() (done bool, err error) {
			job, err = s.Store.ManagedJob(ctx, id)
			// A hold that was cancelled has its status before it has given its nodes back.
			return job.Status().Finished() && (job.HoldOnFailure > 0 || job.State == domain.ScheduleDone), err
		})
	}
	if errors.Is(err, context.DeadlineExceeded) && fromSky(c) && body.Timeout != nil {
		err = domain.Errorf(skyTimeout, "job %d is still %s after %v seconds", job.ID, job.Status(), *body.Timeout)
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	if err != nil || !prefersWait(c) {
		return answer(s, c, name, job.Status().ExitCode(), err)
	}
	outcome := rest.JobOutcome{JobID: job.ID, Status: job.Status(), ExitCode: job.Status().ExitCode()}
	if outcome.Tasks, err = s.jobRows(ctx, caller(c), job); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, outcome)
}
