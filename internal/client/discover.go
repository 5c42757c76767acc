package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
)

// Target is a server and the way in.
type Target struct {
	Endpoint string
	Token    string
	PID      int // zero unless it is the home's own server
}

// configured returns the endpoint and the token that the user set. Either may be empty.
func configured(home config.Home) (Target, error) {
	settings, err := home.Settings()
	if err != nil {
		return Target{}, err
	}
	target := Target{
		Endpoint: strings.TrimSpace(cmp.Or(os.Getenv("ALOFT_ENDPOINT"), os.Getenv("SKYPILOT_API_SERVER_ENDPOINT"), settings.APIServer.Endpoint)),
		Token:    strings.TrimSpace(cmp.Or(os.Getenv("ALOFT_TOKEN"), os.Getenv("SKYPILOT_SERVICE_ACCOUNT_TOKEN"), settings.APIServer.Token)),
	}
	if strings.ContainsFunc(target.Token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return target, errors.New("the token holds a line break or another odd character; set ALOFT_TOKEN to the token alone")
	}
	if target.Endpoint == "" {
		return target, nil
	}
	u, err := url.Parse(target.Endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		// Not quoted: it may hold a password.
		return target, errors.New("the endpoint (ALOFT_ENDPOINT, SKYPILOT_API_SERVER_ENDPOINT or api_server.endpoint) " +
			"is not a plain URL; write it as http://HOST:PORT or https://HOST, and put the token in ALOFT_TOKEN")
	}
	target.Endpoint = strings.TrimRight(target.Endpoint, "/")
	return target, nil
}

// Configured returns the endpoint that the user set, or "" for the local server.
func (c *Client) Configured() string { return c.configured.Endpoint }

// Locate says where the next call will go. It starts the local server if that
// is the one to use, [Options.Start] is set and no call has reached it yet.
func (c *Client) Locate(ctx context.Context) (Target, error) {
	server, err := localserver.Find(c.home)
	if !c.local {
		// Not left to the resolver: on ::1 that port may be someone else's.
		endpoint := strings.Replace(c.configured.Endpoint, "//localhost:", "//127.0.0.1:", 1)
		if err != nil || endpoint != server.Endpoint {
			return c.configured, nil
		}
		c.local = true
	}
	if err != nil && c.options.Start && !c.attached && c.configured.Endpoint == "" {
		var started bool
		if server, started, err = localserver.Start(ctx, c.home); err != nil {
			return Target{}, err
		}
		if c.attached = true; started {
			c.options.Notify(fmt.Sprintf("Started the local server at %s.", server.Endpoint))
		}
	}
	if c.attached && (errors.Is(err, localserver.ErrNotRunning) || errors.Is(err, localserver.ErrStarting)) {
		return Target{}, outage{err}
	} else if err != nil {
		return Target{}, err
	}
	target := Target{Endpoint: server.Endpoint, Token: c.configured.Token, PID: server.PID}
	if target.Token == "" {
		target.Token, err = localserver.Token(c.home)
	}
	return target, err
}
