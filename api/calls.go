package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/google/uuid"
	"github.com/labstack/echo/v4"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// maxBody leaves room for the largest task file with every byte escaped.
	maxBody = 8 << 20
	// maxListed is the most names or ids that one call may list.
	maxListed = 10_000
)

// decode reads a call's JSON body, whatever its content type says. No body is an empty one.
func decode[B any](c echo.Context) (body B, err error) {
	var raw bytes.Buffer
	err = json.NewDecoder(io.TeeReader(http.MaxBytesReader(c.Response().Writer, c.Request().Body, maxBody), &raw)).Decode(&body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, domain.Errorf(domain.ErrTooLarge, "the body is over %d MiB; send large files with /upload, not in the task", maxBody>>20)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, invalid("the body's field %q cannot be a JSON %s; docs/rest.md has each route's fields", wrong.Field, wrong.Value)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return body, invalid("the body is not the JSON that this route takes: %v", err)
	}
	if err := noteSkyBody(c, raw.Bytes()); err != nil {
		return body, err
	}
	return body, noteBodyWorkspace(c, &raw)
}

// bind makes a handler of one that takes a JSON body.
func bind[B any](handle func(echo.Context, B) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		body, err := decode[B](c)
		if err != nil {
			return err
		}
		return handle(c, body)
	}
}

// read makes a handler of a function that has its answer at once.
func read[B, R any](s *server, name domain.RequestName, look func(context.Context, domain.User, B) (R, error)) echo.HandlerFunc {
	return bind(func(c echo.Context, body B) error {
		result, err := look(c.Request().Context(), caller(c), body)
		return answer(s, c, name, result, err)
	})
}

func prefersWait(c echo.Context) bool {
	for _, header := range c.Request().Header.Values(rest.HeaderPrefer) {
		for preference := range strings.SplitSeq(header, ",") {
			if name, _, _ := strings.Cut(preference, "="); strings.EqualFold(strings.TrimSpace(name), rest.PreferWait) {
				return true
			}
		}
	}
	return false
}

// answer replies with an outcome that is known already: plainly to a client that
// prefers to wait, and to any other as a finished request. A malformed call is never a request.
func answer[R any](s *server, c echo.Context, name domain.RequestName, result R, failure error) error {
	kind := domain.KindOf(failure)
	if failure != nil && (prefersWait(c) || kind == "" || kind == domain.ErrInvalid || kind == domain.ErrForbidden) {
		return failure
	}
	if prefersWait(c) {
		return c.JSON(http.StatusOK, result)
	}
	r, err := newRequest(c, name)
	if err != nil {
		return err
	}
	if failure != nil {
		r.Error = &domain.Error{Kind: kind, Message: failure.Error()}
	} else if r.Result, err = json.Marshal(result); err != nil {
		return err
	}
	r, err = s.Store.Admit(c.Request().Context(), store.Admission{Request: r, Log: skyWarning(c) + skyRemark(c, r)})
	return s.accepted(c, r, err)
}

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

func checkListed[T any](field string, values []T) error {
	if len(values) > maxListed {
		return invalid("%s lists %d entries; send at most %d in one call", field, len(values), maxListed)
	}
	return nil
}
