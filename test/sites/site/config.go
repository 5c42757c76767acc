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
