package plugins

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func standIn(t *testing.T, timeout time.Duration, handler http.HandlerFunc) *remote {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	base, err := url.Parse(server.URL)
	require.NoError(t, err)
	return &remote{base: base, timeout: timeout, transport: &http.Transport{}, log: slog.New(slog.DiscardHandler)}
}

func TestABadManifestStopsTheStart(t *testing.T) {
	for want, answer := range map[string]string{
		"speaks protocol 2":       `{"protocol": 2, "new": true}`,
		`unknown field "polcy"`:   `{"protocol": 1, "polcy": true}`,
		"not the protocol's JSON": "<html>",
		"does not start with /":   `{"protocol": 1, "middleware": [{"method": "*", "path": "launch"}]}`,
		"over 8 MiB":              strings.Repeat(" ", maxMessage+1),
	} {
		_, err := standIn(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }).load(t.Context(), process{})
		require.ErrorContains(t, err, want)
	}
	_, err := standIn(t, time.Minute, http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP).load(t.Context(), process{})
	require.ErrorContains(t, err, "with status 302")
	_, err = standIn(t, time.Millisecond, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }).load(t.Context(), process{})
	require.ErrorContains(t, err, "did not answer within 1ms")
}

func TestALargeBodyIsNotForwarded(t *testing.T) {
	reply := httptest.NewRecorder()
	standIn(t, time.Minute, http.NotFound).forward(reply, httptest.NewRequest(http.MethodPost, "/a", strings.NewReader(strings.Repeat(" ", maxMessage+1))))
	require.Equal(t, http.StatusRequestEntityTooLarge, reply.Code)
}
