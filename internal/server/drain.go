package server

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"
)

// drain is how an API stops without losing a call.
type drain struct {
	// notice is how long it goes on as before, while a load balancer learns that it is not ready.
	notice time.Duration
	// calls is how long a call may then take to end by itself. One that is cut is repeated by its client, and a log is resumed.
	calls time.Duration
	// uploads is the same for a call that sends files, and the most that the stop waits.
	uploads time.Duration
}

func (p *process) drain() drain {
	notice := time.Duration(p.settings.APIServer.DrainSeconds) * time.Second
	if !p.shared() { // no other server could take its calls meanwhile
		return drain{notice: notice, uploads: 2 * time.Second}
	}
	return drain{notice: notice, calls: time.Second, uploads: 20 * time.Second}
}

// gate ends the calls that outlast a drain.
type gate struct {
	http.Handler
	cut  context.Context
	open sync.RWMutex // read-held by each call, WebSockets too, which net/http does not wait for
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.open.TryRLock() {
		defer g.open.RUnlock()
	}
	if r.ContentLength == 0 || !strings.HasPrefix(r.URL.Path, "/upload") {
		ctx, end := context.WithCancel(r.Context())
		defer end()
		defer context.AfterFunc(g.cut, end)()
		r = r.WithContext(ctx)
	}
	g.Handler.ServeHTTP(w, r)
}

// attach has a server's calls watched, and returns what drains it.
func (d drain) attach(server *http.Server) (stop func()) {
	cut, cutCalls := context.WithCancel(context.Background())
	g := &gate{Handler: server.Handler, cut: cut}
	server.Handler = g
	return func() {
		server.SetKeepAlivesEnabled(false)
		time.Sleep(d.notice)
		defer time.AfterFunc(d.calls, cutCalls).Stop()
		defer cutCalls()
		ctx, cancel := context.WithTimeout(context.Background(), d.uploads)
		defer cancel()
		_ = server.Shutdown(ctx) // what has not ended by then is cut
		go func() {
			g.open.Lock()
			defer g.open.Unlock()
			cancel()
		}()
		<-ctx.Done()
	}
}
