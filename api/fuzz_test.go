package api

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/rest"
)

// Only data reaches the node, whole; only a ping is answered; anything else is malformed.
func FuzzTunnelFrames(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\x00SSH-2.0-a line that is longer than the buffer", "\x01ping", "\x01pin", "\x0212345678", "\x02", "\x07"} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	accepted := make(chan *websocket.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		accepted <- must(new(websocket.Upgrader).Upgrade(w, r, nil))
	}))
	defer server.Close()
	client, resp, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(server.URL, "http"), nil)
	require.NoError(f, err)
	defer resp.Body.Close()
	defer client.Close()
	tun := &tunnel{ws: <-accepted, metrics: metrics.New()}
	defer tun.ws.Close()

	f.Fuzz(func(t *testing.T, message []byte, framed bool) {
		var node bytes.Buffer
		tun.framed = framed
		err := tun.receive(iotest.HalfReader(bytes.NewReader(message)), make([]byte, 16), &node)
		is := func(kind byte) bool { return len(message) > 0 && message[0] == kind }
		var want []byte
		switch {
		case !framed:
			want = message
		case is(rest.FrameData):
			want = message[1:]
		case is(rest.FramePing) && len(message) == rest.PingSize:
			require.NoError(t, err)
			_, answer, err := client.ReadMessage()
			require.NoError(t, err)
			require.Equal(t, message, answer)
		case is(rest.FrameLatency) && len(message) == rest.LatencySize:
		default:
			require.ErrorAs(t, err, new(malformedFrame))
			err = nil
		}
		require.NoError(t, err)
		require.Equal(t, string(want), node.String())
	})
}
