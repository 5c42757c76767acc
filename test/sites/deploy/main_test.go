//go:build sites

package deploy

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

const greeting = "Hello from Aloft, on node 1 of 2"

func TestMain(m *testing.M) {
	defer harness.RemoveBuilt()
	_ = flag.Set("test.parallel", "5") // the command line still wins
	m.Run()
}

// inRepo returns the full path of a file of the checkout.
func inRepo(t *testing.T, path string) string {
	t.Helper()
	full, err := filepath.Abs(filepath.Join("..", "..", "..", path))
	require.NoError(t, err)
	return full
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// output runs a command, which must succeed, and returns its trimmed standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s\n%s", cmd, out, &stderr)
	return strings.TrimSpace(string(out))
}
