package api

import (
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
)

func (s *server) listKeys(c echo.Context) error {
	names, err := s.Store.SSHKeyNames(c.Request().Context())
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, append([]string{}, names...))
}

func (s *server) uploadKey(c echo.Context) error {
	const (
		maxForm = 2 * poolfile.MaxKeyBytes // all in memory, so that no key is left in a temporary file
		usage   = "send a multipart form with key_name and the file key_file, as with `curl -F key_name=NAME -F key_file=@FILE`"
	)
	r := c.Request()
	r.Body = http.MaxBytesReader(c.Response().Writer, r.Body, maxForm)
	if _, ok := errors.AsType[*http.MaxBytesError](r.ParseMultipartForm(maxForm)); ok {
		return domain.Errorf(domain.ErrTooLarge, "key_file is over %d KiB, so it is not an SSH key; send the private key's file", poolfile.MaxKeyBytes>>10)
	}
	file, _, err := r.FormFile("key_file")
	name := r.PostFormValue("key_name")
	if err != nil || name == "" {
		return invalid("key_name or key_file is missing; %s", usage)
	}
	defer file.Close()
	key, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	path, err := s.Pools.PutKey(r.Context(), caller(c).ID, name, key)
	if err == nil { // a name that is refused may be a key, sent in the wrong field
		noteObject(r.Context(), "key %s", name)
	}
	return succeed(c, rest.PoolReply{KeyPath: path}, err)
}

func (s *server) deleteKey(c echo.Context) error {
	name, _ := url.PathUnescape(c.Param("key")) // a bad escape leaves no name, which is refused
	noteObject(c.Request().Context(), "key %s", name)
	return succeed(c, rest.PoolReply{}, s.Pools.DeleteKey(c.Request().Context(), name))
}
