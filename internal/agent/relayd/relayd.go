// Package relayd is `aloft-agent relay`: the far end of package relay. It acts
// with the rights of the user who logged in, and opens no port.
package relayd

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/user"
	"runtime"
	"sync"

	"github.com/hashicorp/yamux"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

type server struct {
	life context.Context
	info protocol.Info
	// environment is the user's login environment. The first call waits until it is known.
	environment func() environment
	// children is held for reading while a process lives, so that the relay can outlast them all.
	children sync.RWMutex

	mu    sync.Mutex
	pipes map[uint32]context.CancelFunc // hangs up
}

// Serve relays until carrier or ctx ends, and then ends every command that it started.
//
// It starts the running program again: main must call [PrintEnvironment] when
// its argument is [EnvironmentArg].
func Serve(ctx context.Context, carrier io.ReadWriteCloser) error {
	info, err := describe()
	if err != nil {
		return err
	}
	if _, err := io.WriteString(carrier, protocol.Greeting); err != nil {
		return err
	}
	session, err := protocol.Mux(carrier, yamux.Server)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &server{life: ctx, info: info, pipes: map[uint32]context.CancelFunc{}}
	s.environment = sync.OnceValue(func() environment { return s.captureEnvironment(ctx) })
	go s.environment()
	go func() {
		defer cancel()
		_ = (&http.Server{ // it can only say that the session has ended
			Handler:     s.routes(),
			BaseContext: func(net.Listener) context.Context { return ctx },
			ErrorLog:    log.New(io.Discard, "", 0),
		}).Serve(listener{session})
	}()
	select {
	case <-ctx.Done():
	case <-session.CloseChan():
		cancel()
	}
	s.children.Lock() // for good: nothing more is to start
	return nil
}

type listener struct{ *yamux.Session }

func (l listener) Accept() (net.Conn, error) {
	stream, err := l.AcceptStream()
	if err != nil {
		return nil, net.ErrClosed
	}
	return &protocol.Conn{Stream: stream}, nil
}

func describe() (info protocol.Info, err error) {
	// sshd's variables come first: a static program cannot look up LDAP accounts.
	info = protocol.Info{User: os.Getenv("USER"), UID: os.Getuid(), Arch: runtime.GOARCH}
	if me, err := user.Current(); info.User == "" && err == nil {
		info.User = me.Username
	}
	if info.Home, err = os.UserHomeDir(); err != nil {
		return info, err
	}
	if info.Hostname, err = os.Hostname(); err != nil {
		return info, err
	}
	info.Agent, err = os.Executable()
	return info, err
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	for path, handler := range map[string]http.HandlerFunc{
		protocol.PathInfo:    wire.Handle(func(context.Context, struct{}) (protocol.Info, error) { return s.info, nil }),
		protocol.PathRun:     wire.Handle(s.run),
		protocol.PathStream:  s.pipeTo(s.startStream),
		protocol.PathDial:    s.pipeTo(s.dial),
		protocol.PathHangUp:  wire.Handle(s.hangUp),
		protocol.PathWrite:   wire.Handle(s.writeFile),
		protocol.PathRead:    wire.Handle(s.readFiles),
		protocol.PathAwait:   wire.Handle(s.await),
		protocol.PathRemove:  wire.Handle(s.remove),
		protocol.PathInstall: wire.Handle(s.installAgent),

		wire.PathPoll:      s.poll,
		wire.PathLog:       s.readLog,
		wire.PathSyncPlan:  s.sync,
		wire.PathSyncApply: s.sync,
	} {
		mux.Handle("POST "+path, handler)
	}
	return mux
}

func (s *server) records(r *http.Request) (statedir.Records, error) {
	dir, err := s.path(r.URL.Query().Get(protocol.QueryStateDir))
	if err == nil {
		refresh(dir, map[string]bool{})
	}
	return statedir.Records(dir), err
}

func (s *server) poll(w http.ResponseWriter, r *http.Request) {
	wire.Handle(func(ctx context.Context, p agentapi.PollRequest) (agentapi.Changes, error) {
		records, err := s.records(r)
		if err != nil {
			return agentapi.Changes{}, err
		}
		for job := range p.Cursor.Logs {
			reopen(statedir.LogPath(string(records), job))
		}
		return records.Poll(ctx, p.Cursor, p.Wait)
	})(w, r)
}

func (s *server) readLog(w http.ResponseWriter, r *http.Request) {
	text, err := s.openLog(r)
	if err != nil {
		wire.WriteError(w, err)
		return
	}
	defer text.Close()
	// A caller that has left still takes what is sent, so writing would not fail.
	defer context.AfterFunc(r.Context(), func() { text.Close() })()
	if _, err := io.Copy(w, text); err != nil {
		panic(http.ErrAbortHandler) // so that the caller sees a failure, and not a short log
	}
}

func (s *server) openLog(r *http.Request) (io.ReadCloser, error) {
	part, err := wire.Read[wire.LogRange](r)
	if err != nil {
		return nil, err
	}
	records, err := s.records(r)
	if err != nil {
		return nil, err
	}
	return records.ReadLog(r.Context(), part.Job, part.Offset, part.Length)
}

func (s *server) sync(w http.ResponseWriter, r *http.Request) {
	var h home.Home
	var err error
	h.Dir, err = s.path(r.URL.Query().Get(protocol.QueryHome))
	if login := r.URL.Query().Get(protocol.QueryLoginHome); err == nil && login != "" {
		h.Login, err = s.path(login)
	}
	if err != nil {
		wire.WriteError(w, err)
		return
	}
	h.SyncHandler().ServeHTTP(w, r)
}
