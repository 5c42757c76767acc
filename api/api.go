// Package api serves Aloft's REST API, which is SkyPilot's. It authenticates,
// checks and records what is asked; workers do the work. Reads come from the
// store alone. Package rest has the bodies and results.
package api

import (
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/prompt"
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
	Prompts *prompt.Desk
	Metrics *metrics.Metrics
	// MaxSSHSessions caps the open sessions of the SSH proxy. Zero is the default.
	MaxSSHSessions int
	// TemporalUI serves the paths at and below TemporalUIPath, to admins.
	TemporalUI     http.Handler
	TemporalUIPath string
	Log            *zap.Logger
}

type server struct {
	Options
	browsers    browsers
	sshSessions atomic.Int64 // that are open
}

// New returns the API's handler.
func New(o Options) http.Handler {
	s := &server{Options: o}
	e := echo.New()
	e.HTTPErrorHandler = s.renderError
	e.Use(s.measure, s.logCall, middleware.RecoverWithConfig(middleware.RecoverConfig{
		DisableStackAll: true, DisableErrorHandler: true,
		LogErrorFunc: func(_ echo.Context, err error, stack []byte) error {
			s.Log.Error("a handler panicked", zap.Error(err), zap.ByteString("stack", stack))
			return err
		},
	}), negotiate)

	e.GET("/api/health", s.health)
	e.GET(signInPath, s.signIn)
	for _, path := range []string{o.TemporalUIPath, o.TemporalUIPath + "/*"} {
		e.Any(path, echo.WrapHandler(o.TemporalUI), s.requireBrowserAdmin)
	}
	s.routes(e.Group("", s.requireToken))
	return e
}

// routes lists those that need a token. Each handler checks the object that it touches.
func (s *server) routes(g *echo.Group) {
	g.GET("/api/get", s.getRequest)
	g.GET("/api/stream", s.streamRequest)
	g.GET("/api/status", s.listRequests)
	g.POST("/api/cancel", read(s, "sky.api_cancel", s.cancelRequests))
	g.POST("/api/ui_link", s.uiLink)

	g.POST("/upload", s.uploadChunk)
	g.POST("/upload/plan", s.uploadPlan)
	g.POST("/upload/tree", s.uploadTree)

	g.POST("/validate", s.validate)
	g.POST("/optimize", bind(s.optimize))
	g.POST("/check", bind(s.check))
	g.GET("/enabled_clouds", s.enabledClouds)
	g.GET("/sites", s.sites)
	g.POST("/login", bind(s.login))
	g.GET("/ssh-interactive-auth", s.interactiveAuth)
	g.POST("/capacity", bind(s.capacity))
	g.POST("/slurm_gpu_availability", bind(s.surveySlurm(domain.RequestSlurmGPUs)))
	g.Match([]string{http.MethodGet, http.MethodPost}, "/slurm_node_info", bind(s.surveySlurm(domain.RequestSlurmNodes)))
	g.POST("/realtime_kubernetes_gpu_availability", bind(s.surveyKubernetes(domain.RequestKubernetesGPUs)))
	g.Match([]string{http.MethodGet, http.MethodPost}, "/kubernetes_node_info", bind(s.surveyKubernetes(domain.RequestKubernetesNodes)))
	g.GET("/all_contexts", read(s, "sky.all_contexts", s.allContexts))
	g.GET("/status_kubernetes", read(s, "sky.status_kubernetes", s.kubernetesStatus))
	g.POST("/endpoints", bind(s.endpoints))
	s.poolRoutes(g)

	g.GET("/volumes", read(s, "sky.volume_list", s.listVolumes))
	g.POST("/volumes/validate", bind(s.validateVolume))
	g.POST("/volumes/apply", bind(s.applyVolume))
	g.POST("/volumes/delete", bind(s.deleteVolumes))

	g.POST("/launch", bind(s.launch))
	g.POST("/exec", bind(s.exec))
	g.POST("/start", bind(s.start))
	g.POST("/stop", bind(s.release(domain.RequestStop)))
	g.POST("/down", bind(s.release(domain.RequestDown)))
	g.POST("/autostop", bind(s.autostop))
	g.POST("/cancel", bind(s.cancelJobs))

	g.POST("/status", bind(s.status))
	g.POST("/cluster_events", bind(s.events))
	g.POST("/queue", read(s, "sky.queue", s.queue))
	g.POST("/job_status", read(s, "sky.job_status", s.jobStatus))
	g.POST("/download_logs", read(s, "sky.download_logs", s.logPaths))
	g.POST("/logs", bind(s.streamJob))
	g.GET("/logs/:cluster/:job", s.downloadLog)
	g.POST("/provision_logs", bind(s.streamProvision))

	g.POST("/jobs/launch", bind(s.launchJob))
	g.POST("/jobs/queue", bind(s.jobsQueue("sky.jobs.queue", true)))
	g.POST("/jobs/queue/v2", bind(s.jobsQueue("sky.jobs.queue_v2", false)))
	g.POST("/jobs/cancel", read(s, "sky.jobs.cancel", s.cancelManaged))
	g.POST("/jobs/events", read(s, "sky.jobs.events", s.jobEvents))
	g.POST("/jobs/logs", bind(s.streamManaged))
	g.POST("/jobs/wait", bind(s.waitForJob))

	g.GET(rest.PathSlurmProxy, s.sshProxy)
	g.GET(rest.PathPodProxy, s.sshProxy)
	g.GET(rest.PathSSHProxy, s.sshProxy)
	g.GET(rest.PathSSHAccess, s.sshAccess)
	g.GET(metrics.Path, s.showMetrics)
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
		s.Log.Debug("call", zap.String("method", c.Request().Method), zap.String("route", c.Path()),
			zap.Int("status", c.Response().Status), zap.Duration("took", time.Since(start)))
		return nil
	}
}

func (s *server) health(c echo.Context) error {
	health := rest.Health{
		Status: rest.Healthy, APIVersion: strconv.Itoa(rest.APIVersion), Version: version.Version, VersionOnDisk: version.Version,
		Commit: version.Commit, ServiceAccountTokenEnabled: true,
	}
	user, err := s.bearer(c)
	switch {
	case err == nil:
		health.User = &rest.User{ID: user.ID, Name: user.Name}
	case !errors.Is(err, errNoToken):
		return err
	case c.Request().Header.Get(rest.HeaderAPIVersion) != "": // a client, where a mere probe sends no version
		health.Status = rest.NeedsAuth
	}
	return c.JSON(http.StatusOK, health)
}
