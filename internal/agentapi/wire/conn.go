package wire

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	keepaliveInterval = 10 * time.Second
	// Patience is how long an agent and its caller wait for a sign of each other.
	Patience = 30 * time.Second
)

// ChannelConn makes a net.Conn of an SSH channel. It goes through a pipe because
// net/http relies on deadlines, and on Close to interrupt a Read, and a channel has neither.
func ChannelConn(ch ssh.Channel) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(ch, far)
		ch.Close()
	}()
	go func() {
		_, _ = io.Copy(far, ch)
		far.Close()
		_, _ = io.Copy(io.Discard, ch)
	}()
	return near
}

// WatchedConn is a connection that notices when its peer falls silent.
type WatchedConn struct {
	net.Conn
	heard atomic.Bool
}

func (c *WatchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	return n, err
}

// KeepAlive is [WatchedConn.Tend] for a session whose requests someone else answers.
func (c *WatchedConn) KeepAlive(session ssh.Conn, patience time.Duration) {
	none := make(chan *ssh.Request)
	go func() {
		_ = session.Wait()
		close(none)
	}()
	c.Tend(session, none, patience)
}

// Tend pings the SSH session that runs over c, declines its requests, and closes c if the
// peer is silent for longer than patience. It returns when the session has ended. Any byte
// counts as an answer, since on a slow link a ping can wait long behind a transfer.
func (c *WatchedConn) Tend(session ssh.Conn, requests <-chan *ssh.Request, patience time.Duration) {
	defer func() {
		c.Close()
		go ssh.DiscardRequests(requests)
	}()
	tick := time.NewTicker(keepaliveInterval)
	defer tick.Stop()
	for misses := 0; misses < int(patience/keepaliveInterval); {
		select {
		case request, open := <-requests:
			if !open {
				return
			}
			go func() { _ = request.Reply(false, nil) }() // a write that hangs or fails shows as silence
			continue
		case <-tick.C:
		}
		if c.heard.Swap(false) {
			misses = 0
			continue
		}
		if misses++; misses == 1 {
			go func() { _, _, _ = session.SendRequest("keepalive@openssh.com", true, nil) }() // only the silence matters
		}
	}
}
