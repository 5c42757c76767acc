package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/durable"
)

const (
	headerTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
)

var loopback = netip.MustParseAddr("127.0.0.1")

// ports are where the server takes calls. This machine's own commands always have plain HTTP on 127.0.0.1,
// so that they need no name or authority; if the server is told to listen otherwise, that is a second port.
type ports struct {
	home        config.Home
	address     netip.AddrPort
	certificate *certificate // nil without TLS
	log         *zap.Logger

	listeners []net.Listener
	bound     config.Server
}

// newPorts checks where to listen, and binds nothing.
func newPorts(home config.Home, settings, flags config.Listen, log *zap.Logger) (*ports, error) {
	listen, err := home.Listen(settings, flags)
	if err != nil {
		return nil, err
	}
	p := &ports{home: home, log: log, bound: config.Server{PID: os.Getpid()}}
	if p.address, err = listen.Address(); err == nil && listen.TLSCert != "" {
		p.certificate, err = loadCertificate(listen.TLSCert, listen.TLSKey, log)
	}
	return p, err
}

func (p *ports) localOnly() bool { return p.address.Addr() == loopback && p.certificate == nil }

// openLocal binds the port of this machine's commands. Their calls wait in its backlog until the server is ready.
func (p *ports) openLocal() error {
	address := p.address
	if !p.localOnly() {
		address = netip.AddrPortFrom(loopback, 0)
	}
	listener, err := bind(address)
	if err != nil {
		return err
	}
	p.listeners, p.bound.Endpoint = append(p.listeners, listener), "http://"+listener.Addr().String()
	return p.announce()
}

// openShared binds the second port, if there is one.
func (p *ports) openShared(ctx context.Context, callers *auth.Authenticator) error {
	if p.localOnly() {
		return nil
	}
	if err := mayListen(ctx, p.address.Addr(), callers); err != nil {
		return err
	}
	listener, err := bind(p.address)
	if err != nil {
		return err
	}
	scheme := "http://"
	if p.certificate != nil {
		// Only HTTP/1.1, which WebSockets need.
		scheme, listener = "https://", tls.NewListener(listener, &tls.Config{GetCertificate: p.certificate.get, NextProtos: []string{"http/1.1"}})
	} else if !p.address.Addr().IsLoopback() {
		p.log.Warn("passwords and tokens will cross the network in the clear; give --tls-cert and --tls-key, unless only a proxy with TLS can reach this port")
	}
	p.listeners, p.bound.Shared = append(p.listeners, listener), scheme+listener.Addr().String()
	return p.announce()
}

// mayListen refuses to open a server to the network before it is set up for that.
func mayListen(ctx context.Context, address netip.Addr, callers *auth.Authenticator) error {
	if address.IsLoopback() {
		return nil
	}
	if ready, err := callers.AdminCanSignIn(ctx); err != nil || ready {
		return err
	}
	return fmt.Errorf("will not listen on %s, since no admin has a way to sign in from another machine; "+
		"set ALOFT_INITIAL_ADMIN=NAME:PASSWORD and start again, or see docs/authentication.md for other ways", address)
}

func bind(address netip.AddrPort) (net.Listener, error) {
	network := "tcp"
	if address.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would take IPv6 too
	}
	listener, err := net.Listen(network, address.String())
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("port %d is already in use; set ALOFT_PORT to another, or to 0 for any free one", address.Port())
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this machine; give one that is, or 0.0.0.0 for all", address.Addr())
	case err != nil:
		return nil, fmt.Errorf("%w; set ALOFT_PORT to another port, or to 0 for any free one", err)
	}
	return listener, nil
}

func (p *ports) announce() error {
	info, err := json.Marshal(p.bound)
	if err != nil {
		return err
	}
	return durable.WriteFile(p.home.ServerFile(), append(info, '\n'))
}

func (p *ports) close() {
	for _, listener := range p.listeners {
		_ = listener.Close() // serve may have
	}
}

// hostNames lists the names in the certificate.
func (p *ports) hostNames() []string {
	if p.certificate == nil {
		return nil
	}
	return p.certificate.current.Load().Leaf.DNSNames
}

// serve answers calls until the context ends, and then drains.
func (p *ports) serve(ctx context.Context, handler http.Handler, how drain) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: stdlog.New(httpLog{p.log}, "", 0),
	}
	stop := how.attach(server)
	defer server.Close()
	failed := make(chan error, len(p.listeners))
	for _, listener := range p.listeners {
		go func() { failed <- server.Serve(listener) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	stop()
	return nil
}

// httpLog gives net/http's complaints one message, so that the log's sampling holds back
// those that anyone can cause, such as failed handshakes.
type httpLog struct{ log *zap.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	l.log.Warn("a connection failed", zap.String("cause", strings.TrimSpace(string(line))))
	return len(line), nil
}
