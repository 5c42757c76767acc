//go:build linux

package link_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
)

func (h *host) aimAt(target link.Target) *link.Keeper {
	target.Host, target.Port, target.User = "127.0.0.1", h.port, "ann"
	return h.keeper(link.Options{Target: func() (link.Target, error) { return target, nil }})
}

func TestATargetNeedsNoFiles(t *testing.T) {
	h := newHost(t)
	key, err := os.ReadFile(filepath.Join(h.dir, "key"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(os.Remove(filepath.Join(h.dir, "key")), os.Remove(filepath.Join(h.dir, "config"))))

	_, err = h.aimAt(link.Target{IdentityFile: "~/uploaded"}).Get(h.ctx)
	requireKind(t, err, domain.ErrForbidden, "Check the user, key and password")
	_, err = h.aimAt(link.Target{IdentityFile: "~/uploaded", Key: key}).Get(h.ctx)
	require.NoError(t, err)
}

func TestAStoredPasswordGoesOnceToItsOwnPrompt(t *testing.T) {
	for name, c := range map[string]struct {
		config, prompt, password string
		sent                     []string
		kind                     domain.ErrorKind
	}{
		"right":       {prompt: "Password: ", password: "right", sent: []string{"right"}},
		"wrong":       {prompt: "Password: ", password: "wrong", sent: []string{"wrong"}, kind: domain.ErrForbidden},
		"a code":      {prompt: "One-time password (OATH) for `ann': ", password: "right", kind: domain.ErrNeedsLogin},
		"a jump host": {config: "Host 127.0.0.1\nProxyJump gate", prompt: "Password: ", password: "right", kind: domain.ErrNeedsLogin},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.configure(c.config)
			var mu sync.Mutex
			var sent []string
			config := &ssh.ServerConfig{KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
				answers, err := ask("", "", []string{c.prompt}, []bool{false})
				mu.Lock()
				defer mu.Unlock()
				if sent = append(sent, answers...); err != nil || answers[0] != "right" {
					return nil, errors.New("refused")
				}
				return nil, nil
			}}
			config.AddHostKey(h.keys[0])
			h.mu.Lock()
			h.config = config
			h.mu.Unlock()

			_, err := h.aimAt(link.Target{Password: c.password}).Get(h.ctx)
			require.Equal(t, c.kind == "", err == nil, "%v", err)
			require.Equal(t, c.kind, domain.KindOf(err), "%v", err)
			mu.Lock()
			defer mu.Unlock()
			require.Equal(t, c.sent, sent)
		})
	}
}
