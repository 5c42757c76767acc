package sshconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

// Each host of a file has a final error, or an address and at most one way there.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		"Host a b*\n  HostName %h.example\n  Port=2222\n  User \"x y\"\n  ProxyJump u@c:22,d\nHost c\n  ProxyCommand nc %h %p\n",
		"Host a\nProxyJump a\n", "Host a !b\nMatch host a user x\n  IdentityFile ~/%r\n  ConnectTimeout 1m\n", "Host \"", "Host a\nPort 0\n",
	} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "config")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(strings.NewReplacer("\x00", "", `"`, "").Replace(text)), "include") {
			t.Skip("it would read this machine's files")
		}
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		c, err := Load(path)
		if err != nil {
			require.NotEmpty(t, domain.KindOf(err), err)
			return
		}
		for _, alias := range c.Hosts() {
			host, err := c.Resolve(alias)
			if err != nil {
				require.NotEmpty(t, domain.KindOf(err), err)
				continue
			}
			for hop := &host; hop != nil; hop = hop.Jump {
				require.NotEmpty(t, hop.HostName)
				require.True(t, hop.Port >= 1 && hop.Port <= 65535, hop.Port)
				require.False(t, hop.Jump != nil && hop.ProxyCommand != "")
				require.GreaterOrEqual(t, int64(hop.ConnectTimeout), int64(0))
			}
		}
	})
}
