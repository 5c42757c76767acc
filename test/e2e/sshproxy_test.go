package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

const (
	agentBanner = "SSH-2.0-aloft-agent\r\n"
	framedProxy = "/ssh-proxy?cluster_name=dev&client_version=22"
)

// handshake returns a WebSocket, or else the status that refused it.
func handshake(w *harness.World, path string, header http.Header) (*websocket.Conn, int) {
	w.T.Helper()
	if header.Get("Authorization") == "" {
		token, err := localserver.Token(config.Home(w.AloftHome))
		require.NoError(w.T, err)
		header.Set("Authorization", "Bearer "+token)
	}
	ws, resp, err := new(websocket.Dialer).Dial("ws"+strings.TrimPrefix(w.Server().Endpoint, "http")+path, header)
	require.NotNil(w.T, resp, err)
	defer resp.Body.Close()
	if ws != nil {
		w.T.Cleanup(func() { ws.Close() })
		require.NoError(w.T, ws.SetReadDeadline(time.Now().Add(w.Patience)))
	}
	return ws, resp.StatusCode
}

func openProxy(w *harness.World, path string) *websocket.Conn {
	w.T.Helper()
	ws, status := handshake(w, path, http.Header{})
	require.Equal(w.T, http.StatusSwitchingProtocols, status)
	return ws
}

// nextMessage sends the messages, and returns the next that comes.
func nextMessage(t *testing.T, ws *websocket.Conn, send ...string) string {
	t.Helper()
	for _, message := range send {
		require.NoError(t, ws.WriteMessage(websocket.BinaryMessage, []byte(message)))
	}
	kind, message, err := ws.ReadMessage()
	require.NoError(t, err)
	require.Equal(t, websocket.BinaryMessage, kind)
	return string(message)
}

func requireClosed(t *testing.T, ws *websocket.Conn, code int, reason string) {
	t.Helper()
	var err error
	for err == nil {
		_, _, err = ws.ReadMessage()
	}
	closed, ok := errors.AsType[*websocket.CloseError](err)
	require.True(t, ok, err)
	require.Contains(t, closed.Text, reason)
	require.Equal(t, code, closed.Code)
}

// metric is the value of a series, or 0 if there is none.
func metric(w *harness.World, series string) int {
	w.T.Helper()
	found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\d+)$`).FindStringSubmatch(get(w, "/metrics").Body)
	if found == nil {
		return 0
	}
	n, err := strconv.Atoi(found[1])
	require.NoError(w.T, err)
	return n
}

// awaitSessionMetric waits for a series of the proxy's. labels are those after the pid.
func awaitSessionMetric(w *harness.World, name, labels string, want int) {
	w.T.Helper()
	series := fmt.Sprintf(`sky_apiserver_websocket_%s{pid="%d"%s}`, name, w.Server().PID, labels)
	w.Until(fmt.Sprintf("%s to be %d", series, want), func() bool { return metric(w, series) == want })
}

func TestSSHProxyForms(t *testing.T) {
	w := newSSHWorld(t)
	const kexInit = 20 // the type of the agent's first packet, which follows its length and padding
	for _, version := range []string{"", "&client_version=21"} {
		ws := openProxy(w, "/ssh-proxy?cluster_name=dev&worker=1"+version)
		require.Equal(t, agentBanner, nextMessage(t, ws))
		require.EqualValues(t, kexInit, nextMessage(t, ws, "SSH-2.0-", "", "test\r\n")[5])
		require.NoError(t, ws.Close())
	}
	awaitSessionMetric(w, "closed_total", `,reason="ClientClosed"`, 2)

	ws := openProxy(w, framedProxy)
	require.Equal(t, "\x00"+agentBanner, nextMessage(t, ws))
	require.Equal(t, "\x01\xde\xad\xbe\xef", nextMessage(t, ws, "\x02\x00\x00\x00\x00\x00\x00\x0b\xb8", "\x01\xde\xad\xbe\xef"))
	require.EqualValues(t, kexInit, nextMessage(t, ws, "\x00", "\x00SSH-2.0-test\r\n")[6])
	awaitSessionMetric(w, "connections", "", 1)
	awaitSessionMetric(w, "ssh_latency_seconds_sum", "", 3)
	require.NoError(t, ws.WriteMessage(websocket.BinaryMessage, []byte("\x00this is no SSH packet")))
	requireClosed(t, ws, websocket.CloseInternalServerErr, "the node closed")
	awaitSessionMetric(w, "closed_total", `,reason="SSHToNodeDisconnected"`, 1)
	awaitSessionMetric(w, "connections", "", 0)

	ws = openProxy(w, framedProxy)
	require.Equal(t, "\x00"+agentBanner, nextMessage(t, ws))
	w.StopServer()
	requireClosed(t, ws, websocket.CloseGoingAway, "shutting down")
}

func TestSSHProxyPingsAnIdleClient(t *testing.T) {
	w := newSSHWorld(t)
	ws, pinged := openProxy(w, framedProxy), errors.New("pinged")
	ws.SetPingHandler(func(string) error { return pinged })
	nextMessage(t, ws)
	_, _, err := ws.ReadMessage()
	require.ErrorIs(t, err, pinged)
}

func TestSSHProxyRefusals(t *testing.T) {
	const failed = websocket.CloseInternalServerErr
	w := newSSHWorld(t)
	for path, reason := range map[string]string{
		"/ssh-proxy":                   "not a valid cluster name",
		"/ssh-proxy?cluster_name=nope": "cluster nope does not exist",
		"/ssh-proxy?cluster_name=" + strings.Repeat("n", 63):             "does not exist; see `aloft status`",
		"/ssh-proxy?cluster_name=a%0A" + strings.Repeat("%E6%97%A5", 90): "not a valid cluster name",
		"/ssh-proxy?cluster_name=dev&worker=2":                           "out of range: the head is 0, and the last node is 1",
		"/ssh-proxy?cluster_name=dev&worker=-1":                          "out of range",
		"/ssh-proxy?cluster_name=dev&worker=$(id)":                       "out of range",
		"/ssh-proxy?cluster_name=dev&client_version=new":                 "give a whole number",
		"/slurm-job-ssh-proxy?cluster_name=dev":                          "runs on local",
	} {
		requireClosed(t, openProxy(w, path), failed, reason)
	}
	frames := map[string]string{
		"": "empty", "\x01\x00": "a ping must have 5", "\x01" + strings.Repeat("x", 1<<20): "a ping must have 5",
		"\x02\x00": "a latency report must have 9", "\x03": "unknown type 3", "SSH-2.0-bare\r\n": "unknown type 83",
	}
	for frame, reason := range frames {
		ws := openProxy(w, framedProxy)
		require.NoError(t, ws.WriteMessage(websocket.BinaryMessage, []byte(frame)))
		requireClosed(t, ws, failed, reason)
	}
	ws := openProxy(w, framedProxy)
	require.NoError(t, ws.WriteMessage(websocket.TextMessage, []byte("\x00hello")))
	requireClosed(t, ws, failed, "it is text")
	awaitSessionMetric(w, "closed_total", `,reason="MalformedFrame"`, len(frames)+1)

	_, status := handshake(w, framedProxy, http.Header{"Authorization": {"Bearer wrong"}})
	require.Equal(t, http.StatusUnauthorized, status)
	_, status = handshake(w, framedProxy, http.Header{"Origin": {"https://elsewhere.example"}})
	require.Equal(t, http.StatusForbidden, status)
	require.Contains(t, get(w, framedProxy).Body, "this route is a WebSocket")
	for _, path := range []string{"/ssh_access?cluster_name=dev", "/metrics", rest.PathSlurmProxy} {
		require.Equal(t, http.StatusUnauthorized, get(w, path, "Authorization", "").Status, path)
	}
	reply := get(w, "/ssh_access?cluster_name=dev")
	require.Contains(t, harness.Decode[rest.SSHAccess](t, reply).UserKey, "OPENSSH PRIVATE KEY")
	require.Empty(t, reply.Header.Get(rest.HeaderRequestID))

	w.Run("stop", "-y", "dev")
	requireClosed(t, openProxy(w, framedProxy), failed, "cluster dev is not up")
}

func TestSSHSessionCapAndMetricsPort(t *testing.T) {
	w, port := newWorld(t), unusedPort(t)
	w.Config(roomy + "api_server:\n  max_ssh_sessions: 1\n  metrics_port: " + port + "\n")
	w.Run(launch("dev", "true")...)
	scrape := func() (string, error) {
		resp, err := http.Get("http://127.0.0.1:" + port + "/metrics")
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return string(body), err
	}
	_, err := scrape()
	require.Error(t, err, "the port is open without being asked for")
	w.StopServer()
	w.Setenv("SKY_API_SERVER_METRICS_ENABLED", "true")
	w.Run("status")

	held := openProxy(w, framedProxy)
	nextMessage(t, held)
	requireClosed(t, openProxy(w, framedProxy), websocket.CloseTryAgainLater, "limit of 1 SSH sessions")
	require.NoError(t, held.Close())
	awaitSessionMetric(w, "connections", "", 0)
	w.Run("ssh", "dev", "--", "true")

	get(w, "/no/such/route")
	text, err := scrape()
	require.NoError(t, err)
	require.Contains(t, text, `sky_apiserver_requests_total{method="POST",path="/status",status="2xx"} 1`)
	require.Contains(t, text, `sky_apiserver_request_duration_seconds_count{method="POST",path="/status",status="2xx"} 1`)
	require.NotContains(t, text, "/no/such/route")
}
