package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
)

// Target is a server and the way in.
type Target struct {
	Endpoint string
	Token    string
	PID      int // zero unless it is the home's own server

	password *url.Userinfo // in place of a token, to sign in
}

// route is what the user has set of the way to a server. Any part may be empty.
type route struct {
	Target
	origin             string // of the token, to follow "the token" in a message
	caFile, cookieFile string
}

// configured takes each part from the options, else the environment, else a login, else the settings.
func configured(home config.Home, options Options) (r route, err error) {
	settings, err := home.Settings()
	if err != nil {
		return r, err
	}
	sessions, err := ReadSessions(home)
	if err != nil {
		return r, err
	}
	set := settings.APIServer
	if !options.Local {
		if r.Endpoint, err = CleanEndpoint(cmp.Or(options.Endpoint, EndpointOfEnvironment(), sessions.Current, set.Endpoint)); err != nil {
			return r, fmt.Errorf("%w (it is from ALOFT_ENDPOINT, SKYPILOT_API_SERVER_ENDPOINT or api_server.endpoint)", err)
		}
	}
	session := sessions.Servers[r.Endpoint]
	r.caFile = cmp.Or(options.CAFile, session.CAFile)
	if r.caFile == "" && set.CAFile != "" {
		if r.caFile = set.CAFile; !filepath.IsAbs(r.caFile) && !strings.HasPrefix(r.caFile, "~/") {
			r.caFile = home.Path(r.caFile)
		}
	}
	r.cookieFile = cmp.Or(options.CookieFile, os.Getenv(CookieFileVariable), session.CookieFile)
	beside, _ := CleanEndpoint(set.Endpoint) // a bad one matches no server
	switch {
	case options.Endpoint != "":
	case TokenVariable() != "":
		r.Token, r.origin = os.Getenv(TokenVariable()), " in "+TokenVariable()
	case session.Token != "":
		r.Token, r.origin = session.Token, " that `aloft api login` saved"
	case set.Token != "" && (set.Endpoint == "" || beside != "" && beside == r.Endpoint):
		r.Token, r.origin = set.Token, " in api_server.service_account_token"
	}
	r.Token, err = CleanToken(r.Token)
	return r, err
}

// EndpointOfEnvironment returns the endpoint that a variable sets, as it is written there.
func EndpointOfEnvironment() string {
	return cmp.Or(os.Getenv("ALOFT_ENDPOINT"), os.Getenv("SKYPILOT_API_SERVER_ENDPOINT"))
}

// TokenVariable names the variable that holds a token, if one does.
func TokenVariable() string {
	for _, name := range []string{"ALOFT_TOKEN", "SKYPILOT_SERVICE_ACCOUNT_TOKEN"} {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return ""
}

// CleanToken drops the spaces around a token, and refuses one that no header can carry.
func CleanToken(token string) (string, error) {
	if token = strings.TrimSpace(token); strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", errors.New("the token holds a line break or another odd character; give the token alone")
	}
	return token, nil
}

// CleanEndpoint returns the one spelling of an endpoint, or "" for none.
func CleanEndpoint(endpoint string) (string, error) {
	if endpoint = strings.TrimSpace(endpoint); endpoint == "" {
		return "", nil
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(endpoint, "?#") {
		// Not quoted: it may hold a password.
		return "", errors.New("the endpoint is not a plain URL; write it as http://HOST:PORT or https://HOST, " +
			"and give a password or a token to `aloft api login`")
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

// ExpandPath makes a path absolute, as far as it can. It may start with ~/.
func ExpandPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

// trusting adds the authorities in a file to the system's.
func trusting(caFile string) (*tls.Config, error) {
	pem, err := os.ReadFile(ExpandPath(caFile))
	if err != nil {
		return nil, fmt.Errorf("cannot read the authority's certificate: %w; correct api_server.ca_file, or `aloft api login --ca-file`", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s holds no certificate; give a PEM file, which has the line -----BEGIN CERTIFICATE-----", caFile)
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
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
			return c.configured.Target, nil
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
