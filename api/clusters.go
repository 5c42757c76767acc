package api

import (
	"cmp"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// maxIdleMinutes is ten years.
const maxIdleMinutes = 10 * 365 * 24 * 60

// autostopOf turns a call's flags into a setting; nil if they say nothing.
func autostopOf(idleMinutes *int, down bool, waitFor domain.WaitFor) (*domain.Autostop, error) {
	switch {
	case !waitFor.Valid():
		return nil, invalid("wait_for is %.40q; write jobs_and_ssh, jobs or none", waitFor)
	case idleMinutes == nil && !down && waitFor != "":
		return nil, invalid("wait_for says what autostop waits for; give the idle minutes too (-i), or --down")
	case idleMinutes == nil && !down:
		return nil, nil
	case idleMinutes == nil:
		return &domain.Autostop{Enabled: true, Down: true, WaitFor: waitFor}, nil
	case *idleMinutes < 0:
		return &domain.Autostop{}, nil
	case *idleMinutes > maxIdleMinutes:
		return nil, invalid("%d idle minutes is over ten years; give fewer, or -1 for never", *idleMinutes)
	}
	return &domain.Autostop{Enabled: true, IdleMinutes: *idleMinutes, Down: down, WaitFor: waitFor}, nil
}

func (s *server) start(c echo.Context, body rest.StartBody) error {
	autostop, err := autostopOf(body.IdleMinutes, body.Down, body.WaitFor)
	if err != nil {
		return err
	}
	if body.Down && body.IdleMinutes == nil {
		return invalid("with --down alone the cluster would be deleted as soon as it is up; give the idle minutes too (-i)")
	}
	return s.order(c, domain.RequestStart, body.ClusterName, domain.Params{Autostop: autostop, RetryUntilUp: body.RetryUntilUp})
}

func (s *server) autostop(c echo.Context, body rest.AutostopBody) error {
	if body.IdleMinutes == nil {
		return invalid("idle_minutes is missing; give the minutes, or -1 for never")
	}
	autostop, err := autostopOf(body.IdleMinutes, body.Down, body.WaitFor)
	if err != nil {
		return err
	}
	return s.order(c, domain.RequestAutostop, body.ClusterName, domain.Params{Autostop: autostop})
}

func (s *server) release(name domain.RequestName) func(echo.Context, rest.ClusterBody) error {
	return func(c echo.Context, body rest.ClusterBody) error {
		return s.order(c, name, body.ClusterName, domain.Params{Purge: body.Purge && name == domain.RequestDown})
	}
}

func (s *server) status(c echo.Context, body rest.StatusBody) error {
	if err := checkListed("cluster_names", body.ClusterNames); err != nil {
		return err
	}
	user := caller(c)
	shut, err := s.Store.HiddenFrom(c.Request().Context(), user)
	if err != nil {
		return err
	}
	filter, discreet := store.ClusterFilter{Owner: listedOwner(user, body.AllUsers), Names: body.ClusterNames, Hidden: shut}, user.Role != domain.RoleAdmin
	switch body.Refresh {
	case rest.RefreshForce:
		return s.inquire(c, domain.RequestRefresh, domain.Params{Names: filter.Names, AllUsers: body.AllUsers, Hidden: shut, Discreet: discreet})
	case "", rest.RefreshNone, rest.RefreshAuto:
		clusters, err := s.Store.Clusters(c.Request().Context(), filter)
		rows := rest.Clusters(clusters, s.Fleet.Title)
		if discreet {
			rows = rest.Discreet(rows, user.ID)
		}
		return answer(s, c, domain.RequestRefresh, rows, err)
	default:
		return invalid("refresh is %.40q; write NONE, AUTO or FORCE", body.Refresh)
	}
}

func (s *server) events(c echo.Context, body rest.EventsBody) error {
	const name = "sky.cluster_events"
	var types []domain.EventType
	for word := range strings.SplitSeq(body.EventType, ",") {
		kind := domain.EventType(strings.ToUpper(strings.TrimSpace(word)))
		if kind != domain.EventStatusChange && kind != domain.EventDebug || len(types) == 2 {
			return invalid("event_type is %.40q; write STATUS_CHANGE, DEBUG, or both with a comma between", body.EventType)
		}
		types = append(types, kind)
	}
	if body.Limit < 0 {
		return invalid("limit is negative; give how many events you want")
	}
	ctx := c.Request().Context()
	cluster, err := s.cluster(ctx, caller(c), rest.ClusterRef{ClusterName: body.ClusterName, ClusterHash: body.ClusterHash})
	var events []domain.ClusterEvent
	if err == nil {
		events, err = s.Store.Events(ctx, cluster.ID, types, cmp.Or(body.Limit, defaultLimit))
	}
	rows, reasons := make([]rest.Event, len(events)), make([]string, len(events))
	for i, e := range events {
		rows[i] = rest.Event{Reason: e.Reason, TransitionedAt: rest.Seconds(e.Time), Type: string(e.Type), Status: e.Status}
		reasons[i] = e.Reason
	}
	if body.IncludeTimestamps {
		return answer(s, c, name, rows, err)
	}
	return answer(s, c, name, reasons, err)
}
