package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// handshakeTimeout bounds the wait for the server to agree to a WebSocket.
	handshakeTimeout = 30 * time.Second
	// socketBufferSize holds the largest message that we send, which would otherwise be split.
	socketBufferSize = 256 << 10
)

// WebSocket opens a WebSocket to one of the server's routes. Like any call it
// waits for a server that it has reached before; the connection itself is not
// mended. The context governs only the handshake.
func (c *Client) WebSocket(ctx context.Context, path string, query url.Values) (conn *websocket.Conn, err error) {
	err = c.retry(ctx, func(target Target) error {
		conn, err = c.upgrade(ctx, target, get(path, query))
		return err
	})
	return conn, err
}

// upgrade makes one attempt at a handshake.
func (c *Client) upgrade(ctx context.Context, target Target, call call) (*websocket.Conn, error) {
	call.async = true
	req, err := call.request(ctx, target)
	if err != nil {
		return nil, err
	}
	transport := c.http.Transport.(*http.Transport)
	dialer := websocket.Dialer{
		Proxy: transport.Proxy, NetDialContext: transport.DialContext, HandshakeTimeout: handshakeTimeout,
		ReadBufferSize: socketBufferSize, WriteBufferSize: socketBufferSize,
		TLSClientConfig: transport.TLSClientConfig, Jar: c.http.Jar,
	}
	conn, resp, err := dialer.DialContext(ctx, "ws"+strings.TrimPrefix(req.URL.String(), "http"), req.Header)
	if resp == nil {
		return nil, transportError(target, err)
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return nil, outage{errors.New(resp.Status)}
	}
	if c.failures >= announceAfter {
		c.options.Notify("The server is back.")
	}
	c.attached, c.failures = true, 0
	switch {
	case err == nil:
		return conn, nil
	case resp.StatusCode < http.StatusMultipleChoices || resp.StatusCode == http.StatusUpgradeRequired:
		return nil, errors.New(target.Endpoint + " did not open a WebSocket for " + req.URL.Path +
			"; a proxy in front of the server must pass the Upgrade and Connection headers on")
	}
	return nil, c.problem(target, resp)
}
