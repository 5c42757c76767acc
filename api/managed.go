package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const defaultJobEvents = 10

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
