package api

import (
	"crypto/rand"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	signInPath    = "/sign-in"
	sessionCookie = "aloft_session"
	linkLife      = time.Minute
	sessionLife   = 12 * time.Hour
)

// browsers holds the one-time links by which a browser signs in, and the sessions
// that come of them. So the token itself never reaches a URL or a browser.
type browsers struct{ links, sessions passes }

// passes are random strings that stand for a user until they expire.
type passes struct {
	mu   sync.Mutex
	held map[string]pass
}

type pass struct {
	user    domain.User
	expires time.Time
}

func (p *passes) issue(user domain.User, life time.Duration) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[string]pass{}
	}
	maps.DeleteFunc(p.held, func(_ string, old pass) bool { return time.Now().After(old.expires) })
	code := rand.Text()
	p.held[code] = pass{user, time.Now().Add(life)}
	return code
}

func (p *passes) check(code string, spend bool) (domain.User, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.held[code]
	if spend {
		delete(p.held, code)
	}
	return found.user, time.Now().Before(found.expires)
}

var errNotSignedIn = echo.NewHTTPError(http.StatusUnauthorized, "this browser is not signed in, or its link was used or is too old; run `aloft api ui`")

func (s *server) uiLink(c echo.Context) error {
	return c.JSON(http.StatusOK, rest.SignIn{Path: signInPath + "?code=" + s.browsers.links.issue(caller(c), linkLife)})
}

func (s *server) signIn(c echo.Context) error {
	user, ok := s.browsers.links.check(c.QueryParam("code"), true)
	if !ok {
		return errNotSignedIn
	}
	c.SetCookie(&http.Cookie{
		Name: sessionCookie, Value: s.browsers.sessions.issue(user, sessionLife), Path: s.TemporalUIPath,
		MaxAge: int(sessionLife.Seconds()), HttpOnly: true, Secure: c.IsTLS(), SameSite: http.SameSiteLaxMode,
	})
	return c.Redirect(http.StatusSeeOther, s.TemporalUIPath+"/")
}

// requireBrowserAdmin lets in an admin who has a session or a token.
func (s *server) requireBrowserAdmin(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		user, err := s.bearer(c)
		if err != nil {
			cookie, err := c.Cookie(sessionCookie)
			if err != nil {
				return errNotSignedIn
			}
			var ok bool
			if user, ok = s.browsers.sessions.check(cookie.Value, false); !ok {
				return errNotSignedIn
			}
		}
		if err := requireAdmin(user); err != nil {
			return err
		}
		c.Request().Header.Del(echo.HeaderAuthorization) // the UI would pass it on
		return next(c)
	}
}

func requireAdmin(user domain.User) error {
	if user.Role != domain.RoleAdmin {
		return domain.Errorf(domain.ErrForbidden, "only admins may do that")
	}
	return nil
}
