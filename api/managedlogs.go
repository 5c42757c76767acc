package api

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (s *server) streamManaged(c echo.Context, body rest.JobsLogsBody) error {
	ctx := c.Request().Context()
	job, err := s.managedJob(ctx, caller(c), body.ManagedRef)
	if err != nil {
		return err
	}
	tasks, err := tasksMeant(job, body)
	if err != nil {
		return err
	}
	r, err := newRequest(c, "sky.jobs.logs")
	if err != nil {
		return err
	}
	c.Response().Header().Set(rest.HeaderJobID, strconv.Itoa(job.ID))
	if !prefersWait(c) {
		c.Response().Header().Set(rest.HeaderRequestID, r.ID)
	}
	record := func() error { // only the first time counts
		r.Result = json.RawMessage(strconv.Itoa(job.Status().ExitCode()))
		_, err := s.Store.Admit(ctx, store.Admission{Request: r})
		return err
	}
	if fromSky(c) && body.Follow != nil && !*body.Follow { // `sky jobs logs --sync-down` looks it up before the stream ends
		if err := record(); err != nil {
			return err
		}
	}
	err = s.stream(c, job.Log(), view{body.Follow, body.Tail, body.Offset}, func(ctx context.Context) ([]logs.Part, bool, error) {
		if job, err = s.Store.ManagedJob(ctx, job.ID); err != nil || body.Controller {
			return []logs.Part{{Log: job.Log()}}, job.Status().Finished(), err
		}
		return s.output(ctx, job, tasks, body.Attempt)
	})
	if err != nil || prefersWait(c) {
		return err
	}
	if err := record(); err != nil {
		return err
	}
	return sayFinished(c, job.Status().Finished(), string(job.Status()))
}

// tasksMeant returns the indices of the tasks whose output is asked for.
func tasksMeant(job domain.ManagedJob, body rest.JobsLogsBody) ([]int, error) {
	var tasks []int
	var names []string
	for _, t := range job.Tasks {
		if names = append(names, t.Name); body.Task == nil || string(*body.Task) == t.Name || string(*body.Task) == strconv.Itoa(t.Index) {
			tasks = append(tasks, t.Index)
		}
	}
	switch {
	case len(tasks) == 0:
		return nil, invalid("job %d has no task %.80q; it has: %s", job.ID, *body.Task, strings.Join(names, ", "))
	case body.Attempt < 0, body.Attempt > 1 && !slices.ContainsFunc(tasks, func(i int) bool { return job.Tasks[i].Attempt >= body.Attempt }):
		return nil, invalid("job %d has had no attempt %d; `aloft jobs events %[1]d` lists them", job.ID, body.Attempt)
	}
	return tasks, nil
}

// output lists the parts of the tasks' log so far, and reports whether it is whole. It stops at
// the first part that may still grow, so that an offset keeps its meaning. only is one attempt, or 0.
func (s *server) output(ctx context.Context, job domain.ManagedJob, tasks []int, only int) (parts []logs.Part, whole bool, err error) {
	for _, index := range tasks {
		task := job.Tasks[index]
		runs, err := s.Store.Runs(ctx, job.ID, index)
		if err != nil {
			return nil, false, err
		}
		for _, run := range runs {
			if only > 0 && run.Attempt != only {
				continue
			}
			if only == 0 && run.Attempt > 1 {
				parts = append(parts, logs.Part{Line: fmt.Sprintf("%sAttempt %d of %s. %s", rest.MarkAttempt, run.Attempt, task.Name, run.Cause)})
			}
			if parts = append(parts, logs.Part{Log: run.Log}); !run.Settled {
				return parts, false, nil
			}
		}
		if !task.Status.Finished() && (only == 0 || task.Attempt <= only) {
			return parts, false, nil
		}
	}
	return parts, true, nil
}
