package api

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/grid"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/plugin"
)

// sweepOf returns the sweep that a launch asks for, or nil, and has the task read as its first member's.
func sweepOf(body *rest.JobsLaunchBody) (*domain.Sweep, error) {
	single := len(body.Sweep) == 0 && body.NumJobs == nil
	switch {
	case body.Sweep != nil && single:
		return nil, invalid("sweep lists no variable, so the sweep would be empty; send entries such as \"seed=1..5\", or leave it out")
	case body.MaxParallel < 0:
		return nil, invalid("max_parallel is %d; give 1 or more, or 0 for no limit", body.MaxParallel)
	case body.MaxParallel > 0 && single:
		return nil, invalid("max_parallel is for a sweep; add sweep or num_jobs")
	case single:
		return nil, nil
	}
	g, err := grid.Parse(body.Sweep, body.NumJobs)
	if err != nil {
		return nil, err
	}
	body.Overrides.Swept = g.Values(0)
	return &domain.Sweep{Grid: g, MaxParallel: body.MaxParallel}, nil
}

// admitSweep records a sweep of jobs like job, and replies.
func (s *server) admitSweep(c echo.Context, a store.Admission, job domain.ManagedJob, specs []*store.Spec) error {
	ctx := c.Request().Context()
	var secrets []string
	for _, spec := range specs {
		secrets = append(secrets, spec.Secrets()...)
	}
	hide := redact.New(secrets)
	for _, axis := range a.Sweep.Grid.Axes {
		for _, span := range axis.Spans {
			if hide.String(span.Text) != span.Text {
				return invalid("--sweep %s has a value that holds a secret, and a sweep's values are shown in the queue; have `run` put the secret in", axis.Name)
			}
		}
	}
	r, err := s.Store.AdmitSweep(ctx, a, job, specs)
	if err == nil {
		noteObject(ctx, "sweep %d", r.Params.Sweep)
	}
	noteDetail(ctx, "named %s, of %d jobs", job.Name, a.Sweep.Grid.Size())
	return s.accepted(c, r, err)
}

// retrySweep submits a sweep's stored tasks anew for some of its members, past all that a launch must pass.
func (s *server) retrySweep(c echo.Context, body rest.RetryBody) error {
	ctx, user := c.Request().Context(), caller(c)
	sweep, err := s.namedSweep(ctx, user, body.ManagedRef)
	if err != nil {
		return err
	}
	job := sweep.First
	if user.ID != job.Owner.ID {
		return domain.Errorf(domain.ErrForbidden, "sweep %d belongs to %s, and only they may run it again", sweep.ID, job.Owner.Name)
	} else if _, denied := s.Blocklist.Denial(user.Role, http.MethodPost, "/jobs/launch"); denied {
		return domain.Errorf(domain.ErrForbidden, "a retry launches jobs, and this server denies POST /jobs/launch to your role; ask an admin")
	}
	a := store.Admission{Sweep: &sweep.Sweep}
	if a.Request, err = newRequest(c, domain.RequestJobsLaunch); err != nil {
		return err
	}
	a.Request.Workspace = job.Workspace
	if job.Tasks, err = s.Store.LastingTasks(ctx, sweep.ID); err != nil {
		return err
	}
	specs, err := s.storedAgain(ctx, &a, job)
	if err != nil {
		return err
	}
	if job.Pool, err = s.poolAgain(c, job, specs); err != nil {
		return err
	}
	job.HoldOnFailure, job.Priority = sweep.HoldOnFailure, specs[0].Task.Candidates[0].Priority
	for i, spec := range specs { // a policy may have changed these
		job.Tasks[i].Resources, job.Priority = spec.Task.Requested(), max(job.Priority, spec.Task.Candidates[0].Priority)
	}
	r, err := s.Store.RetrySweep(ctx, a, body.Cancelled, job, specs)
	if err == nil {
		noteDetail(ctx, "%d jobs", r.Params.Members)
	}
	return s.accepted(c, r, err)
}

// storedAgain returns a job's tasks as they were stored, once today's policies have passed them.
func (s *server) storedAgain(ctx context.Context, a *store.Admission, job domain.ManagedJob) (specs []*store.Spec, err error) {
	var tasks []task.Task
	for _, t := range job.Tasks {
		spec, err := s.Store.Task(ctx, t.SpecID)
		if err != nil {
			return nil, err
		} else if len(spec.Task.Candidates) == 0 {
			return nil, invalid("the task of sweep %d has expired, as api_server.tasks_retention_hours says; launch it again", a.Sweep.ID)
		}
		specs, tasks = append(specs, spec), append(tasks, spec.Task)
	}
	if err := s.police(ctx, a, tasks, rest.TaskSource{GitToken: specs[0].GitToken, GitSSHKey: specs[0].GitSSHKey}, false); err != nil {
		return nil, err
	}
	for i, spec := range specs {
		spec.Task = tasks[i]
		if err := s.checkMounts(ctx, a.Request.Owner, &spec.Task); err != nil {
			return nil, err
		}
	}
	return specs, nil
}

// poolAgain returns the worker pool that now has the name of a job's, if the job had one and may run there.
func (s *server) poolAgain(c echo.Context, job domain.ManagedJob, specs []*store.Spec) (domain.PoolRef, error) {
	if job.Pool.Name == "" {
		return job.Pool, nil
	}
	var tasks []task.Task
	for _, spec := range specs {
		tasks = append(tasks, spec.Task)
	}
	pool, err := s.jobPool(c, new(domain.Request), rest.JobsLaunchBody{Pool: job.Pool.Name}, tasks)
	if err != nil {
		return job.Pool, err
	} else if pool.Workspace != job.Workspace {
		return job.Pool, invalid("pool %s is now in workspace %s, and the sweep is in %s; launch it again", pool.Name, pool.Workspace, job.Workspace)
	}
	return pool.PoolRef, checkFit(pool, tasks)
}

// shownSweep is a sweep as a policy sees it, or nil.
func shownSweep(sweep *domain.Sweep, secrets []string) *plugin.Sweep {
	if sweep == nil {
		return nil
	}
	hide := redact.New(secrets)
	shown := &plugin.Sweep{Size: sweep.Grid.Size(), MaxParallel: sweep.MaxParallel, Values: map[string][]string{}}
	for _, axis := range sweep.Grid.Axes {
		for _, value := range axis.All() {
			shown.Values[axis.Name] = append(shown.Values[axis.Name], hide.String(value))
		}
	}
	return shown
}

// keptSwept refuses tasks in which a policy has changed a swept variable, since each member's own value would undo that.
func keptSwept(sweep *domain.Sweep, tasks []task.Task) error {
	if sweep == nil {
		return nil
	}
	for name, value := range sweep.Grid.Values(0) {
		for _, t := range tasks {
			if now, kept := t.Envs[name]; !kept || now != value {
				return domain.Errorf(domain.ErrForbidden, "a policy of this server sets %s, so it cannot be swept; drop that --sweep, or ask an admin", name)
			}
		}
	}
	return nil
}
