//go:build linux

package link_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys/hostkeystest"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/link/linktest"
	"github.com/aloft-run/aloft/internal/relay"
)

const (
	patience = 2 * time.Minute // only keeps a broken test from hanging
	look     = 10 * time.Millisecond
)

var agent string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "link")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if agent, err = linktest.Agent(dir); err != nil {
		panic(err)
	}
	os.Setenv("HOME", dir)
	os.Unsetenv("SSH_AUTH_SOCK")
	m.Run()
}

// host is an SSH server on loopback that runs real shells, and the files of a user who knows it as "site".
type host struct {
	ours      hostkeystest.Record
	t         *testing.T
	ctx       context.Context
	home, dir string // on the host, and on the user's side
	port      int
	shell     string
	userKey   ssh.PublicKey
	// Of its two keys, clients that know neither take the first.
	keys [2]ssh.Signer

	dials, answers atomic.Int32
	code           atomic.Pointer[string] // if set, it is asked for after the key

	mu     sync.Mutex
	config *ssh.ServerConfig
	conns  []net.Conn
}

func newSigner(t *testing.T) (ssh.Signer, []byte) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	return signer, pem.EncodeToMemory(block)
}

func newECDSASigner(t *testing.T) ssh.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	return signer
}

func newRSASigner(t *testing.T, algorithm string) ssh.Signer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	signer, err = ssh.NewSignerWithAlgorithms(signer.(ssh.AlgorithmSigner), []string{algorithm})
	require.NoError(t, err)
	return signer
}

func newHost(t *testing.T) *host {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	h := &host{t: t, ctx: ctx, home: t.TempDir(), dir: t.TempDir(), shell: "/bin/sh"}
	userKey, private := newSigner(t)
	h.userKey = userKey.PublicKey()
	h.write("key", string(private))
	h.keys[0], _ = newSigner(t)
	h.keys[1] = newECDSASigner(t)
	h.config = &ssh.ServerConfig{PublicKeyCallback: h.checkKey, BannerCallback: func(ssh.ConnMetadata) string { return "\x1b[2JWelcome\a\r\n" }}
	h.config.AddHostKey(h.keys[0])
	h.config.AddHostKey(h.keys[1])

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	h.port = listener.Addr().(*net.TCPAddr).Port
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); h.cut(); serving.Wait() })
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			h.dials.Add(1)
			h.mu.Lock()
			h.conns = append(h.conns, conn)
			config := h.config
			h.mu.Unlock()
			serving.Go(func() { h.serve(conn, config, &serving) })
		}
	})
	h.configure("")
	return h
}

func (h *host) write(name, text string) string {
	path := filepath.Join(h.dir, name)
	require.NoError(h.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (h *host) configure(text string) {
	h.write("config", fmt.Sprintf("%s\nHost *\nHostName 127.0.0.1\nPort %d\nUser ann\nIdentityFile %s/key\nUserKnownHostsFile %[3]s/known_hosts\n", text, h.port, h.dir))
}

func (h *host) checkKey(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	code := h.code.Load()
	switch {
	case string(key.Marshal()) != string(h.userKey.Marshal()):
		return nil, errors.New("unknown key")
	case code == nil:
		return nil, nil
	}
	return nil, &ssh.PartialSuccessError{Next: ssh.ServerAuthCallbacks{
		KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			answers, err := ask("", "Two\x1b]0;title\a steps", []string{"Device: ", "\x1b[31mCode: "}, []bool{true, false})
			if err != nil {
				return nil, err
			}
			if h.answers.Add(1); strings.Join(answers, " ") != *code {
				return nil, errors.New("wrong code")
			}
			return nil, nil
		},
	}}
}

func (h *host) serve(conn net.Conn, config *ssh.ServerConfig, serving *sync.WaitGroup) {
	defer conn.Close()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		channel, requests, err := offer.Accept()
		if err != nil {
			return
		}
		serving.Go(func() {
			defer channel.Close()
			if offer.ChannelType() == "session" {
				h.runSession(channel, requests)
			} else if next, err := net.Dial("tcp", conn.LocalAddr().String()); err == nil { // a jump to ourselves
				go func() { _, _ = io.Copy(next, channel); next.Close() }()
				_, _ = io.Copy(channel, next)
			}
		})
	}
}

func (h *host) runSession(channel ssh.Channel, requests <-chan *ssh.Request) {
	request, ok := <-requests
	var payload struct{ Command string }
	if !ok || ssh.Unmarshal(request.Payload, &payload) != nil || request.Reply(true, nil) != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	cmd := exec.Command("/bin/sh", "-c", "printf 'noise 42'; echo noise >&2; "+payload.Command)
	cmd.Dir, cmd.Env = h.home, []string{"HOME=" + h.home, "USER=ann", "SHELL=" + h.shell, "PATH=" + os.Getenv("PATH")}
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	if stdin, err := cmd.StdinPipe(); err == nil {
		go func() { _, _ = io.Copy(stdin, channel); stdin.Close() }()
		_ = cmd.Run()
	}
}

// cut drops every connection.
func (h *host) cut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.conns {
		conn.Close()
	}
}

func (h *host) keeper(o link.Options) *link.Keeper {
	o.Site, o.Config, o.HostKeys = "site", filepath.Join(h.dir, "config"), &h.ours
	o.Agent = func(string) (string, error) { return agent, nil }
	k := link.NewKeeper(o)
	h.t.Cleanup(func() { k.Close() })
	return k
}

func (h *host) connect() *relay.Client {
	h.t.Helper()
	c, err := h.keeper(link.Options{}).Get(h.ctx)
	require.NoError(h.t, err)
	return c
}

func requireKind(t *testing.T, err error, kind domain.ErrorKind, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.Equal(t, kind, domain.KindOf(err), "%v", err)
}
