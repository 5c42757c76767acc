package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/dashboard"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/version"
)

var (
	errNoSession = &auth.Refusal{Reason: "this browser is not signed in, or no longer; reload the page, or run `aloft dashboard`"}
	errOldLink   = &auth.Refusal{Reason: "that link has been used, or is over a minute old; run `aloft dashboard` again"}
)

func (t table) dashboardRoutes() {
	s := t.server
	t.add("GET /", public, func(c echo.Context) error { return c.Redirect(http.StatusFound, rest.PathDashboard) })
	t.add("GET "+rest.PathDashboard, public, echo.WrapHandler(http.HandlerFunc(dashboard.ServePage)))
	t.add("GET "+rest.PathDashboard+"/*", public, echo.WrapHandler(http.HandlerFunc(dashboard.ServePage)))
	t.add("GET "+dashboard.AssetsPath+"*", public, middleware.Gzip()(echo.WrapHandler(http.HandlerFunc(dashboard.ServeAsset))))

	t.add("POST "+rest.PathDashboardLink, viewers(nothing), s.dashboardLink)
	t.add("GET "+rest.PathSession, public, s.describeSession)
	t.add("POST "+rest.PathSession, public, bind(s.beginSession))
	t.add("DELETE "+rest.PathSession, public, s.endSession)
}

// dashboardLink has its code in the fragment, which a browser sends to no server and so to no proxy's log.
func (s *server) dashboardLink(c echo.Context) error {
	code, err := s.Auth.IssuePass(c.Request().Context(), auth.SignInLink, credential(c), linkLife)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.SignIn{Path: rest.PathDashboard + "#code=" + code})
}

// identify takes a dashboard's session from a call that has no other credential.
func (s *server) identify(r *http.Request) (auth.Credential, error) {
	cred, err := s.Auth.Identify(r)
	if !errors.Is(err, auth.ErrAnonymous) || sessionKey(r) == "" {
		return cred, err
	}
	if cred, err = s.Auth.RedeemPass(r.Context(), auth.DashboardSession, sessionCode(r)); errors.Is(err, auth.ErrNoPass) {
		err = errNoSession
	}
	return cred, err
}

// sessionKey is what only the dashboard's own page can send. A cookie alone would not do: a
// browser also sends it to the host's other ports, where a job or another user may listen.
func sessionKey(r *http.Request) string {
	return cmp.Or(r.Header.Get(rest.HeaderSessionKey), r.URL.Query().Get(rest.ParamSessionKey))
}

func sessionCode(r *http.Request) string {
	cookie, err := r.Cookie(dashboardCookie(r))
	if err != nil {
		return ""
	}
	return cookie.Value + sessionKey(r)
}

// dashboardCookie is named for the port, so that two servers on one host do not sign each other out.
func dashboardCookie(r *http.Request) string {
	return "aloft_dashboard" + (&url.URL{Host: r.Host}).Port()
}

func setDashboardCookie(c echo.Context, value string, seconds int) {
	c.SetCookie(&http.Cookie{
		Name: dashboardCookie(c.Request()), Value: value, Path: "/", MaxAge: seconds,
		HttpOnly: true, Secure: c.Scheme() == "https", SameSite: http.SameSiteStrictMode,
	})
}

func (s *server) describeSession(c echo.Context) error {
	session := rest.Session{Passwords: s.takesPasswords(c), Version: version.Version}
	cred, err := s.identify(c.Request())
	if _, refused := errors.AsType[*auth.Refusal](err); refused {
		_ = s.turnAway(c, err) // for the audit log; the page then asks for a credential
	} else if err != nil {
		return err
	} else {
		_, err := s.Auth.Identify(c.Request())
		session.User, session.Session = new(callerRow(cred)), err != nil
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.JSON(http.StatusOK, session)
}

func (s *server) beginSession(c echo.Context, body rest.SessionBody) error {
	cred, err := s.prove(c.Request(), body)
	if err != nil {
		return s.turnAway(c, err)
	}
	code, err := s.Auth.IssuePass(c.Request().Context(), auth.DashboardSession, cred, sessionLife)
	if err != nil {
		return err
	}
	s.audit(c, domain.AuditEntry{User: cred.User, Credential: cred.String(), Action: "dashboard.sign-in", Outcome: domain.AuditAccepted})
	setDashboardCookie(c, code[:len(code)/2], int(sessionLife.Seconds()))
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.JSON(http.StatusOK, rest.SessionKey{Key: code[len(code)/2:]})
}

// prove checks what a browser signs in with.
func (s *server) prove(r *http.Request, body rest.SessionBody) (auth.Credential, error) {
	switch {
	case body.Code != "":
		cred, err := s.Auth.RedeemPass(r.Context(), auth.SignInLink, body.Code)
		if errors.Is(err, auth.ErrNoPass) {
			err = errOldLink
		}
		return cred, err
	case body.Token != "":
		return s.Auth.ByToken(r.Context(), body.Token)
	case body.Username == "":
		return auth.Credential{}, errNoSession
	case !s.Auth.Settings.TakesPasswords():
		return auth.Credential{}, auth.ErrNoPasswords
	}
	return s.Auth.ByPassword(r, strings.TrimSpace(body.Username), body.Password)
}

func (s *server) endSession(c echo.Context) error {
	if err := s.Auth.EndPass(c.Request().Context(), auth.DashboardSession, sessionCode(c.Request())); err != nil {
		return err
	}
	setDashboardCookie(c, "", -1)
	return c.JSON(http.StatusOK, nil)
}
