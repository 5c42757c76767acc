//go:build sites

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

func TestSystemdTakesTheUnits(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	verify := exec.Command("systemd-analyze", "verify", "--recursive-errors=no")
	for name, runsJobs := range map[string]bool{"aloftd": true, "aloftd-worker": true, "aloftd-api": false, "aloftd-setup": false} {
		// systemd wants the program to exist.
		unit := strings.ReplaceAll(read(t, inRepo(t, "deploy/systemd/"+name+".service")), "/opt/aloft", harness.BinDir(t))
		path := filepath.Join(dir, name+".service")
		require.NoError(t, os.WriteFile(path, []byte(unit), 0o644))
		verify.Args = append(verify.Args, path)

		require.Equal(t, runsJobs, strings.Contains(unit, "\nKillMode=process\n"), name)
		_, command, _ := strings.Cut(unit, "\nExecStart=")
		command, _, _ = strings.Cut(command, "\n")
		requireAccepted(t, strings.Fields(command)[1:])
	}
	out, err := verify.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NotContains(t, string(out), "aloftd", "an unknown key is only a warning")
}

// requireAccepted checks that aloftd has such a command and flags, and starts nothing.
func requireAccepted(t *testing.T, args []string) {
	t.Helper()
	aloftd := exec.Command(filepath.Join(harness.BinDir(t), "aloftd"), args...)
	aloftd.Args = append(aloftd.Args, "--version")
	require.Contains(t, output(t, aloftd), "(commit ")
}
