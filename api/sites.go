package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

const notChecked = "not checked for you yet; run `aloft check`"

// sitesOf lists a user's sites that a workspace allows. For a kind that they have never had checked, it goes by the server's own check.
func (s *server) sitesOf(ctx context.Context, user domain.User, w domain.Workspace) ([]domain.Site, error) {
	own, err := s.Store.Sites(ctx, user.ID)
	if err != nil {
		return nil, err
	}
	common, err := s.Store.ServerSites(ctx)
	sites := own
	for _, site := range common {
		if site.Name == "" && !site.Enabled || site.Kind == task.Local && user.Role != domain.RoleAdmin ||
			slices.ContainsFunc(own, func(x domain.Site) bool { return x.Kind == site.Kind }) {
			continue
		}
		site.NeedsLogin, site.Detail = false, notChecked
		if site.Kind == task.Slurm && user.Role != domain.RoleAdmin { // that the server's account works says nothing of theirs
			site.Enabled, site.Detail = false, site.Detail+", or add your account with `aloft login "+site.Name+"`"
		}
		sites = append(sites, site)
	}
	slices.SortStableFunc(sites, func(x, y domain.Site) int { return cmp.Compare(x.Kind, y.Kind) })
	return slices.DeleteFunc(sites, func(x domain.Site) bool { return !w.Allows(x.Kind, x.Name) }), err
}

func (s *server) check(c echo.Context, body rest.CheckBody) error {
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
	return s.inquireWithin(c, body.Workspace, domain.RequestCheck, domain.Params{Names: kinds})
}

func (s *server) enabledClouds(c echo.Context) error {
	expand, err := boolParam(c, "expand", false)
	if err != nil {
		return err
	}
	w, err := s.workspace(c, c.QueryParam("workspace"))
	if err != nil {
		return err
	}
	sites, err := s.sitesOf(c.Request().Context(), caller(c), w)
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
	w, err := s.workspace(c, c.QueryParam("workspace"))
	if err != nil {
		return err
	}
	sites, err := s.sitesOf(c.Request().Context(), caller(c), w)
	if err != nil {
		return err
	}
	sites = slices.DeleteFunc(sites, func(x domain.Site) bool { return s.Fleet.Removed(caller(c).ID, x) })
	rows := make([]rest.Site, len(sites))
	for i, x := range sites {
		rows[i] = rest.Site{Infra: x.Infra(), Name: x.Name, Enabled: x.Enabled, NeedsLogin: x.NeedsLogin, Detail: x.Detail, Unchecked: strings.HasPrefix(x.Detail, notChecked)}
	}
	return c.JSON(http.StatusOK, rows)
}

func (s *server) capacity(c echo.Context, body rest.CapacityBody) error {
	if _, err := task.ParseInfra(cmp.Or(body.Infra, "*")); err != nil {
		return err
	}
	return s.inquireWithin(c, "", domain.RequestCapacity, domain.Params{Infra: body.Infra, Unattended: body.Unattended})
}

func (s *server) surveySlurm(name domain.RequestName) func(echo.Context, rest.SlurmBody) error {
	return func(c echo.Context, body rest.SlurmBody) error {
		in := task.Infra{Provider: task.Slurm, Region: cmp.Or(body.Site, c.QueryParam("slurm_cluster_name"))}
		return s.inquireWithin(c, "", name, domain.Params{Infra: in.String(), GPU: body.NameFilter, GPUCount: body.QuantityFilter, APIVersion: clientVersion(c)})
	}
}

// clientVersion is the API version of the caller, or 0 if it sent none.
func clientVersion(c echo.Context) int {
	version, _ := strconv.Atoi(c.Request().Header.Get(rest.HeaderAPIVersion))
	return version
}
