// Package link logs a user in to a machine by SSH, once, and starts the relay
// there. A link is one connection with one session; package relay does
// everything else through it. A [Keeper] holds the link of one user and site.
//
// An unreachable host gives a plain error, since that may pass. What the user
// must mend gives a *domain.Error.
package link

import (
	"context"
	"io"
	"time"

	"github.com/aloft-run/aloft/internal/hostkeys"
)

// Options says where a link leads.
type Options struct {
	// Site is the Host entry in Config, and the name that `aloft login` takes.
	Site string
	// Config is the path of a file in OpenSSH's syntax. It is read at each login.
	Config string
	// Target, if set, says at each login where it goes. Site is then only a name, and Config need not exist.
	Target func() (Target, error)
	// LongestPause, if set, caps the pause after logins that could not reach the host.
	LongestPause time.Duration
	// HostKeys is Aloft's own record, which takes the keys of new hosts.
	HostKeys hostkeys.Record
	// System runs the system's ssh in place of the built-in client.
	System bool
	// AgentDir is the first place to try for the agent on the host: absolute, or
	// under "~/". Empty means only the usual places.
	AgentDir string
	// Agent returns the path, on this machine, of the Linux agent for a GOARCH.
	Agent func(arch string) (path string, err error)
	// OnChange, if set, is called with true when the site comes to need a login, and
	// with false after each login. Calls come one at a time, and must not call Get or Close.
	OnChange func(needsLogin bool)
}

type (
	terminalKey struct{}
	opener      = func(context.Context) (io.ReadWriteCloser, error)
)

// WithTerminal returns a context in which a login may ask the user questions.
// open returns the user's terminal in raw mode. It is called at most once for a
// login: at the first question or, if the site's last question found nobody, before
// dialling. The terminal is closed when the login is over, which must interrupt a Read.
func WithTerminal(ctx context.Context, open func(context.Context) (io.ReadWriteCloser, error)) context.Context {
	return context.WithValue(ctx, terminalKey{}, open)
}

func terminalOf(ctx context.Context) opener {
	open, _ := ctx.Value(terminalKey{}).(opener)
	return open
}
