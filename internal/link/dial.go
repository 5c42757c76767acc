package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay/protocol"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

// keyExchanges adds to x/crypto's defaults those with larger groups, which are all that some hardened hosts take.
var keyExchanges = append(ssh.SupportedAlgorithms().KeyExchanges, ssh.InsecureKeyExchangeDH14SHA1)

// connection is an SSH connection that has logged in.
type connection struct {
	*ssh.Client
	wire *watchedConn
}

func (l *login) openBuiltIn(h sshconfig.Host) (session, error) {
	c, err := l.dial(h, true)
	l.terminal.close()
	l.keys.forget()
	if err != nil {
		return session{}, err
	}
	// The last hop's pings pass through the others, and so watch those too.
	go func() {
		ping := func() { _, _, _ = c.SendRequest("keepalive@openssh.com", true, nil) } // only the silence matters
		if keepAlive(l.ctx, h, &c.wire.heard, ping) {
			l.abort(fmt.Errorf("%s has fallen silent", describe(h)))
		}
	}()

	l.watch(stepTimeout, "%s did not start a session", describe(h))
	remote, err := c.NewSession()
	if err != nil {
		return session{}, fmt.Errorf("open a session on %s: %w", describe(h), err)
	}
	s := session{stderr: &protocol.Tail{}}
	remote.Stderr = s.stderr
	s.ended = func() error {
		err := remote.Wait()
		if _, exited := errors.AsType[*ssh.ExitError](err); exited || err == nil {
			return nil
		}
		return fmt.Errorf("the connection to %s dropped", describe(h))
	}
	var errIn, errOut error
	s.stdin, errIn = remote.StdinPipe()
	s.stdout, errOut = remote.StdoutPipe()
	if err := errors.Join(errIn, errOut, remote.Start(remoteCommand)); err != nil {
		return session{}, fmt.Errorf("start a shell on %s: %w", describe(h), err)
	}
	return s, nil
}

// dial logs in to a host, and first to its jump hosts.
func (l *login) dial(h sshconfig.Host, last bool) (*connection, error) {
	var via *connection
	if h.Jump != nil {
		var err error
		if via, err = l.dial(*h.Jump, false); err != nil {
			return nil, err
		}
	}
	if len(h.SystemOnly) > 0 {
		progress.Warn(l.ctx, "%s: the built-in SSH client ignores %s; if the site needs that, set it to use the system's ssh",
			h.Alias, strings.Join(h.SystemOnly, ", "))
	}
	auth := &authenticator{login: l, host: h, last: last}
	c, err := l.handshake(h, via, auth)
	if auth.crowdedOut {
		return l.handshake(h, via, &authenticator{login: l, host: h, last: last, namedKeysOnly: true})
	}
	return c, err
}

func (l *login) handshake(h sshconfig.Host, via *connection, auth *authenticator) (*connection, error) {
	known, err := loadKnownHosts(l.ctx, h, l.options.HostKeys)
	if err != nil {
		return nil, err
	}
	l.watch(cmp.Or(h.ConnectTimeout, defaultConnectTimeout), "%s did not answer", describe(h))
	conn, err := l.reach(h, via)
	if err != nil {
		return nil, err
	}
	l.own(conn)
	auth.wire = &watchedConn{Conn: conn}
	client, channels, requests, err := ssh.NewClientConn(auth.wire, h.Addr(), &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: keyExchanges},
		User:              h.User,
		HostKeyAlgorithms: known.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			return known.verify(l.ctx, key)
		},
		BannerCallback: func(text string) error {
			l.terminal.tell(text)
			return nil
		},
		AuthCallback: auth.next,
	})
	l.reached = l.reached || auth.wire.heard.Load()
	if err == nil {
		return &connection{Client: ssh.NewClient(client, channels, requests), wire: auth.wire}, nil
	}
	if refusal, ok := errors.AsType[*domain.Error](auth.explain(err)); ok {
		return nil, refusal
	}
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return nil, domain.Errorf(domain.ErrNotSupported, "%s and the built-in SSH client share no algorithm (%v); set the site to use the system's ssh", describe(h), mismatch)
	}
	if proxy, ok := conn.(*commandConn); ok {
		return nil, proxy.explain(h, err)
	}
	return nil, fmt.Errorf("log in to %s: %s", describe(h), printable(err.Error()))
}

// reach returns a stream of bytes to a host's SSH port.
func (l *login) reach(h sshconfig.Host, via *connection) (net.Conn, error) {
	if err := l.ctx.Err(); err != nil {
		return nil, err
	}
	if h.ProxyCommand != "" {
		return startProxyCommand(h.ProxyCommand)
	}
	dial := (&net.Dialer{}).DialContext
	if via != nil {
		dial = via.DialContext
	}
	conn, err := dial(l.ctx, "tcp", h.Addr())
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok && refusal.Reason == ssh.Prohibited {
		return nil, domain.Errorf(domain.ErrForbidden, "the jump host %s does not forward to %s; ask its admins, or use a ProxyCommand such as `ssh %[1]s nc %%h %%p`",
			h.Jump.Alias, h.Addr())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", describe(h), err)
	}
	return conn, nil
}

// watchedConn notes what reading has found.
type watchedConn struct {
	net.Conn
	heard, broken atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	if err != nil {
		c.broken.Store(true)
	}
	return n, err
}

// keepAlive pings at each interval, since a firewall may drop a line that is idle for longer, and returns when the context ends
// or the host falls silent. Any byte counts as an answer, since on a slow line a ping can wait long behind a transfer.
func keepAlive(ctx context.Context, h sshconfig.Host, heard *atomic.Bool, ping func()) (silent bool) {
	tick := time.NewTicker(cmp.Or(h.ServerAliveInterval, defaultAliveInterval))
	defer tick.Stop()
	var pinging atomic.Bool
	for misses := 0; misses <= cmp.Or(h.ServerAliveCountMax, defaultAliveCount); {
		select {
		case <-ctx.Done():
			return false
		case <-tick.C:
		}
		if misses++; heard.Swap(false) {
			misses = 0
		}
		if !pinging.Swap(true) {
			go func() {
				defer pinging.Store(false)
				ping()
			}()
		}
	}
	return true
}
