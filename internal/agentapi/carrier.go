package agentapi

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
)

const (
	idleChannels = 8
	// headBuffer is for a reply's head. A large body is read past it.
	headBuffer = 512
)

// carrier takes HTTP calls over the channels of an SSH session. A server has a call
// waiting on every cluster: here that costs one goroutine, where an http.Transport
// over [wire.ChannelConn] takes five and 72 KB of buffers.
type carrier struct {
	session ssh.Conn

	mu   sync.Mutex
	idle []*channel
}

type channel struct {
	ssh.Channel
	replies *bufio.Reader
}

type outcome struct {
	reply *http.Response
	err   error
}

// RoundTrip implements http.RoundTripper. Nothing interrupts a read or a write on the
// channel of a silent peer, so a goroutine does those and the caller waits for that.
func (c *carrier) RoundTrip(req *http.Request) (*http.Response, error) {
	done := make(chan outcome, 1)
	go c.exchange(req, done)
	select {
	case o := <-done:
		return o.reply, o.err
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

// exchange makes a call, reports the head of the reply and then feeds its body.
func (c *carrier) exchange(req *http.Request, done chan<- outcome) {
	ch, err := c.take()
	if err != nil {
		done <- outcome{err: err}
		return
	}
	body, feed := io.Pipe()
	intact := context.AfterFunc(req.Context(), func() {
		feed.CloseWithError(req.Context().Err())
		ch.Close()
	})
	// An agent that refuses an upload answers early and hangs up. Then the answer counts.
	unsent := req.Write(ch)
	if unsent != nil {
		ch.Close()
	}
	reply, err := http.ReadResponse(ch.replies, req) // it is read to its end, or its channel is closed
	if err == nil {
		source, spent := reply.Body, reply.Close
		reply.Body = body
		done <- outcome{reply: reply}
		defer func() { feed.CloseWithError(err) }() // last, so that the caller's next call finds the channel
		if _, err = io.Copy(feed, source); err == nil && unsent == nil && !spent && intact() {
			c.keep(ch)
			return
		}
	} else {
		done <- outcome{err: cmp.Or(unsent, err)}
	}
	intact()
	ch.Close()
}

func (c *carrier) take() (*channel, error) {
	c.mu.Lock()
	if n := len(c.idle); n > 0 {
		defer c.mu.Unlock()
		ch := c.idle[n-1]
		c.idle = c.idle[:n-1]
		return ch, nil
	}
	c.mu.Unlock()
	ch, _, err := c.session.OpenChannel(wire.ChannelType, nil) // an agent makes no requests on it
	if err != nil {
		return nil, err
	}
	return &channel{ch, bufio.NewReaderSize(ch, headBuffer)}, nil
}

func (c *carrier) keep(ch *channel) {
	c.mu.Lock()
	room := len(c.idle) < idleChannels
	if room {
		c.idle = append(c.idle, ch)
	}
	c.mu.Unlock()
	if !room {
		ch.Close()
	}
}
