package api

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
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

// browsers holds the one-time links by which a browser signs in, and the sessions
// that come of them. So the token itself never reaches a URL or a browser.
type browsers struct{ links, sessions passes }

// passes are random strings that stand for a credential until they expire.
type passes struct {
	mu   sync.Mutex
	held map[string]pass
}

type pass struct {
	cred    auth.Credential
	expires time.Time
}

func (p *passes) issue(cred auth.Credential, life time.Duration) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[string]pass{}
	}
	maps.DeleteFunc(p.held, func(_ string, old pass) bool { return time.Now().After(old.expires) })
	code := rand.Text()
	p.held[code] = pass{cred, time.Now().Add(life)}
	return code
}

func (p *passes) check(code string, spend bool) (auth.Credential, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.held[code]
	if spend {
		delete(p.held, code)
	}
	return found.cred, time.Now().Before(found.expires)
}

var errNotSignedIn = echo.NewHTTPError(http.StatusUnauthorized, "this browser is not signed in, or its link was used or is too old; run `aloft api ui`")

func (s *server) uiLink(c echo.Context) error {
	return c.JSON(http.StatusOK, rest.SignIn{Path: signInPath + "?code=" + s.browsers.links.issue(credential(c), linkLife)})
}

func (s *server) signIn(c echo.Context) error {
	cred, err := s.redeem(c.Request().Context(), &s.browsers.links, c.QueryParam("code"), true)
	if err != nil {
		return err
	}
	c.SetCookie(&http.Cookie{
		Name: sessionCookie, Value: s.browsers.sessions.issue(cred, sessionLife), Path: s.TemporalUIPath,
		MaxAge: int(sessionLife.Seconds()), HttpOnly: true, Secure: c.Scheme() == "https", SameSite: http.SameSiteLaxMode,
	})
	return c.Redirect(http.StatusSeeOther, s.TemporalUIPath+"/")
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
	return s.redeem(r.Context(), &s.browsers.sessions, cookie.Value, false)
}

func (s *server) redeem(ctx context.Context, from *passes, code string, spend bool) (auth.Credential, error) {
	cred, ok := from.check(code, spend)
	if !ok {
		return cred, errNotSignedIn
	}
	err := s.Auth.Recheck(ctx, cred)
	if _, ended := errors.AsType[*auth.Refusal](err); ended {
		from.check(code, true)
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
