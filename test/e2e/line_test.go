package e2e

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/test/harness"
)

// line is a bad network between a CLI and the world's server: it stalls once, until it is cut.
type line struct {
	w   *harness.World
	env []string // makes a CLI use it
	// stalls sees how much the CLI has sent on a connection, and any bytes on their way back.
	stalls  func(sent int, reply []byte) bool
	stalled atomic.Bool
	wasCut  chan struct{}
	cut     func()
}

func newLine(w *harness.World, stalls func(sent int, reply []byte) bool) *line {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w.T, err)
	l := &line{w: w, stalls: stalls, wasCut: make(chan struct{})}
	l.env = []string{"ALOFT_ENDPOINT=http://" + listener.Addr().String(), "ALOFT_TOKEN=" + strings.TrimSpace(w.Run("api", "token").Stdout)}
	l.cut = sync.OnceFunc(func() { close(l.wasCut) })
	w.T.Cleanup(func() {
		l.cut()
		listener.Close()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(client)
		}
	}()
	return l
}

func (l *line) awaitStall() { l.w.Until("the connection to stall", l.stalled.Load) }

func (l *line) serve(client net.Conn) {
	defer client.Close()
	found, err := localserver.Find(config.Home(l.w.AloftHome))
	if err != nil {
		return
	}
	server, err := net.Dial("tcp", strings.TrimPrefix(found.Endpoint, "http://"))
	if err != nil {
		return
	}
	sent := 0
	go l.carry(server, client, func(data []byte) bool {
		sent += len(data)
		return l.stalls(sent, nil)
	})
	l.carry(client, server, func(data []byte) bool { return l.stalls(0, data) })
}

func (l *line) carry(to, from net.Conn, stalls func([]byte) bool) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if stalls(buf[:n]) && l.stalled.CompareAndSwap(false, true) {
			<-l.wasCut
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
