package api

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	signInPath    = "/sign-in"
	sessionCookie = "aloft_session"
	linkLife      = time.Minute
	sessionLife   = 12 * time.Hour
)

var errNotSignedIn = echo.NewHTTPError(http.StatusUnauthorized, "this browser is not signed in, or its link was used or is too old; run `aloft api ui`")

func (s *server) uiLink(c echo.Context) error {
	code, err := s.Auth.IssuePass(c.Request().Context(), auth.SignInLink, credential(c), linkLife)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.SignIn{Path: signInPath + "?code=" + code})
}

func (s *server) signIn(c echo.Context) error {
	cred, err := s.redeem(c.Request().Context(), auth.SignInLink, c.QueryParam("code"))
	if err != nil {
		return err
	}
	session, err := s.Auth.IssuePass(c.Request().Context(), auth.BrowserSession, cred, sessionLife)
	if err != nil {
		return err
	}
	c.SetCookie(&http.Cookie{
		Name: sessionCookie, Value: session, Path: s.TemporalUIPath,
		MaxAge: int(sessionLife.Seconds()), HttpOnly: true, Secure: c.Scheme() == "https", SameSite: http.SameSiteLaxMode,
	})
	next := s.TemporalUIPath + "/"
	if asked := c.QueryParam("next"); strings.HasPrefix(asked, next) {
		next = asked
	}
	return c.Redirect(http.StatusSeeOther, next)
}

// identifyBrowser takes a session in place of a credential. A session lasts no longer than the credential that began it.
func (s *server) identifyBrowser(r *http.Request) (auth.Credential, error) {
	cred, err := s.Auth.Identify(r)
	if !errors.Is(err, auth.ErrAnonymous) {
		return cred, err
	}
	cookie, err := r.Cookie(sessionCookie)
	if err != nil {
		return cred, errNotSignedIn
	}
	return s.redeem(r.Context(), auth.BrowserSession, cookie.Value)
}

func (s *server) redeem(ctx context.Context, kind auth.PassKind, code string) (auth.Credential, error) {
	cred, err := s.Auth.RedeemPass(ctx, kind, code)
	if errors.Is(err, auth.ErrNoPass) {
		err = errNotSignedIn
	}
	return cred, err
}

// uiHeaders is all that Temporal's UI gets of a call's headers. It would pass others on, and a proxy may put a credential in any.
var uiHeaders = []string{"Accept", "Accept-Encoding", "Content-Type", "If-Modified-Since", "If-None-Match", "Origin", "Range", "Sec-Fetch-Site"}

func (s *server) temporalUI(c echo.Context) error {
	action := "temporal.change"
	if method := c.Request().Method; method == http.MethodGet || method == http.MethodHead {
		action = ""
	}
	return s.audited(action, func(c echo.Context) error {
		noteObject(c.Request().Context(), "%s", c.Request().URL.Path)
		if err := requireAdmin(caller(c)); err != nil {
			return err
		}
		request := c.Request().Clone(c.Request().Context())
		maps.DeleteFunc(request.Header, func(name string, _ []string) bool { return !slices.Contains(uiHeaders, name) })
		s.TemporalUI.ServeHTTP(c.Response(), request)
		return nil
	})(c)
}

func requireAdmin(user domain.User) error {
	if user.Role != domain.RoleAdmin {
		return domain.Errorf(domain.ErrForbidden, "only admins may do that")
	}
	return nil
}
