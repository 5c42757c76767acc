package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

func (s *server) poolHosts(c echo.Context) error {
	listing, err := s.listPools(c, c.QueryParam("pool"))
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, listing)
}

func (s *server) poolStatus(c echo.Context) error {
	name := c.Param("pool")
	pool, err := s.onePool(c, name)
	if kind := domain.KindOf(err); kind == domain.ErrNotFound || kind == domain.ErrInvalid { // SkyPilot's has no 404
		pool.PoolStatus = rest.PoolStatus{Name: name, Context: rest.Region(task.SSH, name), Status: rest.PoolNotReady, Reason: err.Error()}
	} else if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, pool.PoolStatus)
}

func (s *server) onePool(c echo.Context, name string) (rest.Pool, error) {
	if name == "" {
		return rest.Pool{}, s.Pools.Unknown(name)
	}
	listing, err := s.listPools(c, name)
	if err != nil {
		return rest.Pool{}, err
	}
	return listing.Pools[0], nil
}

// listPools describes the pool with the given name, or for "" all. A fault in the definitions hides nothing that is deployed.
func (s *server) listPools(c echo.Context, only string) (rest.PoolListing, error) {
	ctx, user := c.Request().Context(), caller(c)
	listing := rest.PoolListing{Pools: []rest.Pool{}, Warnings: []string{}}
	var w domain.Workspace // admins look after all pools, whichever workspace they work in
	if user.Role != domain.RoleAdmin {
		var err error
		if w, err = s.workspace(c, ""); err != nil {
			return listing, err
		} else if only != "" && !w.Allows(task.SSH, only) {
			return listing, domain.Errorf(domain.ErrNotFound, "%v", w.CheckPlace(task.SSH, only))
		}
	}
	defs, warnings, fault := s.Pools.Definitions(ctx)
	if domain.KindOf(fault) != "" {
		warnings = strings.Split(fault.Error(), "\n")
	} else if fault != nil {
		return listing, fault
	}
	pools, err := s.deployedPools(ctx, user, only)
	if err != nil {
		return listing, err
	}
	for i, defined := range s.Pools.Resolve(defs) {
		pool := pools[defined.Name]
		if pool.Source = "file"; defs[i].File == "" {
			pool.Source = "api"
		}
		for _, l := range defined.Hosts {
			if !slices.ContainsFunc(pool.Hosts, func(h rest.PoolHost) bool { return h.Name == l.Name() }) {
				row := rest.NewPoolHost(domain.Host{Name: l.Name()}, nil, nil)
				row.State = rest.HostNotDeployed
				pool.Hosts = append(pool.Hosts, row)
			}
		}
		pools[defined.Name] = pool
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if pool := pools[name]; only == "" && w.Allows(task.SSH, name) || name == only {
			pool.PoolStatus = sumUp(name, pool)
			listing.Pools = append(listing.Pools, pool)
		}
	}
	admin := user.Role == domain.RoleAdmin
	switch {
	case only != "" && len(listing.Pools) == 0 && fault != nil && admin:
		return listing, fault
	case only != "" && len(listing.Pools) == 0:
		return listing, s.Pools.Unknown(only)
	case admin:
		listing.Warnings = append(listing.Warnings, warnings...)
	}
	return listing, nil
}

// deployedPools names only the clusters that the user may see.
func (s *server) deployedPools(ctx context.Context, user domain.User, only string) (map[string]rest.Pool, error) {
	hosts, err := s.Store.Hosts(ctx, "") // a machine may be in other pools too
	if err != nil {
		return nil, err
	}
	shut, err := s.Store.HiddenFrom(ctx, user)
	if err != nil {
		return nil, err
	}
	visible := map[string]bool{}
	if len(shut) > 0 {
		clusters, err := s.Store.Clusters(ctx, store.ClusterFilter{Hidden: shut, OfJobsToo: true})
		if err != nil {
			return nil, err
		}
		for _, c := range clusters {
			visible[c.ID] = true
		}
	}
	pools := map[string]rest.Pool{}
	for _, h := range hosts {
		if only == "" || h.Pool == only {
			row := rest.NewPoolHost(h, hosts, func(id string) bool { return len(shut) == 0 || visible[id] })
			pools[h.Pool] = rest.Pool{Deployed: true, Hosts: append(pools[h.Pool].Hosts, row)}
		}
	}
	return pools, nil
}

func sumUp(name string, pool rest.Pool) rest.PoolStatus {
	status := rest.PoolStatus{Name: name, Context: rest.Region(task.SSH, name), Status: rest.PoolNotReady}
	if !pool.Deployed {
		status.Reason = "not deployed; run `aloft ssh up --infra " + name + "`"
		return status
	}
	counts := map[domain.HostState]int{}
	for _, h := range pool.Hosts {
		counts[h.State]++
	}
	if counts[domain.HostReady] > 0 {
		status.Status = rest.PoolReady
	}
	status.Reason = fmt.Sprintf("%d of %d hosts ready", counts[domain.HostReady], len(pool.Hosts))
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		if state != domain.HostReady {
			status.Reason += fmt.Sprintf(", %d %s", counts[state], state)
		}
	}
	return status
}
