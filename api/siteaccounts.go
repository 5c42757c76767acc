package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// siteAccountRoutes act on the caller's own account, and have no way to name another's.
func (t table) siteAccountRoutes() {
	t.add("GET "+rest.PathLogins, viewers(nothing), t.listLogins)
	t.add("PUT "+rest.PathLogins+"/:site", users(nothing).as("site.account-set"), bind(t.setSiteAccount))
	t.add("DELETE "+rest.PathLogins+"/:site", users(nothing).as("site.account-remove"), t.removeSiteAccount)
	t.add("POST "+rest.PathLogins+"/:site/logout", users(nothing).as("site.logout"), t.logOutOfSite)
}

func (s *server) doors() ([]infra.Door, error) {
	personal, err := s.Fleet.Personal()
	if err != nil {
		return nil, err
	}
	return personal.Doors()
}

func ownLogin(a domain.SiteAccount) rest.Login {
	return rest.Login{
		Infra: domain.Site{Kind: task.Slurm, Name: a.Site}.Infra(), Site: a.Site, Way: rest.WayOwn,
		User: a.User, JumpUser: a.JumpUser, PublicKey: a.PublicKey,
	}
}

func (s *server) listLogins(c echo.Context) error {
	accounts, err := s.Store.SiteAccounts(c.Request().Context(), caller(c).ID)
	if err != nil {
		return err
	}
	doors, _ := s.doors() // a check says why there are none
	if named := c.QueryParam("workspace"); named != "" {
		w, err := s.workspace(c, named)
		if err != nil {
			return err
		}
		doors = slices.DeleteFunc(doors, func(d infra.Door) bool { return !w.Allows(d.Kind, d.Site) })
	}
	rows := make([]rest.Login, len(doors))
	for i, door := range doors {
		rows[i] = rest.Login{Infra: domain.Site{Kind: door.Kind, Name: door.Site}.Infra(), Site: door.Site, Way: rest.WayNone}
		if own := slices.IndexFunc(accounts, func(a domain.SiteAccount) bool { return a.Site == door.Site }); own >= 0 {
			rows[i] = ownLogin(accounts[own])
		} else if door.Shared || caller(c).Role == domain.RoleAdmin {
			rows[i].Way = rest.WayShared
		}
	}
	return c.JSON(http.StatusOK, rows)
}

// siteOf returns the site that a call's path names, and notes it for the audit log.
func siteOf(c echo.Context) string {
	site := c.Param("site")
	if plain, err := url.PathUnescape(site); err == nil && c.Request().URL.RawPath != "" {
		site = plain
	}
	noteObject(c.Request().Context(), "site %s", site)
	return site
}

func (s *server) checkDoor(site string) error {
	doors, err := s.doors()
	if err == nil && !slices.ContainsFunc(doors, func(d infra.Door) bool { return d.Site == site }) {
		return domain.Errorf(domain.ErrNotFound, "there is no Slurm site %.80q, and only those have personal logins; `aloft login` lists the sites", site)
	}
	return err
}

func (s *server) setSiteAccount(c echo.Context, body rest.SiteAccountBody) error {
	ctx, owner, site := c.Request().Context(), caller(c).ID, siteOf(c)
	if err := s.checkDoor(site); err != nil {
		return err
	}
	accounts, err := s.Store.SiteAccounts(ctx, owner)
	if err != nil {
		return err
	}
	before := domain.SiteAccount{Owner: owner, Site: site}
	if i := slices.IndexFunc(accounts, func(a domain.SiteAccount) bool { return a.Site == site }); i >= 0 {
		before = accounts[i]
	}
	a := before
	if a.User = cmp.Or(body.User, a.User); a.User == "" {
		return invalid("you have no account on %s yet; name it, as in `aloft login %[1]s --user NAME`", site)
	}
	if body.JumpUser != nil {
		a.JumpUser = *body.JumpUser
	}
	if err := cmp.Or(domain.CheckUnixName(a.User), domain.CheckUnixName(cmp.Or(a.JumpUser, a.User))); err != nil {
		return err
	}
	if a.PublicKey, a.PrivateKey, err = link.NewKey(); err != nil {
		return err
	}
	if a, err = s.Store.SetSiteAccount(ctx, a, body.RotateKey); err != nil {
		return err
	}
	if a.PublicKey != before.PublicKey {
		noteDetail(ctx, "account %s, with a new key", a.User)
	} else {
		noteDetail(ctx, "account %s", a.User)
	}
	return c.JSON(http.StatusOK, ownLogin(a))
}

func (s *server) removeSiteAccount(c echo.Context) error {
	ctx, site := c.Request().Context(), siteOf(c)
	if err := s.Store.DeleteSiteAccount(ctx, caller(c).ID, site); err != nil {
		return err
	}
	return s.dropLink(c, site)
}

func (s *server) logOutOfSite(c echo.Context) error {
	site := siteOf(c)
	if err := s.checkDoor(site); err != nil {
		return err
	}
	return s.dropLink(c, site)
}

func (s *server) dropLink(c echo.Context, site string) error {
	if err := s.Links.Logout(c.Request().Context(), caller(c).ID, site); err != nil {
		return echo.NewHTTPError(http.StatusServiceUnavailable, err.Error())
	}
	return c.JSON(http.StatusOK, nil)
}
