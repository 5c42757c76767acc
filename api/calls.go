package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// maxBody leaves room for the largest task file with every byte escaped.
	maxBody = 8 << 20
	// maxListed is the most names or ids that one call may list.
	maxListed = 10_000
)

// decode reads a call's JSON body, whatever its content type says. No body is an empty one.
func decode[B any](c echo.Context) (body B, err error) {
	var raw bytes.Buffer
	err = json.NewDecoder(io.TeeReader(http.MaxBytesReader(c.Response().Writer, c.Request().Body, maxBody), &raw)).Decode(&body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, domain.Errorf(domain.ErrTooLarge, "the body is over %d MiB; send large files with /upload, not in the task", maxBody>>20)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, invalid("the body's field %q cannot be a JSON %s; docs/rest.md has each route's fields", wrong.Field, wrong.Value)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return body, invalid("the body is not the JSON that this route takes: %v", err)
	}
	if err := noteSkyBody(c, raw.Bytes()); err != nil {
		return body, err
	}
	return body, noteBodyWorkspace(c, &raw)
}

// bind makes a handler of one that takes a JSON body.
func bind[B any](handle func(echo.Context, B) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		body, err := decode[B](c)
		if err != nil {
			return err
		}
		return handle(c, body)
	}
}

// read makes a handler of a function that has its answer at once.
func read[B, R any](s *server, name domain.RequestName, look func(context.Context, domain.User, B) (R, error)) echo.HandlerFunc {
	return bind(func(c echo.Context, body B) error {
		result, err := look(c.Request().Context(), caller(c), body)
		return answer(s, c, name, result, err)
	})
}

func prefersWait(c echo.Context) bool {
	for _, header := range c.Request().Header.Values(rest.HeaderPrefer) {
		for preference := range strings.SplitSeq(header, ",") {
			if name, _, _ := strings.Cut(preference, "="); strings.EqualFold(strings.TrimSpace(name), rest.PreferWait) {
				return true
			}
		}
	}
	return false
}

// answer replies with an outcome that is known already: plainly to a client that
// prefers to wait, and to any other as a finished request. A malformed call is never a request.
func answer[R any](s *server, c echo.Context, name domain.RequestName, result R, failure error) error {
	kind := domain.KindOf(failure)
	if failure != nil && (prefersWait(c) || kind == "" || kind == domain.ErrInvalid || kind == domain.ErrForbidden) {
		return failure
	}
	if prefersWait(c) {
		return c.JSON(http.StatusOK, result)
	}
	r, err := newRequest(c, name)
	if err != nil {
		return err
	}
	if failure != nil {
		r.Error = &domain.Error{Kind: kind, Message: failure.Error()}
	} else if r.Result, err = json.Marshal(result); err != nil {
		return err
	}
	r, err = s.Store.Admit(c.Request().Context(), store.Admission{Request: r, Log: skyWarning(c) + skyRemark(c, r)})
	return s.accepted(c, r, err)
}

func checkListed[T any](field string, values []T) error {
	if len(values) > maxListed {
		return invalid("%s lists %d entries; send at most %d in one call", field, len(values), maxListed)
	}
	return nil
}
