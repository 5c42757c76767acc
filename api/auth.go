package api

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	credentialKey = "credential"
	// Anyone can fail to sign in, so the audit log takes a burst of failures and then one for each pause.
	failureBurst = 50
	failurePause = 5 * time.Minute
)

func (t table) accountRoutes() {
	s := t.server
	t.add("POST /api/ui_link", admins().as("temporal.sign-in"), s.uiLink)
	t.add("GET "+signInPath, public, s.signIn)
	for _, path := range []string{s.TemporalUIPath, s.TemporalUIPath + "/*"} {
		t.add("GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS "+path, public, s.admit(s.identifyBrowser, s.temporalUI))
	}

	t.add("GET /users", viewers(nothing), s.listUsers)
	t.add("GET /users/role", viewers(nothing), whoAmI)
	t.add("POST /users/create", admins().as("user.create"), bind(s.createUser))
	t.add("POST /users/update", viewers(aUser).as("user.update"), bind(s.updateUser))
	t.add("POST /users/delete", admins().as("user.delete"), bind(s.deleteUser))
	t.add("POST /users/import", admins().as("user.import"), bind(s.importUsers))
	t.add("GET /users/export", admins().as("user.export"), s.exportUsers)

	t.add("POST "+rest.PathSignIn, viewers(ownToken).as("user.sign-in"), bind(s.tradeForToken))
	t.add("POST "+rest.PathSignOut, viewers(ownToken).as("user.sign-out"), s.signOut)
	for path, kind := range map[string]domain.TokenKind{rest.PathPersonalTokens: domain.TokenPersonal, rest.PathServiceTokens: domain.TokenService} {
		t.add("GET "+path, viewers(nothing), s.listTokens(kind))
		t.add("POST "+path, viewers(ownToken).as("token.create"), bind(s.createToken(kind)))
		t.add("POST "+path+"/delete", viewers(aToken).as("token.revoke"), bind(s.revokeToken))
		t.add("POST "+path+"/rotate", viewers(aToken).as("token.rotate"), bind(s.rotateToken))
	}
	t.add("POST "+rest.PathServiceTokens+"/get-role", viewers(aToken), bind(s.tokenRole))
	t.add("POST "+rest.PathServiceTokens+"/update-role", viewers(aToken).as("token.update"), bind(s.setTokenRole))
}

func (s *server) authenticate(next echo.HandlerFunc) echo.HandlerFunc {
	return s.admit(s.identify, next)
}

// admit runs a call for as long as its credential holds. When that ends, so does the call's context.
func (s *server) admit(identify func(*http.Request) (auth.Credential, error), next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		request := c.Request()
		cred, ctx, release, err := s.Auth.Hold(request.Context(), func() (auth.Credential, error) { return identify(request) })
		if err != nil {
			return s.turnAway(c, err)
		}
		defer release()
		c.Set(credentialKey, cred)
		c.SetRequest(request.WithContext(ctx))
		err = next(c)
		if ended, ok := auth.Ended(ctx); ok && err != nil {
			return echo.NewHTTPError(http.StatusUnauthorized, ended.Reason) // not 503, which would be tried again
		}
		return err
	}
}

func credential(c echo.Context) auth.Credential { return c.Get(credentialKey).(auth.Credential) }

// caller returns the user behind a call that has passed authenticate, with the role that their credential has.
func caller(c echo.Context) domain.User { return credential(c).User }

// credentialOf says, for the audit log, how the caller was identified.
func credentialOf(c echo.Context) string { return credential(c).String() }

// failures rations the entries of failed sign-ins.
type failures struct {
	limit   *rate.Limiter
	skipped atomic.Int64
}

// turnAway records a failed sign-in, and returns its reply.
func (s *server) turnAway(c echo.Context, err error) error {
	refused, ok := errors.AsType[*auth.Refusal](err)
	if !ok {
		return err
	}
	if refused.Method != "" && s.failures.limit.Allow() {
		cause, _, _ := strings.Cut(refused.Reason, ";")
		if skipped := s.failures.skipped.Swap(0); skipped > 0 {
			cause += fmt.Sprintf("; %d earlier failures were not recorded", skipped)
		}
		s.audit(c, domain.AuditEntry{User: refused.User, Credential: string(refused.Method), Action: "user.sign-in", Outcome: domain.AuditDenied, Detail: cause})
	} else if refused.Method != "" {
		s.failures.skipped.Add(1)
	}
	if refused.RetryAfter > 0 {
		c.Response().Header().Set(echo.HeaderRetryAfter, strconv.Itoa(int(refused.RetryAfter.Seconds())))
		return echo.NewHTTPError(http.StatusTooManyRequests, refused.Reason)
	}
	return echo.NewHTTPError(http.StatusUnauthorized, refused.Reason)
}

// takesPasswords reports whether any password would let a caller in.
func (s *server) takesPasswords(c echo.Context) bool {
	some, _ := s.Store.AnyPassword(c.Request().Context()) // with a store that fails, none would
	return some && s.Auth.Settings.TakesPasswords()
}

// challenge says how to sign in. Basic makes a browser ask for a password, which the dashboard does itself.
func (s *server) challenge(c echo.Context) {
	if sessionKey(c.Request()) == "" && s.takesPasswords(c) {
		c.Response().Header().Add(echo.HeaderWWWAuthenticate, `Basic realm="Aloft", charset="UTF-8"`)
	}
	c.Response().Header().Add(echo.HeaderWWWAuthenticate, `Bearer realm="Aloft"`)
}

// signedOut returns the ending of a WebSocket whose credential has ended, and otherwise the one given.
func signedOut(c echo.Context, otherwise ending) ending {
	if ended, ok := auth.Ended(c.Request().Context()); ok {
		return ending{rest.CloseSignedOut, ended.Reason, "SignedOut"}
	}
	return otherwise
}
