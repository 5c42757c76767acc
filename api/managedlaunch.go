package api

import (
	"cmp"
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

const maxHold = 7 * 24 * time.Hour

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
