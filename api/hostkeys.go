package api

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/rest"
)

func (s *server) listHostKeys(c echo.Context) error {
	keys, err := s.Store.HostKeys(c.Request().Context())
	if err != nil {
		return err
	}
	rows := make([]rest.HostKey, len(keys))
	for i, k := range keys {
		rows[i] = rest.HostKey{Host: k.Host, Key: k.Key, RecordedAt: k.RecordedAt.Unix()}
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(k.Key)); err == nil { // the system's ssh may know more types
			rows[i].Fingerprint = ssh.FingerprintSHA256(key)
		}
	}
	return c.JSON(http.StatusOK, rows)
}

func (s *server) forgetHostKey(c echo.Context, body rest.ForgetHostKeyBody) error {
	if body.Host == "" {
		return invalid("host is missing; `aloft host-keys list` shows those on record")
	}
	noteObject(c.Request().Context(), "host %s", body.Host)
	if err := s.Store.ForgetHostKey(c.Request().Context(), strings.ToLower(body.Host)); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, body)
}
