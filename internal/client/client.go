// Package client calls Aloft's REST API. It finds the server, and once it has
// reached it, outlasts it: a call that is cut off is sent again when the server
// is back, and a log resumes at the byte where it broke.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/waits"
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

// Options says which server a [Client] calls, and how it behaves when that is not there.
type Options struct {
	// Start lets the first call start the local server.
	Start bool
	// Notify is told, in a sentence for the user, when the server is started, lost or back.
	Notify func(message string)

	// Workspace is that of the calls. Empty leaves it to ALOFT_WORKSPACE and the settings.
	Workspace string

	// Local picks the home's own server, whatever endpoint is set.
	Local bool
	// Endpoint picks a server to log in to or out of, and no token that is set goes to it.
	Endpoint string
	// These two override the files that are set.
	CAFile, CookieFile string
}

// Client makes calls to one server, one at a time. For calls side by side, see [Client.Fork].
type Client struct {
	home       config.Home
	configured route
	cookies    cookieFile // zero if no endpoint is set
	options    Options
	http       *http.Client

	local    bool // the server is the home's own, so its port may change
	attached bool // the server has been reached, so it is worth waiting for
	failures int  // since its last answer
}

// New reads the settings and the environment. It contacts and starts nothing.
func New(home config.Home, options Options) (*Client, error) {
	target, err := configured(home, options)
	if err != nil {
		return nil, err
	}
	if options.Workspace, err = chosenWorkspace(home, options.Workspace); err != nil {
		return nil, err
	}
	if options.Notify == nil {
		options.Notify = func(string) {}
	}
	c := &Client{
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
	}
	if !c.local {
		c.cookies = readCookies(target.cookieFile)
		c.http.Jar = c.cookies.jar
	}
	if options.CookieFile != "" && c.cookies.fault != nil {
		return nil, fmt.Errorf("cannot use the cookie file %s: %w", options.CookieFile, c.cookies.fault)
	}
	if target.caFile != "" && strings.HasPrefix(target.Endpoint, "https:") {
		c.http.Transport.(*http.Transport).TLSClientConfig, err = trusting(target.caFile)
	}
	return c, err
}

// Fork returns a client for calls made alongside c's. It must not be called during one of
// those. It neither starts the server nor tells of its loss, which c does.
func (c *Client) Fork() *Client {
	fork := *c
	fork.options = Options{Notify: func(string) {}, Workspace: c.options.Workspace}
	return &fork
}

// outage is a failure that the server's return will mend.
type outage struct{ error }

// notNow is an outage that the server itself has explained.
type notNow string

func (n notNow) Error() string {
	cause, _, _ := strings.Cut(string(n), ";") // the rest says to try again
	return cause
}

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
		if !waits.Sleep(ctx, delay) {
			return ctx.Err()
		}
		delay = min(delay*3/2, maxRetryDelay)
	}
}

// announceAfter is the number of failures in a row at which the user hears of them.
const announceAfter = 2

func (c *Client) waiting(lost outage) string {
	if cause, ok := errors.AsType[notNow](lost.error); ok {
		return fmt.Sprintf("Waiting, since %v.", cause)
	}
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
	if why, ok := errors.AsType[notNow](lost.error); ok {
		return errors.New(string(why))
	}
	return unreachable(target, lost.error)
}

func unreachable(target Target, cause error) error {
	return fmt.Errorf("cannot reach the server at %s: %w; check that it is running, or unset ALOFT_ENDPOINT, "+
		"SKYPILOT_API_SERVER_ENDPOINT and api_server.endpoint and run `aloft api logout` to use a local one", target.Endpoint, cause)
}
