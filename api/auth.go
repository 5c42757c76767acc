package api

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
)

const callerKey = "caller"

var errNoToken = echo.NewHTTPError(http.StatusUnauthorized,
	"this call needs a valid token; send `Authorization: Bearer TOKEN`, with the token that `aloft api token` prints on the server's machine")

// bearer returns the user whose token the call carries. Nothing else says who calls: not the body, not the address.
func (s *server) bearer(c echo.Context) (domain.User, error) {
	scheme, token, _ := strings.Cut(c.Request().Header.Get(echo.HeaderAuthorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return domain.User{}, errNoToken
	}
	user, err := s.Store.UserByToken(c.Request().Context(), strings.TrimSpace(token))
	if domain.KindOf(err) == domain.ErrNotFound {
		err = errNoToken
	}
	return user, err
}

func (s *server) authenticate(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		user, err := s.bearer(c)
		if err != nil {
			return err
		}
		c.Set(callerKey, user)
		return next(c)
	}
}

// caller returns the user behind a call that has passed authenticate.
func caller(c echo.Context) domain.User { return c.Get(callerKey).(domain.User) }

// credentialOf says, for the audit log, how the caller was identified.
func credentialOf(echo.Context) string { return "token" }

func (t table) accountRoutes() {
	s := t.server
	t.add("POST /api/ui_link", admins().as("temporal.sign-in"), s.uiLink)
	t.add("GET "+signInPath, public, s.signIn)
	for _, path := range []string{s.TemporalUIPath, s.TemporalUIPath + "/*"} {
		t.add("GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS "+path, public, s.requireBrowserAdmin(echo.WrapHandler(s.TemporalUI)))
	}
}
