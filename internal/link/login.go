package link

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/hostkeys"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/relay/protocol"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

const (
	defaultConnectTimeout = 30 * time.Second
	// stepTimeout bounds each later wait for the host: long enough for a push to a phone, or slow startup files.
	stepTimeout = 2 * time.Minute

	defaultAliveInterval = 15 * time.Second
	defaultAliveCount    = 3
)

// login is one try at making a link. One goroutine drives it, except where noted.
type login struct {
	options Options
	route   route
	// ctx has the caller's values, and ends when the link does. All that the link holds is closed then.
	ctx      context.Context
	abort    context.CancelCauseFunc
	terminal *terminal
	keys     keyring

	reached     bool         // a host has seen this login, and may count it
	certificate *certificate // the one in use that expires first

	mu       sync.Mutex // guards watchdog
	watchdog *time.Timer
}

// session is a POSIX shell on the host.
type session struct {
	stdin  io.Writer
	stdout io.Reader
	stderr *protocol.Tail
	known  *hostkeys.File // nil for the built-in client, which records a key as it sees it
	// ended waits for a session whose output has ended. It returns why, unless the shell simply exited.
	ended func() error
}

// remoteCommand is all that the user's login shell sees. Every shell reads it alike.
const remoteCommand = "exec /bin/sh"

func newLogin(life, caller context.Context, options Options, asking func()) *login {
	l := &login{options: options}
	l.ctx, l.abort = context.WithCancelCause(context.WithoutCancel(caller))
	stop := context.AfterFunc(life, func() { l.abort(ErrClosed) })
	context.AfterFunc(l.ctx, func() { stop() })
	l.terminal = newTerminal(caller, l, asking)
	if life.Err() != nil {
		l.abort(ErrClosed)
	}
	return l
}

// connect logs in. With terminalFirst it leaves the site alone unless somebody is there to answer.
func (l *login) connect(terminalFirst bool) (*relay.Client, error) {
	if terminalFirst && !l.terminal.summon() {
		err := needsLogin(l.options.Site)
		l.abort(err)
		return nil, err
	}
	client, err := l.startRelay()
	l.unwatch()
	l.terminal.close()
	if err != nil {
		l.abort(err)
		return nil, context.Cause(l.ctx) // an earlier abort is the cause of whatever failed after it
	}
	return client, nil
}

func (l *login) startRelay() (*relay.Client, error) {
	var err error
	if l.route, err = findRoute(l.options); err != nil {
		return nil, err
	}
	for _, warning := range l.route.warnings {
		if !l.route.System {
			progress.Warn(l.ctx, "%s", warning)
		}
	}
	open := l.openBuiltIn
	if l.route.System {
		open = l.openSystem
	}
	s, err := open(l.route.host)
	if err != nil {
		return nil, err
	}
	rest, err := l.bootstrap(s)
	if s.known != nil { // even a login that failed has seen the host's key
		err = cmp.Or(s.known.Collect(l.ctx), err)
	}
	if err != nil {
		return nil, err
	}
	return relay.Connect(l.ctx, carrier{Reader: rest, Writer: s.stdin, abort: l.abort})
}

// carrier is the relay's standard input and output. Closing it ends the link.
type carrier struct {
	io.Reader
	io.Writer
	abort context.CancelCauseFunc
}

func (c carrier) Close() error {
	c.abort(ErrClosed)
	return nil
}

// own closes c when the link ends.
func (l *login) own(c io.Closer) { context.AfterFunc(l.ctx, func() { c.Close() }) }

// watch aborts the login unless watch or unwatch is called again within limit. Any goroutine may call it.
func (l *login) watch(limit time.Duration, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchdog != nil {
		l.watchdog.Stop()
	}
	l.watchdog = time.AfterFunc(limit, func() {
		l.abort(fmt.Errorf("%s within %s", fmt.Sprintf(format, args...), limit))
	})
}

func (l *login) unwatch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchdog != nil {
		l.watchdog.Stop()
	}
}

// describe names a host in a message.
func describe(h sshconfig.Host) string {
	if strings.EqualFold(h.Alias, h.HostName) {
		return h.Addr()
	}
	return fmt.Sprintf("%s (%s)", h.Alias, h.Addr())
}
