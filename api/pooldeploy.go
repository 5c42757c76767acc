package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (s *server) drainHosts(c echo.Context, body rest.DrainBody) error {
	if len(body.Hosts) == 0 {
		return invalid("hosts is empty; list those to drain, as `aloft ssh status` names them")
	}
	name := c.Param("pool")
	noteObject(c.Request().Context(), "pool %s", name)
	noteDetail(c.Request().Context(), "hosts %s, undo %v", domain.Some(body.Hosts, " "), body.Undo)
	if err := s.checkDeployed(c, name, body.Hosts); err != nil {
		return err
	}
	return succeed(c, rest.PoolReply{}, s.Store.DrainHosts(c.Request().Context(), name, body.Hosts, !body.Undo))
}

// checkDeployed makes sure that a pool exists, and that it has deployed each of the hosts.
func (s *server) checkDeployed(c echo.Context, name string, hosts []string) error {
	if err := checkListed("hosts", hosts); err != nil {
		return err
	}
	pool, err := s.onePool(c, name)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		if !slices.ContainsFunc(pool.Hosts, func(h rest.PoolHost) bool { return h.Name == host && h.State != rest.HostNotDeployed }) {
			return domain.Errorf(domain.ErrNotFound, "pool %s has no deployed host %.80q; `aloft ssh status %[1]s` lists its hosts", name, host)
		}
	}
	return nil
}

func (s *server) planDeploy(c echo.Context, body rest.PoolBody) (domain.Params, error) {
	if len(body.Hosts) > 0 || body.Force {
		return domain.Params{}, invalid("hosts and force are for a teardown; a deploy takes the hosts of the pool's definition")
	}
	if body.Infra != "" {
		body.Pools = append(body.Pools, body.Infra)
	}
	names, err := s.Pools.PrepareDeploy(c.Request().Context(), body.Pools)
	return domain.Params{Names: names}, err
}

func (s *server) planTeardown(c echo.Context, body rest.PoolBody) (domain.Params, error) {
	params := domain.Params{Hosts: slices.Compact(slices.Sorted(slices.Values(body.Hosts))), Force: body.Force}
	if len(body.Pools) > 0 {
		return params, invalid("pools is for a deploy; name one pool in infra, or none for all")
	}
	if body.Infra != "" {
		params.Names = []string{body.Infra}
		return params, s.checkDeployed(c, body.Infra, body.Hosts)
	} else if len(body.Hosts) > 0 {
		return params, invalid("hosts belong to one pool; name it in infra")
	}
	hosts, err := s.Store.Hosts(c.Request().Context(), "")
	for _, h := range hosts {
		params.Names = append(params.Names, h.Pool)
	}
	slices.Sort(params.Names)
	params.Names = slices.Compact(params.Names)
	return params, err
}

// changePools makes the handler that starts a deploy or a teardown, once plan has checked it.
func (s *server) changePools(name domain.RequestName, what string, plan func(echo.Context, rest.PoolBody) (domain.Params, error)) func(echo.Context, rest.PoolBody) error {
	return func(c echo.Context, body rest.PoolBody) error {
		ctx := c.Request().Context()
		r, err := newRequest(c, name)
		if err != nil {
			return err
		}
		if body.Infra == "ssh/" { // as an unset variable makes it
			return invalid("infra names no pool; write ssh/POOL, or leave it out for every pool")
		}
		body.Infra = cmp.Or(c.Param("pool"), strings.TrimPrefix(body.Infra, "ssh/"))
		// A call that is repeated is not checked again: what it did the first time may make it fail.
		if _, err = s.Store.Request(ctx, r.ID); domain.KindOf(err) == domain.ErrNotFound {
			r.Params, err = plan(c, body)
		}
		if err != nil {
			return err
		}
		for _, pool := range r.Params.Names {
			noteObject(ctx, "pool %s", pool)
		}
		if name == domain.RequestPoolDown {
			noteDetail(ctx, "hosts %s, force %v", cmp.Or(domain.Some(body.Hosts, " "), "all"), body.Force)
		}
		if r, err = s.Store.Admit(ctx, store.Admission{Request: r}); err != nil || prefersWait(c) {
			return s.accepted(c, r, err)
		}
		c.Response().Header().Set(rest.HeaderRequestID, r.ID)
		pools := cmp.Or(strings.Join(r.Params.Names, ", "), "none is deployed")
		return succeed(c, rest.PoolReply{RequestID: r.ID, Message: "SSH node pool " + what + " started: " + pools}, nil)
	}
}
