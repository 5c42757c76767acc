package plugins

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"path"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// passedHeaders are all that another process gets of a caller's. An auth proxy's credentials may have any name.
var passedHeaders = strings.Fields(`Accept Accept-Encoding Accept-Language Content-Type Content-Encoding User-Agent Origin
	Range If-Range If-Match If-None-Match If-Modified-Since If-Unmodified-Since Last-Event-Id
	Connection Upgrade Sec-Websocket-Key Sec-Websocket-Version Sec-Websocket-Extensions Sec-Websocket-Protocol`)

// forward serves a route from the other process.
func (r *remote) forward(w http.ResponseWriter, req *http.Request) {
	// The other process might read such a path as another route than the one whose role was checked.
	if p := req.URL.Path; path.Clean(p) != strings.TrimSuffix(p, "/") || strings.ContainsAny(p, `\;`) || strings.Contains(strings.ToLower(req.URL.RawPath), "%2f") {
		refuse(w, http.StatusBadRequest, domain.ErrInvalid, `the path has a dot segment, an empty one, an escaped slash, a \ or a semicolon; write it plainly`)
		return
	}
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			refuse(w, http.StatusRequestEntityTooLarge, domain.ErrTooLarge, fmt.Sprintf("the body is over %d MiB, which is the most that a plugin is sent", maxMessage>>20))
		} else if errors.Is(err, errWrongSecret) {
			r.down(w, err)
		} else {
			r.down(w, r.unreachable(err))
		}
	}
	if req.ContentLength > maxMessage {
		fail(w, req, &http.MaxBytesError{})
		return
	}
	req.Body = http.MaxBytesReader(w, req.Body, maxMessage)
	proxy := httputil.ReverseProxy{
		Transport: r.transport, FlushInterval: -1, ErrorHandler: fail, ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelWarn),
		Rewrite: func(p *httputil.ProxyRequest) {
			to := *r.base
			to.Path, to.RawPath, to.RawQuery = to.Path+pathRoutes+p.In.URL.Path, "", p.Out.URL.RawQuery
			passed := http.Header{}
			for _, name := range passedHeaders {
				if values := p.Out.Header[name]; values != nil {
					passed[name] = values
				}
			}
			p.Out.URL, p.Out.Host, p.Out.Header, p.Out.Trailer = &to, "", passed, nil
			r.sign(p.Out)
		},
		ModifyResponse: func(resp *http.Response) error {
			if resp.Header.Del("Set-Cookie"); resp.StatusCode == http.StatusUnauthorized {
				return errWrongSecret // which the caller would take to be about their own token
			}
			return nil
		},
	}
	proxy.ServeHTTP(w, req)
}

// middleware asks the other process about each call that its manifest has a pattern for.
func (r *remote) middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		v := verdict{Allow: true}
		for _, spelling := range []string{req.URL.Path, path.Clean(req.URL.Path), req.URL.EscapedPath()} {
			if _, hooked := r.hooked.Denial(domain.RoleAdmin, req.Method, spelling); hooked {
				v.Allow = false
			}
		}
		if !v.Allow {
			if err := r.exchange(req.Context(), http.MethodPost, pathMiddleware, call{req.Method, req.URL.Path}, &v); err != nil {
				r.down(w, err)
				return
			}
		}
		if !v.Allow {
			refuse(w, http.StatusForbidden, domain.ErrForbidden, fmt.Sprintf("the plugin %s refuses the call: %s", r.name, v.reason()))
			return
		}
		next.ServeHTTP(w, req)
	})
}

func (r *remote) down(w http.ResponseWriter, err error) {
	r.log.Warn("a call to a plugin failed", "plugin", r.name, "error", err)
	// Not 502, which clients take for a server that is restarting.
	refuse(w, http.StatusInternalServerError, domain.ErrInternal, fmt.Sprintf("this call needs the plugin %s, but %v; tell an admin", r.name, err))
}

func refuse(w http.ResponseWriter, status int, kind domain.ErrorKind, detail string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(rest.Problem{Type: kind, Detail: detail}) // the client may be gone
}
