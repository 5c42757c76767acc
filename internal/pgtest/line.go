package pgtest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Line carries the connections to a database, without TLS, and fails when it is told to.
type Line struct {
	URL string // of the database, by way of the line

	loseCommit atomic.Bool
	mu         sync.Mutex // guards down and open
	down       bool
	open       []net.Conn
}

// NewLine returns a line to the database at a URL. It lasts until the test ends.
func NewLine(t testing.TB, database string) *Line {
	u, err := url.Parse(database)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := u.Host
	u.Host, u.RawQuery = listener.Addr().String(), "sslmode=disable"
	l := &Line{URL: u.String()}
	t.Cleanup(func() { _ = listener.Close(); l.SetDown(true) })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.carry(client, server)
		}
	}()
	return l
}

// SetDown cuts every connection and each new one, or ends that.
func (l *Line) SetDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down = down; down {
		for _, conn := range l.open {
			_ = conn.Close()
		}
		l.open = nil
	}
}

// LoseNextCommit lets the next commit reach the server, and cuts its connection before the answer comes.
func (l *Line) LoseNextCommit() { l.loseCommit.Store(true) }

func (l *Line) admit(client net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = append(l.open, client)
	return !l.down
}

func (l *Line) carry(client net.Conn, address string) {
	defer client.Close()
	if !l.admit(client) {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var losing atomic.Bool
	go func() {
		defer server.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if bytes.HasSuffix(p, []byte("COMMIT\x00")) && l.loseCommit.Swap(false) {
				losing.Store(true)
			}
			return server.Write(p)
		}), client)
	}()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		if losing.Load() {
			return 0, net.ErrClosed
		}
		return client.Write(p)
	}), server)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }
