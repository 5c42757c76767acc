package plugins

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rbac"
	"github.com/aloft-run/aloft/internal/textfile"
	"github.com/aloft-run/aloft/plugin"
)

// The protocol, which docs/plugins.md describes. Aloft makes every call: the manifest first, the shutdown last.
const (
	protocolVersion = 1

	pathManifest   = "/v1/manifest"
	pathRoutes     = "/v1/routes"
	pathMiddleware = "/v1/middleware"
	pathPolicy     = "/v1/policy"
	pathShutdown   = "/v1/shutdown"

	headerUserID   = "X-Aloft-User-Id"
	headerUserName = "X-Aloft-User-Name"
	headerUserRole = "X-Aloft-User-Role"

	// maxMessage bounds a reply in JSON, and the body of a call to a route.
	maxMessage     = 8 << 20
	defaultTimeout = 5 * time.Second
)

var secretPattern = regexp.MustCompile(`^[!-~]{16,1000}$`)

type httpParameters struct {
	URL        string        `yaml:"url"`
	SecretFile string        `yaml:"secret_file"`
	Timeout    time.Duration `yaml:"timeout"`
}

type manifest struct {
	Protocol   int            `json:"protocol"`
	Name       string         `json:"name"`
	Version    string         `json:"version"`
	Commit     string         `json:"commit"`
	Routes     []plugin.Route `json:"routes"`
	Rules      []plugin.Rule  `json:"rules"`
	Middleware []call         `json:"middleware"` // patterns
	Script     string         `json:"script"`
	Policy     bool           `json:"policy"`
	Shutdown   bool           `json:"shutdown"`
}

// process is the body of a shutdown.
type process struct {
	API    bool `json:"api"`
	Worker bool `json:"worker"`
}

type call struct {
	Method string `json:"method"`
	Path   string `json:"path"`
}

// verdict answers the middleware hook and the policy. The zero one refuses.
type verdict struct {
	Allow  bool          `json:"allow"`
	Reason string        `json:"reason"`
	Tasks  []plugin.Task `json:"tasks"` // of a policy; absent if unchanged
}

func (v verdict) reason() string {
	return fmt.Sprintf("%.2000s", cmp.Or(v.Reason, "it gives no reason"))
}

// remote is a plugin in another process.
type remote struct {
	name      string
	base      *url.URL
	secret    string
	timeout   time.Duration
	transport *http.Transport
	hooked    rbac.Blocklist // matches the calls for the middleware hook
	log       *slog.Logger
}

// httpClass is the built-in class. A relative secret_file is in dir.
func httpClass(dir string) plugin.Class {
	return plugin.NewClass("aloft.HTTP", func(ctx context.Context, host plugin.Host, p httpParameters) (*plugin.Plugin, error) {
		r, err := newRemote(p, dir)
		if err != nil {
			return nil, err
		}
		r.log = host.Log
		return r.load(ctx, process{host.API, host.Worker})
	})
}

func newRemote(p httpParameters, dir string) (*remote, error) {
	base, err := url.Parse(strings.TrimRight(p.URL, "/"))
	timeout := cmp.Or(p.Timeout, defaultTimeout)
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || base.User != nil || base.RawQuery != "" || base.Fragment != "":
		return nil, errors.New("url must be like http://127.0.0.1:8700 or https://host/prefix, with no password or query")
	case base.Scheme == "http" && base.Hostname() != "localhost" && !net.ParseIP(base.Hostname()).IsLoopback():
		return nil, errors.New("url would send the secret over the network in the clear; use https, or a loopback address")
	case timeout < time.Millisecond || timeout > policyTimeout:
		return nil, fmt.Errorf("timeout is %v; give from 1ms to %v, with the unit", timeout, policyTimeout)
	case p.SecretFile == "":
		return nil, errors.New("secret_file is missing; name a file with a secret that the plugin has too, such as the output of `openssl rand -hex 32`")
	}
	path := p.SecretFile
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(os.Getenv("HOME"), rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("secret_file: %w", err)
	}
	secret, _ := textfile.Decode(data) // what is not text fails the next check
	if secret = strings.TrimSpace(secret); !secretPattern.MatchString(secret) {
		return nil, fmt.Errorf("%s must hold from 16 to 1000 ASCII characters with no spaces; make it with `openssl rand -hex 32`", path)
	}
	// Used without a client or a proxy, so that the secret follows no redirect and goes nowhere else.
	return &remote{base: base, secret: secret, timeout: timeout, transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: timeout}).DialContext, TLSHandshakeTimeout: timeout, ResponseHeaderTimeout: timeout,
		MaxResponseHeaderBytes: 64 << 10, MaxIdleConnsPerHost: 16, DisableCompression: true,
		IdleConnTimeout: time.Second, // less than servers commonly allow, or a call could meet a closing connection
	}}, nil
}

func (r *remote) load(ctx context.Context, self process) (*plugin.Plugin, error) {
	var m manifest
	err := r.exchange(ctx, http.MethodGet, pathManifest, nil, &m)
	if m.Protocol != protocolVersion && (err == nil || m.Protocol != 0) {
		return nil, fmt.Errorf("the plugin at %s speaks protocol %d, and this Aloft speaks %d", r.base, m.Protocol, protocolVersion)
	} else if err != nil {
		return nil, fmt.Errorf("no manifest from %s: %w; start the plugin before the server, and check url and secret_file", r.base, err)
	}
	r.name = m.Name
	p := &plugin.Plugin{Name: m.Name, Version: m.Version, Commit: m.Commit, Routes: m.Routes, Rules: m.Rules, Script: m.Script}
	for i := range p.Routes {
		p.Routes[i].Handler = http.HandlerFunc(r.forward)
	}
	for _, c := range m.Middleware {
		pattern, err := rbac.Compile(rbac.Rule{Role: domain.RoleAdmin, Method: c.Method, Path: c.Path})
		if err != nil {
			return nil, fmt.Errorf("middleware: %w", err)
		}
		r.hooked, p.Middleware = append(r.hooked, pattern...), r.middleware
	}
	if m.Policy {
		p.Policy = r.policy
	}
	p.Shutdown = func(ctx context.Context) error {
		defer r.transport.CloseIdleConnections()
		if !m.Shutdown {
			return nil
		}
		return r.exchange(ctx, http.MethodPost, pathShutdown, self, nil)
	}
	return p, nil
}

func (r *remote) policy(ctx context.Context, launch *plugin.Launch) error {
	var v verdict
	if err := r.exchange(plugin.WithCaller(ctx, launch.User), http.MethodPost, pathPolicy, launch, &v); err != nil {
		r.log.Warn("a policy gave no verdict", "plugin", r.name, "error", err)
		return domain.Errorf(domain.ErrInternal, "%v", err)
	}
	if !v.Allow {
		return errors.New(v.reason())
	}
	if v.Tasks != nil {
		launch.Tasks = v.Tasks
	}
	return nil
}

// sign says that a call is Aloft's, and for whom it is made.
func (r *remote) sign(req *http.Request) {
	req.Header.Set("Authorization", "Bearer "+r.secret)
	if user := plugin.Caller(req.Context()); user.ID != "" {
		req.Header.Set(headerUserID, url.PathEscape(user.ID))
		req.Header.Set(headerUserName, url.PathEscape(user.Name))
		req.Header.Set(headerUserRole, string(user.Role))
	}
}

// exchange sends body and reads reply, as JSON. Either may be nil.
func (r *remote) exchange(ctx context.Context, method, path string, body, reply any) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, r.base.String()+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	r.sign(req)
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		return r.unreachable(err)
	}
	defer resp.Body.Close()
	data, err = io.ReadAll(io.LimitReader(resp.Body, maxMessage+1))
	switch {
	case err != nil:
		return r.unreachable(err)
	case resp.StatusCode == http.StatusUnauthorized:
		return errWrongSecret
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("its process answered %s with status %d", path, resp.StatusCode)
	case len(data) > maxMessage:
		return fmt.Errorf("its answer is over %d MiB", maxMessage>>20)
	case reply == nil:
		return nil
	}
	// A misspelt "policy" or "tasks" would let tasks through unchanged.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(reply); err != nil {
		return fmt.Errorf("its answer to %s is not the protocol's JSON: %w", path, err)
	}
	return nil
}

var errWrongSecret = errors.New("its process does not accept the shared secret")

func (r *remote) unreachable(err error) error {
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		return fmt.Errorf("its process did not answer within %v", r.timeout)
	}
	return fmt.Errorf("its process cannot be reached (%w)", err)
}
