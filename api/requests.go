package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	defaultLimit = 1000
	// maxPrefixes is the most request ids in one call; each is a clause of a query.
	maxPrefixes = 500
)

// requests lists those that a filter selects, among those that the user may see.
func (s *server) requests(ctx context.Context, user domain.User, filter store.RequestFilter) (found []domain.Request, err error) {
	filter.Owner = cmp.Or(visibleOwner(user, true), filter.Owner)
	if filter.Hidden, err = s.Store.HiddenFrom(ctx, user); err != nil {
		return nil, err
	}
	return s.Store.Requests(ctx, filter)
}

// request returns the request whose id begins with prefix, among those that the user may see.
func (s *server) request(ctx context.Context, user domain.User, prefix string) (domain.Request, error) {
	if prefix == "" {
		return domain.Request{}, invalid("request_id is missing; `aloft api status -a` lists the requests")
	}
	found, err := s.requests(ctx, user, store.RequestFilter{Prefixes: []string{prefix}, Limit: 2})
	switch {
	case err != nil:
		return domain.Request{}, err
	case len(found) == 0:
		return domain.Request{}, domain.Errorf(domain.ErrNotFound,
			"no request's id begins with %.40q; `aloft api status -a` lists those that are kept, as api_server.requests_retention_hours says", prefix)
	case len(found) > 1:
		return domain.Request{}, invalid("several requests' ids begin with %q; give more of the id", prefix)
	}
	return found[0], nil
}

func (s *server) getRequest(c echo.Context) error {
	r, err := s.request(c.Request().Context(), caller(c), c.QueryParam("request_id"))
	if err != nil {
		return err
	}
	return s.result(c, r.ID)
}

// result waits for a request to finish, and replies with what came of it.
func (s *server) result(c echo.Context, id string) error {
	ctx := c.Request().Context()
	var r domain.Request
	if err := s.Store.Await(ctx, store.LogTopic(domain.RequestLog(id)), func() (done bool, err error) {
		r, err = s.Store.Request(ctx, id)
		return r.Status.Finished(), err
	}); err != nil {
		return err
	}
	switch {
	case fromSky(c):
		return s.sendSkyEnvelope(c, r)
	case !prefersWait(c):
		return sendEnvelope(c, r)
	case r.Error != nil:
		return r.Error
	default:
		return c.JSONBlob(http.StatusOK, resultOf(r))
	}
}

func (s *server) listRequests(c echo.Context) error {
	all, err := boolParam(c, "all_status", false)
	if err != nil {
		return err
	}
	limit, err := countParam(c, "limit", defaultLimit)
	if err != nil {
		return err
	}
	prefixes := c.QueryParams()["request_ids"]
	if len(prefixes) > maxPrefixes {
		return invalid("request_ids is given %d times; send at most %d", len(prefixes), maxPrefixes)
	}
	found, err := s.requests(c.Request().Context(), caller(c), store.RequestFilter{
		Prefixes: prefixes, Unfinished: !all && len(prefixes) == 0, Limit: int(limit), Cluster: c.QueryParam("cluster_name"),
	})
	if err != nil {
		return err
	}
	rows := make([]envelope, len(found))
	for i, r := range found {
		rows[i] = listedEnvelope(r)
	}
	return c.JSON(http.StatusOK, rows)
}

func (s *server) cancelCall(c echo.Context, body rest.CancelRequestsBody) error {
	// SkyPilot's client means everyone by no user_id, and its own user by one that it has made up.
	everyone := fromSky(c) && body.UserID == ""
	if fromSky(c) && body.UserID == skyBodyOf(c).Env.UserID {
		body.UserID = ""
	}
	told, err := s.cancelRequests(c.Request().Context(), caller(c), body, everyone)
	return answer(s, c, "sky.api_cancel", told, err)
}

func (s *server) cancelRequests(ctx context.Context, user domain.User, body rest.CancelRequestsBody, everyone bool) ([]string, error) {
	if err := checkListed("request_ids", body.RequestIDs); err != nil {
		return nil, err
	}
	var doomed []domain.Request
	if len(body.RequestIDs) == 0 {
		filter := store.RequestFilter{Owner: visibleOwner(user, everyone), Unfinished: true, Limit: maxListed}
		if body.UserID != "" && user.Role == domain.RoleAdmin {
			filter.Owner = body.UserID
		}
		var err error
		if doomed, err = s.Store.Requests(ctx, filter); err != nil {
			return nil, err
		}
	}
	for _, prefix := range body.RequestIDs {
		r, err := s.request(ctx, user, prefix)
		if err != nil {
			return nil, err
		}
		doomed = append(doomed, r)
	}
	told := []string{}
	for _, r := range doomed {
		if !r.Status.Finished() {
			if err := s.Store.Interrupt(ctx, r.ID); err != nil {
				return nil, err
			}
			noteObject(ctx, "request %s", r.ID)
			told = append(told, r.ID)
		}
	}
	return told, nil
}

func boolParam(c echo.Context, name string, otherwise bool) (bool, error) {
	text := c.QueryParam(name)
	if text == "" {
		return otherwise, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, invalid("%s is %.40q; write true or false", name, text)
	}
	return value, nil
}

func countParam(c echo.Context, name string, otherwise int64) (int64, error) {
	text := c.QueryParam(name)
	if text == "" {
		return otherwise, nil
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 0 {
		return 0, invalid("%s is %.40q; write a whole number that is not negative", name, text)
	}
	return value, nil
}
