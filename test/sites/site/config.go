package site

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// Config writes an SSH configuration like [Site.SSHConfig] for a user, and returns
// its path. The text comes first, and so wins.
func (s *Site) Config(u User, text string) string {
	s.t.Helper()
	dir, err := os.MkdirTemp("", "site-")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "config")
	require.NoError(s.t, os.WriteFile(path, fmt.Appendf(nil, "%s\nHost *\n  User %s\n  Include %s\n", text, u.Name, s.SSHConfig), 0o600))
	return path
}

// LimitSessions sets a user's MaxSessions on [PortTOTP], and forbids forwarding there, until the test ends.
func (s *Site) LimitSessions(u User, most int) {
	s.t.Helper()
	const conf = "/etc/ssh/sshd_config-2fa"
	reload := func(edit string) {
		s.Sh("login", edit+`
			starts() { grep -c 'Server listening on 0.0.0.0' /var/log/sshd-2fa.log; }
			before=$(starts)
			kill -HUP "$(ss -Hltnp 'sport = :2222' | sed -n '1s/.*pid=\([0-9]*\).*/\1/p')"
			for try in $(seq 600); do [ "$(starts)" = "$before" ] || exit 0; sleep 0.1; done; exit 1`, conf)
	}
	s.t.Cleanup(func() { reload(`sed -i '/^Match User ` + u.Name + `$/,+2d' "$1"`) })
	reload(fmt.Sprintf(`printf '%%s\n' 'Match User %s' 'MaxSessions %d' 'DisableForwarding yes' >>"$1"`, u.Name, most))
}
