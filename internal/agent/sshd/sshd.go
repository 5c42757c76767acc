// Package sshd is the agent's one port: an SSH server that admits only its
// cluster's keys. It carries the API for the control key, and hands on the
// connections of the user key.
package sshd

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/agentapi/wire"
)

const (
	// A connection has loginTimeout to log in. Past maxLoggingIn such connections
	// the oldest is dropped, so that idle ones cannot keep the cluster's own out.
	loginTimeout = 20 * time.Second
	maxLoggingIn = 128

	// userPatience lets a user's connection outlast a change of network or a short sleep.
	userPatience = 5 * time.Minute

	acceptPause = 50 * time.Millisecond
	// drainWait is how long replies in progress get to reach their callers at the end.
	drainWait = 2 * time.Second

	// controlGrant is among the permissions of a connection that used the control key.
	controlGrant = "control"
)

// UserHandler serves a connection that has logged in with the user key, until it ends.
type UserHandler func(ssh.Conn, <-chan ssh.NewChannel, <-chan *ssh.Request)

// Server serves one listener.
type Server struct {
	listener net.Listener
	config   *ssh.ServerConfig
	api      *http.Server
	users    UserHandler
	channels *channelListener
	open     sync.WaitGroup // API channels that the caller has not yet closed

	mu        sync.Mutex
	conns     map[net.Conn]bool
	loggingIn []net.Conn // oldest first
	draining  bool
}

// Serve starts to serve api and users on listener, which it then owns.
func Serve(listener net.Listener, keys agentapi.Keys, api http.Handler, users UserHandler) (*Server, error) {
	config, err := serverConfig(keys)
	if err != nil {
		listener.Close()
		return nil, err
	}
	s := &Server{
		listener: listener, config: config, users: users, conns: map[net.Conn]bool{},
		api:      &http.Server{Handler: api},
		channels: &channelListener{addr: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})},
	}
	go func() { _ = s.api.Serve(s.channels) }() // it ends only when we close it
	go s.accept()
	return s, nil
}

func serverConfig(keys agentapi.Keys) (*ssh.ServerConfig, error) {
	host, hostErr := ssh.NewSignerFromKey(keys.Host)
	control, controlErr := ssh.NewPublicKey(keys.Control.Public())
	user, userErr := ssh.NewPublicKey(keys.User.Public())
	if err := errors.Join(hostErr, controlErr, userErr); err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{
		ServerVersion: "SSH-2.0-aloft-agent",
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			switch offered := key.Marshal(); {
			case bytes.Equal(offered, control.Marshal()):
				return &ssh.Permissions{Extensions: map[string]string{controlGrant: ""}}, nil
			case bytes.Equal(offered, user.Marshal()):
				return &ssh.Permissions{}, nil
			default:
				return nil, errors.New("not a key of this cluster")
			}
		},
	}
	config.AddHostKey(host)
	return config, nil
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			slog.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		s.mu.Lock()
		if s.draining {
			conn.Close()
		}
		if len(s.loggingIn) == maxLoggingIn {
			s.loggingIn[0].Close()
			s.loggingIn = s.loggingIn[1:]
		}
		s.loggingIn = append(s.loggingIn, conn)
		s.conns[conn] = true
		s.mu.Unlock()
		go s.serveConn(conn)
	}
}

func (s *Server) serveConn(conn net.Conn) {
	defer func() {
		conn.Close()
		s.mu.Lock()
		delete(s.conns, conn)
		s.mu.Unlock()
	}()
	watched := &wire.WatchedConn{Conn: conn}
	_ = conn.SetDeadline(time.Now().Add(loginTimeout))
	session, channels, requests, err := ssh.NewServerConn(watched, s.config)
	s.mu.Lock()
	s.loggingIn = slices.DeleteFunc(s.loggingIn, func(c net.Conn) bool { return c == conn })
	s.mu.Unlock()
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	if _, control := session.Permissions.Extensions[controlGrant]; !control {
		go watched.KeepAlive(session, userPatience)
		s.users(session, channels, requests)
		return
	}
	go watched.Tend(session, requests, wire.Patience)
	for ch := range channels {
		if ch.ChannelType() == wire.ChannelType {
			s.serveAPI(ch)
		} else {
			_ = ch.Reject(ssh.UnknownChannelType, "the control key opens only the API")
		}
	}
}

func (s *Server) serveAPI(offer ssh.NewChannel) {
	ch, requests, err := offer.Accept()
	if err != nil {
		return
	}
	s.mu.Lock()
	if s.draining {
		go ssh.DiscardRequests(requests)
	} else {
		// The requests end when the caller has answered our close, and so has all that we sent.
		s.open.Go(func() { ssh.DiscardRequests(requests) })
	}
	s.mu.Unlock()
	conn := wire.ChannelConn(ch)
	select {
	case s.channels.conns <- conn:
	case <-s.channels.closed:
		conn.Close()
	}
}

// Drain takes no more calls, and gives those in progress a moment to be answered.
func (s *Server) Drain() {
	s.listener.Close()
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), drainWait)
	defer cancel()
	_ = s.api.Shutdown(ctx)
	go func() {
		s.open.Wait()
		cancel()
	}()
	<-ctx.Done()
}

// Close drops every connection. It follows [Server.Drain].
func (s *Server) Close() {
	s.api.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		conn.Close()
	}
}

// channelListener hands API channels to net/http.
type channelListener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *channelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *channelListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *channelListener) Addr() net.Addr { return l.addr }
