package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/version"
)

// call is one HTTP request, which may be sent many times.
type call struct {
	method, path string
	body         any    // sent as it is if an io.Reader, else as JSON; nil is none
	contentType  string // of an io.Reader; empty is plain bytes
	key          string // makes a call that changes something safe to repeat
	async        bool   // do not wait for the result
}

func (call call) request(ctx context.Context, target Target) (*http.Request, error) {
	body, raw := call.body.(io.Reader)
	contentType := cmp.Or(call.contentType, "application/octet-stream")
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
	req.Header.Set("User-Agent", rest.UserAgent+version.Version)
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if target.Token != "" {
		req.Header.Set("Authorization", "Bearer "+target.Token)
	} else if password, ok := target.password.Password(); ok {
		req.SetBasicAuth(target.password.Username(), password)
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
	if c.options.Workspace != "" {
		req.Header.Set(rest.HeaderWorkspace, c.options.Workspace)
	}
	resp, err := c.roundTrip(req, target)
	// A tunnel or a proxy accepts connections for a dead server too, so that alone
	// proves little. But a change that may have arrived has to be seen through.
	if connected.Load() && (c.local || call.key != "") {
		c.attached = true
	}
	if err != nil {
		return nil, err
	}
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		defer resp.Body.Close()
		var problem rest.Problem
		if json.NewDecoder(io.LimitReader(resp.Body, maxProblemSize)).Decode(&problem) == nil && problem.Detail != "" {
			return nil, outage{notNow(problem.Detail)}
		}
		return nil, outage{errors.New(resp.Status)}
	}
	if c.failures >= announceAfter {
		c.options.Notify("The server is back.")
	}
	c.attached, c.failures = true, 0
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, c.problem(target, resp)
	}
	return resp, nil
}

// roundTrip waits as long as a reply takes. But an endpoint that has never spoken,
// and is slow to, must at least answer a health check.
func (c *Client) roundTrip(req *http.Request, target Target) (*http.Response, error) {
	if !c.attached && !c.local {
		ctx, abort := context.WithCancelCause(req.Context())
		req = req.WithContext(ctx)
		probing, stopProbing := context.WithCancel(ctx)
		defer stopProbing()
		defer time.AfterFunc(time.Second, func() {
			if !c.speaks(probing, target) && probing.Err() == nil {
				abort(fmt.Errorf("%w within %v", errSilent, connectTimeout))
			}
		}).Stop()
	}
	resp, err := c.http.Do(req)
	if errors.Is(err, errSilent) {
		return nil, unreachable(target, context.Cause(req.Context()))
	} else if err != nil {
		return nil, transportError(target, err)
	}
	return resp, nil
}

var errSilent = errors.New("no answer")

// speaks reports whether a health check ends, well or badly, in good time.
func (c *Client) speaks(ctx context.Context, target Target) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout-time.Second)
	defer cancel()
	if req, err := get("/api/health", nil).request(ctx, target); err == nil {
		if resp, err := c.http.Do(req); err == nil {
			_ = resp.Body.Close()
		}
	}
	return ctx.Err() == nil
}

func transportError(target Target, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, misnamed := errors.AsType[x509.HostnameError](err); misnamed {
		return fmt.Errorf("cannot talk securely to %s: %w; use a name that the certificate has", target.Endpoint, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("cannot talk securely to %s: %w; check the endpoint, or name your authority's certificate with `aloft api login --ca-file`",
			target.Endpoint, err)
	}
	return outage{err}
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
