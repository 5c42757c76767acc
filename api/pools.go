package api

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// poolRoutes are synchronous, as SkyPilot's are: none answers with an envelope. Those
// that name the server's own files, or use its logins, are for admins.
func (t table) poolRoutes() {
	const pools, pool = rest.PathPools, rest.PathPools + "/:pool"
	s := t.server
	t.add("GET "+pools+"/hosts", viewers(nothing), s.poolHosts)
	t.add("GET "+pool+"/status", viewers(nothing), s.poolStatus)

	t.add("GET "+pools, admins(), s.poolDefinitions)
	t.add("POST "+pools, admins().as("pool.define"), s.postPools)
	t.add("DELETE "+pool, admins().as("pool.delete"), s.deletePool)
	t.add("GET "+pools+"/keys", admins(), s.listKeys)
	t.add("POST "+pools+"/keys", admins().as("pool.key-upload"), s.uploadKey)
	t.add("DELETE "+pools+"/keys/:key", admins().as("pool.key-delete"), s.deleteKey)
	t.add("POST "+pool+"/drain", admins().as("pool.drain"), bind(s.drainHosts))
	for _, prefix := range []string{pools, pool} {
		t.add("POST "+prefix+"/deploy", admins().as("pool.deploy"), bind(s.changePools(domain.RequestPoolUp, "deployment", s.planDeploy)))
		t.add("POST "+prefix+"/down", admins().as("pool.down"), bind(s.changePools(domain.RequestPoolDown, "teardown", s.planTeardown)))
	}
}

func succeed(c echo.Context, reply rest.PoolReply, err error) error {
	if err != nil {
		return err
	}
	reply.Status = rest.Success
	return c.JSON(http.StatusOK, reply)
}

func (s *server) poolDefinitions(c echo.Context) error {
	defs, _, err := s.Pools.Definitions(c.Request().Context())
	if err != nil {
		return err
	}
	shown := map[string]poolfile.Pool{}
	for _, d := range defs {
		shown[d.Name] = d.WithoutPasswords()
	}
	return c.JSON(http.StatusOK, shown)
}

func (s *server) postPools(c echo.Context) error {
	data, err := io.ReadAll(io.LimitReader(c.Request().Body, poolfile.MaxBytes+1))
	if err != nil {
		return invalid("the body was cut short; send it again")
	}
	f, err := poolfile.ParseJSON(data)
	if err != nil {
		return err
	}
	for _, pool := range f.Pools {
		noteObject(c.Request().Context(), "pool %s", pool.Name)
	}
	return succeed(c, rest.PoolReply{Warnings: f.Warnings}, s.Pools.Post(c.Request().Context(), caller(c).ID, f.Pools))
}

func (s *server) deletePool(c echo.Context) error {
	if name := c.Param("pool"); poolfile.CheckName(name) != nil {
		return s.Pools.Unknown(name)
	}
	noteObject(c.Request().Context(), "pool %s", c.Param("pool"))
	return succeed(c, rest.PoolReply{}, s.Pools.Delete(c.Request().Context(), c.Param("pool")))
}

func (s *server) listKeys(c echo.Context) error {
	names, err := s.Store.SSHKeyNames(c.Request().Context())
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, append([]string{}, names...))
}

func (s *server) uploadKey(c echo.Context) error {
	const (
		maxForm = 2 * poolfile.MaxKeyBytes // all in memory, so that no key is left in a temporary file
		usage   = "send a multipart form with key_name and the file key_file, as with `curl -F key_name=NAME -F key_file=@FILE`"
	)
	r := c.Request()
	r.Body = http.MaxBytesReader(c.Response().Writer, r.Body, maxForm)
	if _, ok := errors.AsType[*http.MaxBytesError](r.ParseMultipartForm(maxForm)); ok {
		return domain.Errorf(domain.ErrTooLarge, "key_file is over %d KiB, so it is not an SSH key; send the private key's file", poolfile.MaxKeyBytes>>10)
	}
	file, _, err := r.FormFile("key_file")
	name := r.PostFormValue("key_name")
	if err != nil || name == "" {
		return invalid("key_name or key_file is missing; %s", usage)
	}
	defer file.Close()
	key, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	path, err := s.Pools.PutKey(r.Context(), caller(c).ID, name, key)
	if err == nil { // a name that is refused may be a key, sent in the wrong field
		noteObject(r.Context(), "key %s", name)
	}
	return succeed(c, rest.PoolReply{KeyPath: path}, err)
}

func (s *server) deleteKey(c echo.Context) error {
	name, _ := url.PathUnescape(c.Param("key")) // a bad escape leaves no name, which is refused
	noteObject(c.Request().Context(), "key %s", name)
	return succeed(c, rest.PoolReply{}, s.Pools.DeleteKey(c.Request().Context(), name))
}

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
