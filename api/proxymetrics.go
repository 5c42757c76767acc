package api

import (
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/metrics"
)

// measure counts every call. It stands outside logCall, which turns an error into its status.
func (s *server) measure(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		start := time.Now()
		defer func() { // a stream that breaks off does so by panicking
			route, status := c.Path(), c.Response().Status
			s.Metrics.Answered(metrics.Call{
				Route: route, Method: c.Request().Method, Status: status, Took: time.Since(start),
				Stream: c.IsWebSocket() && status < http.StatusBadRequest || route == "/api/stream" || strings.HasSuffix(route, "logs") && route != "/download_logs",
			})
		}()
		return next(c)
	}
}
