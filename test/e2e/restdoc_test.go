package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func TestTheRESTPagesCurlCallsWork(t *testing.T) {
	page, err := os.ReadFile("../../docs/rest.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(string(page), "\n## With curl\n")
	require.True(t, found)
	section, _, _ = strings.Cut(section, "\n## ")
	script := "set -euo pipefail\n"
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script += block[1]
	}

	w := newWorld(t)
	w.StartServer()
	key, _ := newKey(t)
	w.PrependPath(harness.BinDir(t))
	w.Setenv("KEY_FILE", w.Write("id", key))
	w.Setenv("GPU_HOST", deafHost(t))
	output := w.Spawn(w.Command("bash", "-c", script)).Exits(0).Stdout

	for _, want := range []string{
		"Launch a task", `"job_id":1`, "dev is UP", "hello\n", `"job_id":2`, "again\n",
		"job 1 is train", "[1]", "CANCELLED", "dev held 0 GPU-hours", `"cpu_hours"`,
		"ci is a user", "Revoked ci", `"success"`, "lab is Not Ready",
	} {
		require.Contains(t, output, want)
		_, output, _ = strings.Cut(output, want)
	}
	require.Equal(t, "[]", strings.TrimSpace(postAndWait(w, "/status", nil).Body))
}
