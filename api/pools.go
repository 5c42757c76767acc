package api

import (
	"io"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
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
