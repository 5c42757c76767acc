package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"

	"github.com/labstack/echo/v4"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

var statusOfKind = map[domain.ErrorKind]int{
	domain.ErrInvalid:      http.StatusBadRequest,
	domain.ErrNotSupported: http.StatusBadRequest,
	domain.ErrForbidden:    http.StatusForbidden,
	domain.ErrNoCluster:    http.StatusNotFound,
	domain.ErrNotFound:     http.StatusNotFound,
	domain.ErrNotUp:        http.StatusConflict,
	domain.ErrUnavailable:  http.StatusConflict,
	domain.ErrMismatch:     http.StatusConflict,
	domain.ErrNeedsLogin:   http.StatusConflict,
	domain.ErrCancelled:    http.StatusConflict,
	domain.ErrTooLarge:     http.StatusRequestEntityTooLarge,
	domain.ErrDiskFull:     http.StatusInsufficientStorage,
	domain.ErrInternal:     http.StatusInternalServerError,
}

func invalid(format string, args ...any) error {
	return domain.Errorf(domain.ErrInvalid, format, args...)
}

// renderError answers with a [rest.Problem]. Only 503 invites the client to try again.
func (s *server) renderError(err error, c echo.Context) {
	if c.Response().Committed {
		// A stream that ends cleanly is taken to be whole, so this one must break.
		panic(http.ErrAbortHandler)
	}
	if s.refuseSky(c, err) {
		return
	}
	status, problem := http.StatusInternalServerError, rest.Problem{Detail: err.Error(), Type: domain.KindOf(err)}
	var plain *echo.HTTPError
	switch {
	case statusOfKind[problem.Type] != 0:
		status = statusOfKind[problem.Type]
	case (errors.Is(err, echo.ErrNotFound) || errors.Is(err, echo.ErrMethodNotAllowed)) && errors.As(err, &plain):
		status = plain.Code
		problem.Detail = fmt.Sprintf("Aloft does not serve %s %q; docs/rest.md lists its routes", c.Request().Method, c.Request().URL.Path)
	case errors.As(err, &plain):
		status, problem.Detail = plain.Code, fmt.Sprint(plain.Message)
	case store.IsUnreachable(err):
		// The cause names a host and an account, and the caller may be anyone.
		s.Log.Warn("a call found the database away", zap.String("request", callID(c)), zap.String("route", c.Path()), zap.Error(err))
		c.Response().Header().Set(echo.HeaderRetryAfter, "2")
		status, problem.Detail = http.StatusServiceUnavailable, "the server cannot reach its database; running jobs go on, so try again in a moment"
	case errors.Is(err, context.Canceled):
		status, problem.Detail = http.StatusServiceUnavailable, "the server is shutting down; try again"
	case errors.Is(err, blobs.ErrUnreachable):
		s.Log.Warn("a call failed", zap.String("request", callID(c)), zap.String("route", c.Path()), zap.Error(err))
		status, problem.Detail = http.StatusServiceUnavailable, blobs.ErrUnreachable.Error()+"; try again, and tell an admin if it lasts"
	case store.IsFull(err) || errors.Is(err, syscall.ENOSPC):
		status = http.StatusInsufficientStorage
		problem = rest.Problem{Type: domain.ErrDiskFull, Detail: "the server's disk is full, so nothing was done; free some space there and try again"}
	default:
		s.Log.Error("a call failed", zap.String("request", callID(c)), zap.String("route", c.Path()), zap.Error(err))
		problem.Detail = "the server failed: " + problem.Detail + "; `aloft api logs --server-logs` may say more, in a line with " + callID(c)
	}
	if status == http.StatusUnauthorized {
		s.challenge(c)
	}
	_ = c.JSON(status, problem) // the client may be gone
}
