package agentapi

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// blackHole is the far end of a connection, whose writes are buffered, and can vanish.
type blackHole struct {
	net.Conn
	silent atomic.Bool
	queue  chan []byte
}

func (c *blackHole) Write(p []byte) (int, error) {
	if !c.silent.Load() {
		c.queue <- append([]byte(nil), p...)
	}
	return len(p), nil
}

func TestClientNoticesSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seed := make([]byte, SeedSize)
		keys, err := DeriveKeys(seed)
		require.NoError(t, err)
		host, err := ssh.NewSignerFromKey(keys.Host)
		require.NoError(t, err)
		config := &ssh.ServerConfig{NoClientAuth: true}
		config.AddHostKey(host)

		near, pipe := net.Pipe()
		far := &blackHole{Conn: pipe, queue: make(chan []byte, 100)}
		go func() {
			for {
				select {
				case p := <-far.queue:
					_, _ = pipe.Write(p)
				case <-t.Context().Done():
					return
				}
			}
		}()
		go func() {
			if _, _, requests, err := ssh.NewServerConn(far, config); err == nil {
				ssh.DiscardRequests(requests)
			}
		}()
		c, err := Connect(t.Context(), near, seed)
		require.NoError(t, err)
		select {
		case <-c.Done():
			t.Fatal("an idle connection that answers pings was closed")
		case <-time.After(time.Hour):
		}

		far.silent.Store(true)
		start := time.Now()
		require.Error(t, c.Cancel(t.Context(), nil))
		<-c.Done()
		require.LessOrEqual(t, time.Since(start), time.Minute)
	})
}

func TestLoginIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		_, err := Connect(t.Context(), near, make([]byte, SeedSize))
		require.ErrorContains(t, err, "deadline exceeded")
	})
}
