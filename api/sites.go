package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

func checkWorkspace(name string) error {
	if name != "" && name != domain.DefaultWorkspace {
		return invalid("there is no workspace %.40q; the only one is %q", name, domain.DefaultWorkspace)
	}
	return nil
}

func (s *server) check(c echo.Context, body rest.CheckBody) error {
	if err := checkWorkspace(body.Workspace); err != nil {
		return err
	}
	var kinds []string
	for _, name := range body.Clouds {
		in, err := task.ParseInfra(name)
		if err != nil {
			return err
		}
		if in.Provider != "" && !slices.Contains(kinds, in.Provider) {
			kinds = append(kinds, in.Provider)
		}
	}
	if _, err := s.Fleet.Providers(kinds...); err != nil {
		return err
	}
	return s.inquire(c, domain.RequestCheck, domain.Params{Names: kinds})
}

func (s *server) enabledClouds(c echo.Context) error {
	expand, err := boolParam(c, "expand", false)
	if err != nil {
		return err
	}
	if err := checkWorkspace(c.QueryParam("workspace")); err != nil {
		return err
	}
	sites, err := s.Store.Sites(c.Request().Context(), caller(c).ID)
	names := []string{}
	for _, site := range sites {
		if site.Enabled && expand {
			names = append(names, site.Infra())
		} else if site.Enabled {
			names = append(names, site.Kind)
		}
	}
	return answer(s, c, "sky.enabled_clouds", slices.Compact(names), err)
}

func (s *server) sites(c echo.Context) error {
	sites, err := s.Store.Sites(c.Request().Context(), caller(c).ID)
	if err != nil {
		return err
	}
	sites = slices.DeleteFunc(sites, func(x domain.Site) bool { return s.Fleet.Removed(caller(c).ID, x) })
	rows := make([]rest.Site, len(sites))
	for i, x := range sites {
		rows[i] = rest.Site{Infra: x.Infra(), Name: x.Name, Enabled: x.Enabled, NeedsLogin: x.NeedsLogin, Detail: x.Detail}
	}
	return c.JSON(http.StatusOK, rows)
}

func (s *server) capacity(c echo.Context, body rest.CapacityBody) error {
	if _, err := task.ParseInfra(cmp.Or(body.Infra, "*")); err != nil {
		return err
	}
	return s.inquire(c, domain.RequestCapacity, domain.Params{Infra: body.Infra})
}

func (s *server) surveySlurm(name domain.RequestName) func(echo.Context, rest.SlurmBody) error {
	return func(c echo.Context, body rest.SlurmBody) error {
		in := task.Infra{Provider: task.Slurm, Region: cmp.Or(body.Site, c.QueryParam("slurm_cluster_name"))}
		return s.inquire(c, name, domain.Params{Infra: in.String(), GPU: body.NameFilter, GPUCount: body.QuantityFilter, APIVersion: clientVersion(c)})
	}
}

// clientVersion is the API version of the caller, or 0 if it sent none.
func clientVersion(c echo.Context) int {
	version, _ := strconv.Atoi(c.Request().Header.Get(rest.HeaderAPIVersion))
	return version
}
