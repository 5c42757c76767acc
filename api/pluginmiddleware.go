package api

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/plugin"
)

// passage carries a call through the plugins' middleware, which knows only net/http.
type passage struct {
	mu    sync.Mutex   // held while our handler runs, which middleware may have it do in another goroutine
	c     echo.Context // nil once the call is over: Echo reuses it
	outer *echo.Response
}

type passageKey struct{}

// extend puts the plugins' middleware around a handler whose caller has passed the route's rule.
func (s *server) extend(next echo.HandlerFunc) echo.HandlerFunc {
	if !slices.ContainsFunc(s.Plugins.Plugins, func(p plugin.Plugin) bool { return p.Middleware != nil }) {
		return next
	}
	var chain http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, ok := r.Context().Value(passageKey{}).(*passage)
		if !ok {
			http.Error(w, "a plugin's middleware dropped the request's context; tell an admin", http.StatusInternalServerError)
			return
		}
		p.resume(next, w, r)
	})
	for _, p := range slices.Backward(s.Plugins.Plugins) {
		if p.Middleware != nil {
			chain = p.Middleware(chain)
		}
	}
	return func(c echo.Context) error {
		p, request := &passage{c: c, outer: c.Response()}, withCaller(c)
		defer func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.c = nil
		}()
		chain.ServeHTTP(p.outer, request.WithContext(context.WithValue(request.Context(), passageKey{}, p)))
		return nil
	}
}

// resume runs our handler. It writes a failure out here, so that the middleware sees the real reply.
func (p *passage) resume(handler echo.HandlerFunc, w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.c == nil {
		return
	}
	p.c.SetRequest(r)
	if w != http.ResponseWriter(p.outer) {
		p.c.SetResponse(echo.NewResponse(wrapped{w, p.outer}, p.c.Echo()))
		defer p.c.SetResponse(p.outer)
	}
	if err := handler(p.c); err != nil {
		noteOutcome(r.Context(), err)
		p.c.Error(err)
	}
}

// wrapped is a middleware's writer, with the abilities that streams and WebSockets need and that wrappers often lose.
type wrapped struct {
	http.ResponseWriter
	outer http.ResponseWriter
}

func (w wrapped) Unwrap() http.ResponseWriter { return w.outer }

func (w wrapped) Flush() {
	if errors.Is(http.NewResponseController(w.ResponseWriter).Flush(), http.ErrNotSupported) {
		_ = http.NewResponseController(w.outer).Flush() // the next write finds out
	}
}

func (w wrapped) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if errors.Is(err, http.ErrNotSupported) {
		return http.NewResponseController(w.outer).Hijack()
	}
	return conn, buffers, err
}
