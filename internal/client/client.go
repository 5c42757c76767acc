// Package client calls Aloft's REST API. It finds the server, and once it has
// reached it, outlasts it: a call that is cut off is sent again when the server
// is back, and a log resumes at the byte where it broke.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/version"
)

const (
	connectTimeout = 5 * time.Second
	// firstContactGrace is how long a server that has never answered may keep failing.
	firstContactGrace = 3 * time.Second
	minRetryDelay     = 10 * time.Millisecond
	maxRetryDelay     = 500 * time.Millisecond
	maxProblemSize    = 1 << 20
	bufferSize        = 256 << 10
)

// Options says how a [Client] behaves when the server is not there.
type Options struct {
	// Start lets the first call start the local server.
	Start bool
	// Notify is told, in a sentence for the user, when the server is started, lost or back.
	Notify func(message string)
}

// Client makes calls to one server, one at a time.
type Client struct {
	home       config.Home
	configured Target
	options    Options
	http       *http.Client

	local    bool // the server is the home's own, so its port may change
	attached bool // the server has been reached, so it is worth waiting for
	failures int  // since its last answer
}

// New reads the settings and the environment. It contacts and starts nothing.
func New(home config.Home, options Options) (*Client, error) {
	target, err := configured(home)
	if err != nil {
		return nil, err
	}
	if options.Notify == nil {
		options.Notify = func(string) {}
	}
	return &Client{
		home: home, configured: target, options: options, local: target.Endpoint == "",
		http: &http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment,
				// Keep-alives notice a server whose machine vanished under a quiet log.
				DialContext: (&net.Dialer{Timeout: connectTimeout, KeepAliveConfig: net.KeepAliveConfig{
					Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 4,
				}}).DialContext,
				TLSHandshakeTimeout: connectTimeout,
				DisableCompression:  true,
				ReadBufferSize:      64 << 10,
				WriteBufferSize:     64 << 10,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// outage is a failure that the server's return will mend.
type outage struct{ error }

// retry runs attempt until it ends in anything but an outage.
func (c *Client) retry(ctx context.Context, attempt func(Target) error) error {
	began, delay := time.Now(), minRetryDelay
	for {
		target, err := c.Locate(ctx)
		if err == nil {
			err = attempt(target)
		}
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		lost, ok := errors.AsType[outage](err)
		if !ok {
			return err
		}
		if c.attached {
			// One cut connection is not news.
			if c.failures++; c.failures == announceAfter {
				c.options.Notify(c.waiting(lost))
			}
		} else if err := c.giveUp(target, lost, time.Since(began)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay):
		}
		delay = min(delay*3/2, maxRetryDelay)
	}
}

// announceAfter is the number of failures in a row at which the user hears of them.
const announceAfter = 2

func (c *Client) waiting(lost outage) string {
	if c.local {
		return "Lost the local server; waiting for it to come back. If it is down, start it with `aloft api start`."
	}
	return fmt.Sprintf("Lost the server at %s (%v); waiting for it to come back. "+
		"If it is down, start it with `aloft api start` on its machine.", c.configured.Endpoint, lost)
}

// giveUp decides on a server that has never been reached.
func (c *Client) giveUp(target Target, lost outage, waited time.Duration) error {
	if c.local {
		// It holds the lock but refuses connections: it is on its way out, and then we start the next.
		if c.options.Start && waited < time.Minute {
			return nil
		}
		return fmt.Errorf("the local server at %s does not answer: %w; see %s", target.Endpoint, lost.error, c.home.LogFile())
	}
	op, _ := errors.AsType[*net.OpError](lost.error)
	if refused := op != nil && (op.Op == "dial" || op.Op == "proxyconnect"); !refused && waited < firstContactGrace {
		return nil
	}
	return fmt.Errorf("cannot reach the server at %s: %w; check that it is running, or unset ALOFT_ENDPOINT, "+
		"SKYPILOT_API_SERVER_ENDPOINT and api_server.endpoint to use a local one", target.Endpoint, lost.error)
}

// call is one HTTP request, which may be sent many times.
type call struct {
	method, path string
	body         any    // sent as it is if an io.Reader, else as JSON; nil is none
	key          string // makes a call that changes something safe to repeat
	async        bool   // do not wait for the result
}

func (call call) request(ctx context.Context, target Target) (*http.Request, error) {
	body, raw := call.body.(io.Reader)
	contentType := "application/octet-stream"
	if !raw && call.body != nil {
		data, err := json.Marshal(call.body)
		if err != nil {
			return nil, fmt.Errorf("cannot encode the call to %s: %w", call.path, err)
		}
		body, contentType = bytes.NewReader(data), "application/json"
	}
	req, err := http.NewRequestWithContext(ctx, call.method, target.Endpoint+call.path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set(rest.HeaderAPIVersion, strconv.Itoa(rest.APIVersion))
	req.Header.Set(rest.HeaderVersion, version.Version)
	req.Header.Set("User-Agent", "aloft/"+version.Version)
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if target.Token != "" {
		req.Header.Set("Authorization", "Bearer "+target.Token)
	}
	if call.key != "" {
		req.Header.Set(rest.HeaderIdempotencyKey, call.key)
	}
	if !call.async {
		req.Header.Set(rest.HeaderPrefer, rest.PreferWait)
	}
	return req, nil
}

// send makes one attempt, and returns a reply only if it is a success.
func (c *Client) send(ctx context.Context, target Target, call call) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := call.request(ctx, target)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	// A tunnel or a proxy accepts connections for a dead server too, so that alone
	// proves little. But a change that may have arrived has to be seen through.
	if connected.Load() && (c.local || call.key != "") {
		c.attached = true
	}
	if err != nil {
		return nil, transportError(target, err)
	}
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		_ = resp.Body.Close()
		return nil, outage{errors.New(resp.Status)}
	}
	if c.failures >= announceAfter {
		c.options.Notify("The server is back.")
	}
	c.attached, c.failures = true, 0
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, problem(target, resp)
	}
	return resp, nil
}

func transportError(target Target, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("cannot talk securely to %s: %w; check the endpoint, or name your authority's certificate in SSL_CERT_FILE",
			target.Endpoint, err)
	}
	return outage{err}
}

// problem turns an HTTP error into a [domain.Error] if the server explained it.
func problem(target Target, resp *http.Response) error {
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxProblemSize))
	if err != nil {
		return outage{err}
	}
	var body struct {
		rest.Problem
		Message string `json:"message"` // of a version mismatch
	}
	_ = json.Unmarshal(data, &body) // a proxy's page leaves it empty
	switch {
	case resp.StatusCode == http.StatusUnauthorized && target.Token == "":
		return domain.Errorf(domain.ErrForbidden, "the server at %s wants a token; set ALOFT_TOKEN to what "+
			"`aloft api token` prints on its machine", target.Endpoint)
	case resp.StatusCode == http.StatusUnauthorized:
		return domain.Errorf(domain.ErrForbidden, "the server at %s refused the token; correct or remove ALOFT_TOKEN, "+
			"SKYPILOT_SERVICE_ACCOUNT_TOKEN and api_server.service_account_token", target.Endpoint)
	case body.Detail != "":
		return &domain.Error{Kind: body.Type, Message: body.Detail}
	case body.Message != "":
		return &domain.Error{Kind: body.Type, Message: body.Message}
	}
	return notAloft(target, resp.Request.URL.Path, strings.TrimSpace(resp.Status+" "+resp.Header.Get("Location")))
}

func notAloft(target Target, path, answer string) error {
	return fmt.Errorf("%s answered %s with %s; check that the endpoint is an Aloft server of this version", target.Endpoint, path, answer)
}

// exchange makes one attempt at a call whose reply is JSON.
func exchange[T any](ctx context.Context, c *Client, target Target, call call) (result T, err error) {
	resp, err := c.send(ctx, target, call)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return result, outage{err}
	}
	if err := json.Unmarshal(data, &result); err != nil {
		return result, notAloft(target, resp.Request.URL.Path, fmt.Sprintf("something unreadable (%v)", err))
	}
	return result, nil
}

// do sees a call through.
func do[T any](ctx context.Context, c *Client, call call) (result T, err error) {
	err = c.retry(ctx, func(target Target) (err error) {
		result, err = exchange[T](ctx, c, target, call)
		return err
	})
	return result, err
}
