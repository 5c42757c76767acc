package site

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Reconfigure replaces text in slurm.conf and gres.conf, given in pairs of old and new, and
// restarts Slurm. The end of the test undoes it. No job may be running at either time.
func (s *Site) Reconfigure(pairs ...string) {
	s.t.Helper()
	originals, all := map[string]string{}, ""
	for _, name := range []string{"slurm.conf", "gres.conf"} {
		path := filepath.Join(s.Dir, "slurm", name)
		text, err := os.ReadFile(path)
		require.NoError(s.t, err)
		originals[path], all = string(text), all+string(text)
	}
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(s.t, all, pairs[i])
	}
	s.t.Cleanup(func() { s.restartSlurm(originals, strings.NewReplacer()) })
	s.restartSlurm(originals, strings.NewReplacer(pairs...))
}

func (s *Site) restartSlurm(files map[string]string, edit *strings.Replacer) {
	s.t.Helper()
	nodes := []string{"c1", "c2", "c3"}
	_, _ = s.Try("login", "scontrol", "shutdown") // it is down already if it refused the last files
	for path, text := range files {
		require.NoError(s.t, os.WriteFile(path, []byte(edit.Replace(text)), 0o644))
	}
	const restart = `timeout 60 sh -c 'while pgrep -x -r R,S,D "$0"; do sleep 0.1; done' "$1"; exec "$1"`
	s.Sh("login", restart, "slurmctld")
	for _, node := range nodes {
		s.Sh(node, restart, "slurmd")
	}
	require.Eventually(s.t, func() bool {
		idle, _ := s.Try("login", "sinfo", "--noheader", "--partition=main", "--format=%t %N")
		return idle == "idle c[1-3]"
	}, 3*time.Minute, 100*time.Millisecond, "the nodes did not come back")
}
