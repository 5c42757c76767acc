package api

import (
	"cmp"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// validate checks a task's form, as `aloft validate` does.
func (s *server) validate(c echo.Context) error {
	body, err := decode[rest.DagBody](c)
	if err != nil {
		return err
	}
	if _, err := taskfile.Parse(cmp.Or(body.Filename, "task"), []byte(body.Dag), body.Overrides); err != nil {
		return refuseTask(c, err)
	}
	return c.JSON(http.StatusOK, nil)
}

func (s *server) optimize(c echo.Context, body rest.DagBody) error {
	r, err := newRequest(c, domain.RequestOptimize)
	if err != nil {
		return err
	}
	// It may be a managed job's, of which the first task is shown. The launch that follows logs the warnings.
	file, _, err := parse(body.Dag, body.TaskSource, (*task.File).PlanNotices)
	if err != nil {
		return err
	}
	if err := s.settle(c, &r, file.Tasks...); err != nil {
		return err
	}
	a := store.Admission{Request: r}
	if err := s.police(c.Request().Context(), &a, file.Tasks, body.TaskSource, true); err != nil {
		return err
	}
	a.Spec = firstSpec(file, body.Dag, body.TaskSource)
	if err := s.checkMounts(c.Request().Context(), caller(c), &a.Spec.Task); err != nil {
		return err
	}
	r, err = s.Store.Admit(c.Request().Context(), a)
	return s.accepted(c, r, err)
}

func (s *server) launch(c echo.Context, body rest.LaunchBody) error {
	if needsPickles(c) && !body.Dryrun {
		return upgradeFor(c, "launch")
	}
	if body.ClusterName == "" {
		body.ClusterName = domain.NewClusterName(caller(c).Name)
	}
	return s.submit(c, domain.RequestLaunch, body)
}

func (s *server) exec(c echo.Context, body rest.LaunchBody) error {
	body.RetryUntilUp, body.NoSetup, body.Fast, body.IdleMinutes, body.WaitFor = false, false, false, nil, ""
	return s.submit(c, domain.RequestExec, body)
}

func (s *server) submit(c echo.Context, name domain.RequestName, body rest.LaunchBody) error {
	if err := domain.CheckClusterName(body.ClusterName); err != nil {
		return err
	}
	autostop, err := autostopOf(body.IdleMinutes, body.Down, body.WaitFor)
	if err != nil {
		return err
	}
	a := store.Admission{}
	if a.Request, err = newRequest(c, name); err != nil {
		return err
	}
	if a.Spec, a.Log, err = parseOne(body.Task, body.TaskSource, (*task.File).ClusterNotices); err != nil {
		return err
	}
	a.Request.ClusterName = body.ClusterName
	a.Request.Params = domain.Params{
		Command:      commandLine(body.EntrypointCommand, a.Spec),
		RetryUntilUp: body.RetryUntilUp, NoSetup: body.NoSetup, Fast: body.Fast, Autostop: autostop,
	}
	ctx := c.Request().Context()
	if err := s.settle(c, &a.Request, a.Spec.Task); err != nil {
		return err
	}
	if err := s.policeOne(ctx, &a, body.TaskSource, body.Dryrun); err != nil {
		return err
	}
	if err := s.checkMounts(ctx, caller(c), &a.Spec.Task); err != nil {
		return err
	}
	if body.Dryrun {
		noteDetail(ctx, "dry run")
		if _, err := s.usableCluster(ctx, caller(c), body.ClusterName); err != nil && domain.KindOf(err) != domain.ErrNoCluster {
			return err
		}
		r, err := s.Store.Admit(ctx, a)
		return s.accepted(c, r, err)
	}
	if err := s.gather(ctx, caller(c), a.Spec, body.Uploads, name == domain.RequestExec); err != nil {
		return err
	}
	return s.admitOrder(c, a)
}
