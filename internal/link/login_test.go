//go:build linux

package link_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/link/linktest"
	"github.com/aloft-run/aloft/internal/relay"
)

func TestCallersShareALoginThatOutlivesThem(t *testing.T) {
	h := newHost(t)
	k := h.keeper(link.Options{})
	ctx, cancel := context.WithCancel(h.ctx)
	var group errgroup.Group
	for range 20 {
		group.Go(func() error { _, err := k.Get(ctx); return err })
	}
	require.NoError(t, group.Wait())
	cancel()
	c, err := k.Get(h.ctx)
	require.NoError(t, err)
	_, err = c.Run(h.ctx, relay.Command{Argv: []string{"true"}})
	require.NoError(t, err)
	require.EqualValues(t, 1, h.dials.Load())

	h.cut()
	<-c.Done()
	c, err = k.Get(h.ctx)
	require.NoError(t, err)
	require.False(t, k.NeedsLogin())

	require.NoError(t, k.Close())
	<-c.Done()
	_, err = k.Get(h.ctx)
	require.ErrorIs(t, err, link.ErrClosed)
}

func TestQuestions(t *testing.T) {
	h := newHost(t)
	h.code.Store(new("phone 123456"))
	h.configure("Host site\nProxyJump gate")
	changes := make(chan bool, 10)
	k := h.keeper(link.Options{OnChange: func(needs bool) { changes <- needs }})
	for range 5 {
		_, err := k.Get(h.ctx)
		requireKind(t, err, domain.ErrNeedsLogin, "run `aloft login site`")
	}
	require.True(t, <-changes)
	_, err := k.Get(link.WithTerminal(h.ctx, func(context.Context) (io.ReadWriteCloser, error) { return nil, errors.New("no client") }))
	requireKind(t, err, domain.ErrNeedsLogin, "run `aloft login site`")
	require.EqualValues(t, 1, h.dials.Load())
	_, err = k.Get((&linktest.User{Keys: []string{"phone\r", "123\x03"}}).Attend(h.ctx))
	requireKind(t, err, domain.ErrCancelled, "cancelled")
	require.Zero(t, h.answers.Load())

	_, err = k.Get((&linktest.User{Keys: []string{"a\r1\ra\r2\ra\r3\rphone\r123456\r"}}).Attend(h.ctx))
	requireKind(t, err, domain.ErrForbidden, "was not accepted")
	require.EqualValues(t, 3, h.answers.Load())

	u := &linktest.User{Keys: []string{"phonx\x7fe\r", "\n123456\r", "phone\n", "9\x15\x1b[200~123456\x1b[201~\r\n"}}
	c, err := k.Get(u.Attend(h.ctx))
	require.NoError(t, err)
	require.False(t, <-changes)
	screen, opened := u.Screen()
	require.Equal(t, 1, opened)
	require.Equal(t, "Welcome\r\nTwo steps\r\n(ann@gate) Device: phonx\b \be\r\n(ann@gate) Code: \r\n"+
		"Welcome\r\nTwo steps\r\n(ann@site) Device: phone\r\n(ann@site) Code: \r\n", screen)

	dials := h.dials.Load()
	h.cut()
	<-c.Done()
	require.True(t, <-changes)
	_, err = k.Get(h.ctx)
	requireKind(t, err, domain.ErrNeedsLogin, "aloft login site")
	require.Equal(t, dials, h.dials.Load())
}

func TestNobodyIsStuckBehindAnAbsentUser(t *testing.T) {
	h := newHost(t)
	h.code.Store(new("phone 1"))
	k := h.keeper(link.Options{})
	near, far := net.Pipe()
	ctx, leave := context.WithCancel(h.ctx)
	var group errgroup.Group
	group.Go(func() error {
		_, err := k.Get(link.WithTerminal(ctx, func(context.Context) (io.ReadWriteCloser, error) { return near, nil }))
		return err
	})
	_, err := far.Read(make([]byte, 1024))
	require.NoError(t, err)

	_, err = k.Get(h.ctx)
	requireKind(t, err, domain.ErrNeedsLogin, "aloft login site")
	second := make(chan error)
	go func() {
		_, err := k.Get((&linktest.User{Keys: []string{"phone\r", "1\r"}}).Attend(h.ctx))
		second <- err
	}()
	leave()
	require.Error(t, group.Wait())
	require.NoError(t, <-second)
	require.EqualValues(t, 1, h.answers.Load())
}

func TestRefusedKeyPausesLoginsUntilItIsMended(t *testing.T) {
	h := newHost(t)
	right, err := os.ReadFile(filepath.Join(h.dir, "key"))
	require.NoError(t, err)
	_, wrong := newSigner(t)
	path := h.write("key", string(wrong))
	k := h.keeper(link.Options{})
	for range 5 {
		_, err := k.Get(h.ctx)
		requireKind(t, err, domain.ErrForbidden, "it accepted none of "+path)
	}
	require.EqualValues(t, 1, h.dials.Load())
	require.False(t, k.NeedsLogin())

	h.write("key", string(right)+"\n")
	_, err = k.Get(h.ctx)
	require.NoError(t, err)
}

func TestHostsThatCannotBeReached(t *testing.T) {
	h := newHost(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	for config, want := range map[string]domain.Error{
		fmt.Sprintf("ConnectTimeout 1\nPort %d", silent.Addr().(*net.TCPAddr).Port): {Message: "did not answer within 1s"},

		"ProxyCommand echo no route >&2":    {Message: "no route"},
		"ProxyCommand no-such-proxy-at-all": {Kind: domain.ErrInvalid, Message: "no-such-proxy-at-all"},
	} {
		h.configure(config)
		_, err := h.keeper(link.Options{}).Get(h.ctx)
		requireKind(t, err, want.Kind, want.Message)
	}
}

func TestPassingFaultsAreRetriedEverMoreSlowly(t *testing.T) {
	h := newHost(t)
	count := filepath.Join(h.dir, "count")
	h.configure("ProxyCommand printf x >>" + count)
	k := h.keeper(link.Options{})
	for range 50 {
		_, err := k.Get(h.ctx)
		requireKind(t, err, "", "ProxyCommand")
	}
	tries, err := os.ReadFile(count)
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(tries), 3)
	require.Less(t, len(tries), 10)
}

func TestHostKeys(t *testing.T) {
	h := newHost(t)
	name := fmt.Sprintf("[127.0.0.1]:%d", h.port)
	line := func(hosts string, s ssh.Signer) string {
		return hosts + " " + string(ssh.MarshalAuthorizedKey(s.PublicKey()))
	}
	try := func(config, knownHosts string) error {
		h.configure(config)
		h.write("known_hosts", knownHosts)
		_, err := h.keeper(link.Options{}).Get(h.ctx)
		return err
	}
	const strict = "StrictHostKeyChecking yes\n"
	other, _ := newSigner(t)
	otherECDSA := newECDSASigner(t)

	requireKind(t, try(strict, ""), domain.ErrForbidden, "is not on record")
	require.NoError(t, try(strict, "a damaged line\n"+line(knownhosts.HashHostname(name), h.keys[1])))
	require.NoError(t, try(strict+"HostKeyAlias farm", line("farm", h.keys[0])))
	require.NoError(t, try(strict, line("127.0.0.1", h.keys[0])))
	require.NoError(t, try(strict, line("127.0.0.1", otherECDSA)+line(name, h.keys[0])), "port 22 is another server")
	require.NoError(t, try(strict, line(name, otherECDSA)+line(name, h.keys[0])), "ssh would not meet the stale key")
	require.NoError(t, try(strict, line("127.0.0.1", other)+line(name, h.keys[1])))
	requireKind(t, try("", line("127.0.0.1", h.keys[0])+line(name, other)), domain.ErrForbidden, "has changed")
	require.NoError(t, try(strict, line("[127.*]:*,![127.0.0.2]:*", h.keys[0])))
	requireKind(t, try(strict, line("[127.*]:*,!"+name, h.keys[0])), domain.ErrForbidden, "is not on record")
	requireKind(t, try("StrictHostKeyChecking no", "\n"+line(name, other)), domain.ErrForbidden, "known_hosts:2")
	requireKind(t, try("", line("@revoked *", h.keys[0])), domain.ErrForbidden, "revoked")
	recorded, err := h.ours.HostKeys(h.ctx)
	require.NoError(t, err)
	require.Empty(t, recorded)

	authority := other
	certify := func(principal string) {
		cert := &ssh.Certificate{Key: h.keys[0].PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
		require.NoError(t, cert.SignCert(rand.Reader, authority))
		signer, err := ssh.NewCertSigner(cert, h.keys[0])
		require.NoError(t, err)
		config := &ssh.ServerConfig{PublicKeyCallback: h.checkKey}
		config.AddHostKey(signer)
		config.AddHostKey(h.keys[0])
		h.mu.Lock()
		defer h.mu.Unlock()
		h.config = config
	}
	certify("127.0.0.1")
	require.NoError(t, try(strict, line("@cert-authority 127.*", other)))
	certify("127.0.?.*")
	require.NoError(t, try(strict, line("@cert-authority 127.*", other)))
	for _, principal := range []string{"elsewhere", "128.*", "elsewhere,127.0.0.1"} {
		certify(principal)
		requireKind(t, try("", line("@cert-authority *", other)), domain.ErrForbidden, "host certificate")
	}
	authority = newRSASigner(t, ssh.KeyAlgoRSASHA512)
	certify("127.0.0.1")
	require.NoError(t, try(strict, line("@cert-authority *", authority)))
	authority = newRSASigner(t, ssh.KeyAlgoRSA)
	certify("127.0.0.1")
	requireKind(t, try(strict, line("@cert-authority *", authority)), domain.ErrForbidden, "is not on record")

	require.NoError(t, try("", ""))
	recorded, err = h.ours.HostKeys(h.ctx)
	require.NoError(t, err)
	require.Len(t, recorded, 1)
	require.Equal(t, line(name, h.keys[0]), recorded[0].Host+" "+recorded[0].Key+"\n")
	require.NoError(t, try(strict, ""))

	h.ours.Replace(domain.HostKey{Host: name, Key: strings.TrimSpace(line("", other))})
	requireKind(t, try("", ""), domain.ErrForbidden, "`aloft host-keys forget '"+name+"'`")
}

func TestAHostThatTakesOnlyLargeGroups(t *testing.T) {
	h := newHost(t)
	config := &ssh.ServerConfig{Config: ssh.Config{KeyExchanges: []string{ssh.KeyExchangeDH16SHA512}}, PublicKeyCallback: h.checkKey}
	config.AddHostKey(h.keys[0])
	h.mu.Lock()
	h.config = config
	h.mu.Unlock()
	_, err := h.keeper(link.Options{}).Get(h.ctx)
	require.NoError(t, err)
}

func TestDamagedAgentIsSentAgain(t *testing.T) {
	h := newHost(t)
	path := h.connect().Info().Agent
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"), 0o700))
	require.Equal(t, path, h.connect().Info().Agent)

	_, err := h.keeper(link.Options{AgentDir: "relative"}).Get(h.ctx)
	requireKind(t, err, domain.ErrInvalid, "starts with / or ~/")
}
