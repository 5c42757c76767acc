package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// maxPoolName leaves room in a worker's cluster name.
const maxPoolName = 32

func (t table) workerPoolRoutes() {
	s := t.server
	t.add("POST /jobs/pool_apply", users(aWorkerPool).as("worker-pool.apply"), bind(s.applyWorkerPool))
	t.add("POST /jobs/pool_down", users(aWorkerPool).as("worker-pool.down"), bind(s.downWorkerPools))
	t.add("POST /jobs/pool_status", viewers(nothing), read(s, "sky.jobs.pool_status", s.workerPoolStatus))
	t.add("POST /jobs/pool_logs", viewers(aWorkerPool), bind(s.streamWorkerPool))
}

// workerPool returns the pool that a call names, if the user may touch it.
func (s *server) workerPool(ctx context.Context, user domain.User, name string) (domain.WorkerPool, error) {
	pool, err := s.Store.LiveWorkerPool(ctx, name)
	if err != nil {
		return pool, err
	}
	return pool, s.authorize(ctx, user, owned{"worker pool " + pool.Name, pool.Owner, pool.Workspace})
}

// usablePool is [server.workerPool] for running something there. That goes through its owner's login, so not even an admin may.
func (s *server) usablePool(ctx context.Context, user domain.User, name string) (domain.WorkerPool, error) {
	pool, err := s.workerPool(ctx, user, name)
	if err == nil && pool.Owner.ID != user.ID {
		err = domain.Errorf(domain.ErrForbidden, "worker pool %s belongs to %s, and only they may change it or run anything in it", pool.Name, pool.Owner.Name)
	}
	return pool, err
}

func checkApply(body rest.WorkerPoolApplyBody) error {
	switch {
	case len(body.PoolName) > maxPoolName || domain.CheckClusterName(body.PoolName) != nil:
		return invalid("%.80q is not a valid pool name; use at most %d letters, digits, '-', '_' and '.', from a letter to a letter or digit", body.PoolName, maxPoolName)
	case body.Mode != "" && body.Mode != rest.ModeRolling && body.Mode != rest.ModeBlueGreen:
		return invalid("mode is %.40q; write %s or %s", body.Mode, rest.ModeRolling, rest.ModeBlueGreen)
	case body.Workers != nil && (*body.Workers < 0 || *body.Workers > domain.MaxWorkers):
		return invalid("workers is %d; give from 0 to %d", *body.Workers, domain.MaxWorkers)
	case body.Task == "" && body.Filename == "" && body.Workers == nil:
		return invalid("task and workers are both missing; send the pool's file, or a number of workers")
	}
	return nil
}

func (s *server) applyWorkerPool(c echo.Context, body rest.WorkerPoolApplyBody) (err error) {
	ctx, a := c.Request().Context(), store.Admission{}
	if err := checkApply(body); err != nil {
		return err
	}
	noteObject(ctx, "worker pool %s", body.PoolName)
	if a.Request, err = newRequest(c, domain.RequestWorkerPoolApply); err != nil {
		return err
	}
	a.Request.Params = domain.Params{Names: []string{body.PoolName}, Workers: body.Workers, BlueGreen: body.Mode == rest.ModeBlueGreen}
	hasFile := body.Task != "" || body.Filename != ""
	pool, err := s.usablePool(ctx, caller(c), body.PoolName)
	if err != nil && (!hasFile || domain.KindOf(err) != domain.ErrNotFound) {
		return answer(s, c, a.Request.Name, struct{}{}, err)
	}
	if a.Request.Workspace = pool.Workspace; hasFile {
		if err := s.readPoolFile(c, &a, body); err != nil {
			return err
		}
	}
	r, err := s.Store.Admit(ctx, a)
	return s.accepted(c, r, err)
}

// readPoolFile gives an apply its task and, unless it has one, its workspace.
func (s *server) readPoolFile(c echo.Context, a *store.Admission, body rest.WorkerPoolApplyBody) (err error) {
	ctx := c.Request().Context()
	if a.Spec, a.Log, err = parseOne(body.Task, body.TaskSource, (*task.File).PoolNotices); err != nil {
		return err
	}
	if a.Request.Workspace == "" {
		if err := s.settle(c, &a.Request, a.Spec.Task); err != nil {
			return err
		}
	}
	tasks := []task.Task{a.Spec.Task}
	if err := s.police(ctx, a, tasks, body.TaskSource, false); err != nil {
		return err
	}
	a.Spec.Task = tasks[0]
	if err := s.checkMounts(ctx, caller(c), &a.Spec.Task); err != nil {
		return err
	}
	return s.gather(ctx, caller(c), a.Spec, body.Uploads, false)
}

// jobPool returns the pool that a job is sent to, which is the zero one for none, and gives the job's request its workspace.
// It takes from the tasks what only a pool's own file can give a worker.
func (s *server) jobPool(c echo.Context, r *domain.Request, body rest.JobsLaunchBody, tasks []task.Task) (domain.WorkerPool, error) {
	ctx, user := c.Request().Context(), caller(c)
	if body.Pool == "" {
		return domain.WorkerPool{}, s.settle(c, r, tasks...)
	} else if body.HoldOnFailure > 0 {
		return domain.WorkerPool{}, invalid("hold_on_failure is for a job with nodes of its own; a pool's worker stays anyway, and `aloft ssh` reaches it")
	}
	for i := range tasks {
		tasks[i].Setup, tasks[i].Mounts, tasks[i].Volumes = "", nil, nil
	}
	pool, err := s.usablePool(ctx, user, body.Pool)
	if r.Workspace = pool.Workspace; err != nil || user.Role == domain.RoleAdmin {
		return pool, err
	}
	// They may have lost the right to its place, or to such nodes.
	return pool, s.permitStill(ctx, user, "pool "+pool.Name, pool.TaskID, pool.Shapes[0])
}

// checkFit fails for a job of which a task could run on no worker of its pool.
func checkFit(pool domain.WorkerPool, tasks []task.Task) error {
	for _, t := range tasks {
		if err := infra.FitsPool(pool, &t); err != nil && t.Run != "" {
			return err
		}
	}
	return nil
}

func (s *server) downWorkerPools(c echo.Context, body rest.WorkerPoolDownBody) error {
	ctx := c.Request().Context()
	r, err := newRequest(c, domain.RequestWorkerPoolDown)
	if err := cmp.Or(err, checkListed("pool_names", body.PoolNames)); err != nil {
		return err
	} else if body.All == (len(body.PoolNames) > 0) {
		return invalid("give exactly one of pool_names and all")
	}
	if body.All {
		mine, err := s.Store.WorkerPools(ctx, store.WorkerPoolFilter{Owner: r.Owner.ID})
		if err != nil {
			return err
		}
		for _, pool := range mine {
			body.PoolNames = append(body.PoolNames, pool.Name)
		}
	}
	r.Params = domain.Params{Names: slices.Compact(slices.Sorted(slices.Values(body.PoolNames))), Purge: body.Purge}
	pools := make([]domain.WorkerPool, len(r.Params.Names))
	for i, name := range r.Params.Names {
		if pools[i], err = s.workerPool(ctx, r.Owner, name); err != nil {
			return answer(s, c, r.Name, struct{}{}, err)
		}
	}
	r, err = s.Store.CloseWorkerPools(ctx, store.Admission{Request: r}, pools)
	return s.accepted(c, r, err)
}

func (s *server) workerPoolStatus(ctx context.Context, user domain.User, body rest.WorkerPoolStatusBody) ([]rest.WorkerPool, error) {
	shut, err := s.Store.HiddenFrom(ctx, user)
	if err := cmp.Or(err, checkListed("pool_names", body.PoolNames)); err != nil {
		return nil, err
	}
	reports, err := s.Store.WorkerPoolReports(ctx, store.WorkerPoolFilter{Owner: listedOwner(user, body.AllUsers), Names: body.PoolNames, Hidden: shut})
	rows := make([]rest.WorkerPool, len(reports))
	for i, r := range reports {
		rows[i] = rest.WorkerPoolRow(r.WorkerPool, r.Workers, r.Waiting, mayRead(user, r.Owner.ID))
	}
	return rows, err
}
