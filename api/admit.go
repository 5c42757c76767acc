package api

import (
	"net/http"

	"github.com/google/uuid"
	"github.com/labstack/echo/v4"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// newRequest begins the request that a call makes.
func newRequest(c echo.Context, name domain.RequestName) (domain.Request, error) {
	r := domain.Request{ID: callID(c), Name: name, Owner: caller(c), Workspace: domain.DefaultWorkspace}
	r.Params.Sky = skyParams(c, name)
	if key := c.Request().Header.Get(rest.HeaderIdempotencyKey); key != "" && uuid.Validate(key) != nil {
		return r, invalid("%s must be a UUID", rest.HeaderIdempotencyKey)
	}
	return r, nil
}

// inquire records a request that a worker answers by asking the sites.
func (s *server) inquire(c echo.Context, name domain.RequestName, params domain.Params) error {
	return s.admitInquiry(c, domain.DefaultWorkspace, name, params)
}

// inquireWithin is inquire for a request that chooses or shows places, and so keeps to the call's workspace.
func (s *server) inquireWithin(c echo.Context, named string, name domain.RequestName, params domain.Params) error {
	w, err := s.workspace(c, named)
	if err != nil {
		return err
	}
	return s.admitInquiry(c, w.Name, name, params)
}

func (s *server) admitInquiry(c echo.Context, workspace string, name domain.RequestName, params domain.Params) error {
	r, err := newRequest(c, name)
	if err != nil {
		return err
	}
	params.Sky = r.Params.Sky
	r.Workspace, r.Params = workspace, params
	r, err = s.Store.Admit(c.Request().Context(), store.Admission{Request: r})
	return s.accepted(c, r, err)
}

// order records a request that changes the cluster which it names.
func (s *server) order(c echo.Context, name domain.RequestName, cluster string, params domain.Params) error {
	r, err := newRequest(c, name)
	if err != nil {
		return err
	}
	r.ClusterName, r.Params = cluster, params
	return s.admitOrder(c, store.Admission{Request: r})
}

func (s *server) admitOrder(c echo.Context, a store.Admission) error {
	if err := domain.CheckClusterName(a.Request.ClusterName); err != nil {
		return err
	}
	noteObject(c.Request().Context(), "cluster %s", a.Request.ClusterName)
	r, err := s.Store.AdmitOrder(c.Request().Context(), a, func(cluster domain.Cluster) error {
		ctx := c.Request().Context()
		err := s.authorize(ctx, caller(c), ownedCluster(cluster))
		if name := a.Request.Name; err == nil && (name == domain.RequestLaunch || name == domain.RequestExec || name == domain.RequestStart) {
			err = s.authorizeUse(ctx, caller(c), cluster)
		}
		if err != nil {
			return err
		}
		if cluster.JobID != 0 {
			return invalid("cluster %q serves managed job %d; use another name, or end the job with `aloft jobs cancel %[2]d`", cluster.Name, cluster.JobID)
		}
		if cluster.Pool.ID != "" && a.Request.Name != domain.RequestDown {
			return invalid("cluster %q is a worker of pool %s; send jobs with `aloft jobs launch --pool %[2]s`, or use another name", cluster.Name, cluster.Pool.Name)
		}
		// These would wait behind the launch for as long as that waits for nodes.
		if name := a.Request.Name; cluster.Status == domain.ClusterInit && (name == domain.RequestCancel || name == domain.RequestAutostop) {
			return cluster.NotUp()
		}
		if cluster.EverUp && (a.Request.Name == domain.RequestStop || a.Request.Params.Autostop.Stops()) {
			return s.Fleet.CanStop(*cluster.Placement)
		}
		return nil
	})
	if err != nil {
		return answer(s, c, a.Request.Name, struct{}{}, err)
	}
	return s.accepted(c, r, nil)
}

// accepted replies to the call that made a request, once the store has it.
func (s *server) accepted(c echo.Context, r domain.Request, err error) error {
	if err != nil {
		return err
	}
	c.Response().Header().Set(rest.HeaderRequestID, r.ID)
	if !r.Status.Finished() {
		s.Log.Named("api").Info("a request is accepted", zap.String("request", r.ID), zap.String("name", string(r.Name)), zap.String("user", r.Owner.Name))
	}
	if warning := skyWarning(c); warning != "" && !r.Status.Finished() {
		_ = s.Store.TellOnce(c.Request().Context(), r.ID, warning) // the request stands without it
	}
	if r.Error != nil {
		noteOutcome(c.Request().Context(), r.Error)
	}
	noteOutcome(c.Request().Context(), nil)
	if prefersWait(c) {
		return s.result(c, r.ID)
	}
	return c.JSON(http.StatusOK, nil)
}
