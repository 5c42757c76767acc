// Package relay drives `aloft-agent relay`, which acts for a user on a machine
// that they have logged in to: it runs commands, carries streams and handles
// files, all within one SSH session. Package link gets a [Client].
//
// Paths are absolute, or start with "~/". A failure that will not pass is a
// *domain.Error. After any other, the call may or may not have taken effect.
package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/hashicorp/yamux"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

type (
	// Info describes the account and the machine that a relay runs on.
	Info = protocol.Info
	// Command is a program and its arguments. No shell reads them.
	Command = protocol.Command
	// Result is how a command ended.
	Result = protocol.Result
)

const idleStreams = 8

// Client is one connection to one relay. It is safe for concurrent use and does not reconnect.
type Client struct {
	session   *yamux.Session
	transport *http.Transport
	info      Info
}

// Connect talks to the relay at the other end of carrier, whose greeting has
// been read. The client owns carrier, and closes it on failure too. The context
// governs only this call.
func Connect(ctx context.Context, carrier io.ReadWriteCloser) (*Client, error) {
	session, err := protocol.Mux(carrier, yamux.Client)
	if err != nil {
		carrier.Close()
		return nil, err
	}
	c := &Client{session: session}
	c.transport = &http.Transport{
		MaxIdleConnsPerHost: idleStreams,
		DisableCompression:  true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			stream, err := session.OpenStream()
			if err != nil {
				return nil, err
			}
			return &protocol.Conn{Stream: stream}, nil
		},
	}
	if c.info, err = call[Info](ctx, c, protocol.PathInfo, struct{}{}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Info is what the relay said of itself when it started.
func (c *Client) Info() Info { return c.info }

// Close ends the relay, and with it every call, command and stream.
func (c *Client) Close() error { return c.session.Close() }

// Done is closed when the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.session.CloseChan() }

// Run runs a command to its end, in the user's login environment. A nonzero exit
// is not an error. A program that is not there is domain.ErrNotFound, and nothing
// else is; too much output is domain.ErrTooLarge. When ctx ends, the command is
// killed with its process group.
func (c *Client) Run(ctx context.Context, cmd Command) (Result, error) {
	return call[Result](ctx, c, protocol.PathRun, cmd)
}

func call[Out, In any](ctx context.Context, c *Client, path string, in In) (Out, error) {
	var out Out
	req, err := request(ctx, path, in)
	if err != nil {
		return out, err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return out, c.interrupted(ctx, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return out, wire.ReadError(resp)
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return out, c.interrupted(ctx, err)
	}
	return out, json.Unmarshal(body, &out)
}

func request[In any](ctx context.Context, path string, in In) (*http.Request, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return http.NewRequestWithContext(ctx, http.MethodPost, "http://relay"+path, bytes.NewReader(body))
}

// interrupted explains a call that got no answer.
func (c *Client) interrupted(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.session.IsClosed():
		return c.dropped()
	default:
		return fmt.Errorf("call the relay: %w", err)
	}
}

func (c *Client) dropped() error {
	if c.info.Hostname == "" {
		return fmt.Errorf("the SSH link dropped: %w", io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("the SSH link to %s dropped: %w", c.info.Hostname, io.ErrUnexpectedEOF)
}
