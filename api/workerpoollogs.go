package api

import (
	"context"
	"encoding/json"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (s *server) streamWorkerPool(c echo.Context, body rest.WorkerPoolLogsBody) error {
	ctx := c.Request().Context()
	if body.Target != "" && body.Target != rest.TargetController && body.Target != rest.TargetWorker {
		return invalid("target is %.40q; write %s, or %s for a worker", body.Target, rest.TargetController, rest.TargetWorker)
	}
	pool, err := s.workerPool(ctx, caller(c), body.PoolName)
	if err != nil {
		return err
	}
	r, err := newRequest(c, "sky.jobs.pool_logs")
	if err != nil {
		return err
	}
	if !prefersWait(c) {
		c.Response().Header().Set(rest.HeaderRequestID, r.ID)
	}
	v := view{body.Follow, body.Tail, body.Offset}
	if body.Target == rest.TargetController {
		err = s.streamLog(c, pool.Log(), v, func(ctx context.Context) (bool, error) {
			now, err := s.Store.WorkerPool(ctx, pool.ID)
			return !now.EndedAt.IsZero(), err
		})
	} else {
		err = s.streamWorker(c, pool, body.WorkerID, v)
	}
	if err != nil || prefersWait(c) {
		return err
	}
	r.Result = json.RawMessage("null")
	_, err = s.Store.Admit(ctx, store.Admission{Request: r})
	return err
}

func (s *server) streamWorker(c echo.Context, pool domain.WorkerPool, number int, v view) error {
	w, err := s.Store.Worker(c.Request().Context(), pool, number)
	if err != nil {
		return err
	}
	return s.stream(c, domain.RequestLog(w.Cluster.LaunchRequest), v, func(ctx context.Context) ([]logs.Part, bool, error) { return s.workerLog(ctx, w) })
}

// workerLog is the log of a worker's launch, and then that of its setup.
func (s *server) workerLog(ctx context.Context, w domain.Worker) (parts []logs.Part, whole bool, err error) {
	parts, whole, err = s.logOfRequest("", w.Cluster.LaunchRequest).look(ctx)
	if !whole || err != nil {
		return parts, false, err
	}
	setup, err := s.Store.JobOfRequest(ctx, w.Cluster.LaunchRequest)
	if setup == nil {
		return parts, true, err
	}
	return append(parts, logs.Part{Log: setup.Log()}), setup.Settled(), err
}
