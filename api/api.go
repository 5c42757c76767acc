// Package api serves Aloft's REST API, which is SkyPilot's. It authenticates,
// checks and records what is asked; workers do the work. Reads come from the
// store alone. Package rest has the bodies and results.
package api

import (
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/health"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/plugins"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/rbac"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/uploads"
	"github.com/aloft-run/aloft/internal/version"
)

// Options is what the API works on.
type Options struct {
	Home    config.Home
	Store   *store.Store
	Uploads *uploads.Store
	Logs    logs.Reader
	Fleet   *infra.Fleet
	Pools   poolcatalog.Catalog
	// Links and Prompts may be in another process. Nil for Links is the Fleet.
	Links   Links
	Prompts Desk
	Metrics *metrics.Metrics
	// Health has the process's checks. Nil is that of one which is still starting.
	Health *health.Monitor
	// Auth identifies callers. Nil has the default settings.
	Auth *auth.Authenticator
	// HostNames lists what the server may be called besides the settings' names, such as those of its certificate. It may be nil.
	HostNames func() []string
	// Blocklist is the path rules of the settings and the plugins.
	Blocklist rbac.Blocklist
	Plugins   plugins.Set
	// MaxSSHSessions caps the open sessions of the SSH proxy. Zero is the default.
	MaxSSHSessions int
	// TemporalUI serves the paths at and below TemporalUIPath, to admins.
	TemporalUI     http.Handler
	TemporalUIPath string
	// TemporalNamespace holds the workflows that the dashboard links to.
	TemporalNamespace string
	Log               *zap.Logger
}

type server struct {
	Options
	failures    failures
	sshSessions atomic.Int64  // that are open
	dumping     chan struct{} // full while a debug dump is made
	// requestRoutes lists those that answer with a request's id.
	requestRoutes func() map[string]bool
}

// New returns the API's handler. It fails if a plugin's route clashes with another.
func New(o Options) (http.Handler, error) {
	t := newTable(o)
	return t.echo, t.mountPlugins()
}

func newTable(o Options) table {
	if o.Links == nil {
		o.Links = o.Fleet
	}
	if o.Auth == nil {
		o.Auth = auth.New(auth.Options{Store: o.Store})
	}
	if o.Health == nil {
		o.Health = health.New(o.Log)
	}
	s := &server{Options: o, dumping: make(chan struct{}, 1), failures: failures{limit: rate.NewLimiter(rate.Every(failurePause), failureBurst)}}
	e := echo.New()
	e.HTTPErrorHandler = s.renderError
	e.Use(identifyCall, s.measure, s.logCall, middleware.RecoverWithConfig(middleware.RecoverConfig{
		DisableStackAll: true, DisableErrorHandler: true,
		LogErrorFunc: func(c echo.Context, err error, stack []byte) error {
			s.Log.Error("a handler panicked", zap.String("request", callID(c)), zap.Error(err), zap.ByteString("stack", stack))
			return err
		},
	}), negotiate, s.guardBrowsers)

	t := table{server: s, echo: e, rules: map[string]rule{}}
	t.routes()
	s.requestRoutes = sync.OnceValue(t.listRequestRoutes)
	return t
}

// negotiate answers a client's version with ours, and turns away one that is too old.
func negotiate(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		reply := c.Response().Header()
		reply.Set(echo.HeaderXContentTypeOptions, "nosniff")
		theirs := c.Request().Header.Get(rest.HeaderAPIVersion)
		if theirs == "" {
			return next(c)
		}
		reply.Set(rest.HeaderAPIVersion, strconv.Itoa(rest.APIVersion))
		reply.Set(rest.HeaderVersion, version.Version)
		if n, err := strconv.Atoi(theirs); err != nil || n < rest.MinAPIVersion {
			return versionMismatch(c, theirs)
		}
		return next(c)
	}
}

func (s *server) logCall(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		start := time.Now()
		if err := next(c); err != nil {
			c.Error(err)
		}
		// The route, not the URL: a query may hold a sign-in code.
		s.Log.Debug("call", zap.String("request", callID(c)), zap.String("method", c.Request().Method), zap.String("route", c.Path()),
			zap.Int("status", c.Response().Status), zap.Duration("took", time.Since(start)))
		return nil
	}
}

func (s *server) health(c echo.Context) error {
	health := rest.Health{
		Status: rest.Healthy, APIVersion: strconv.Itoa(rest.APIVersion), Version: version.Version, VersionOnDisk: version.Version,
		Commit: version.Commit, BasicAuthEnabled: s.takesPasswords(c), ServiceAccountTokenEnabled: s.Auth.Settings.TakesServiceAccounts(),
	}
	cred, err := s.identify(c.Request())
	err = s.turnAway(c, err)
	switch refused, ok := errors.AsType[*echo.HTTPError](err); {
	case err == nil:
		health.User = &rest.User{ID: cred.User.ID, Name: cred.User.Name}
		work, err := s.Health.Work(c.Request().Context(), s.Store)
		if err != nil {
			return err
		}
		health.Work = &work
	case !ok || refused.Code != http.StatusUnauthorized:
		return err
	case c.Request().Header.Get(rest.HeaderAPIVersion) != "": // a client, where a mere probe sends no version
		health.Status = rest.NeedsAuth
	}
	return c.JSON(http.StatusOK, health)
}
