//go:build sites

package deploy

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

func makeDist(t *testing.T, dir string, variables ...string) *exec.Cmd {
	return exec.Command("make", append([]string{"-C", inRepo(t, "."), "dist", "DIST=" + dir, "PLATFORMS=linux/" + runtime.GOARCH}, variables...)...)
}

// Only this machine's platform is built: each other would take ten minutes.
func TestAnUnpackedArchiveRunsHello(t *testing.T) {
	if os.Getenv("ALOFT_SOAK") == "" {
		t.Skip("it builds for minutes, so `make soak` runs it")
	}
	t.Parallel()
	dist := t.TempDir()
	output(t, makeDist(t, dist, "VERSION=1.2.3-rc.1"))
	name := "aloft-1.2.3-rc.1-linux-" + runtime.GOARCH
	verify := exec.Command("sha256sum", "--check", "aloft-1.2.3-rc.1.sha256")
	verify.Dir = dist
	require.Equal(t, name+".tar.gz: OK", output(t, verify))

	unpacked := filepath.Join(t.TempDir(), name)
	listing := output(t, exec.Command("tar", "-C", filepath.Dir(unpacked), "-xzvvf", filepath.Join(dist, name+".tar.gz")))
	for line := range strings.Lines(listing) {
		require.Regexp(t, `^.(rwxr-xr-x|rw-r--r--) 0/0 .* `+name+"/", line)
	}
	for _, file := range []string{"LICENSE", "README.md", "systemd/aloftd.service"} {
		require.FileExists(t, filepath.Join(unpacked, file))
	}
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		agent, err := elf.Open(filepath.Join(unpacked, "aloft-agent-linux-"+arch))
		require.NoError(t, err)
		require.Equal(t, machine, agent.Machine)
		require.Nil(t, agent.Section(".interp"), "the agent is static")
		require.NoError(t, agent.Close())
	}

	w := harness.New(t)
	run := func(program string, args ...string) string {
		return w.Spawn(w.Command(filepath.Join(unpacked, program), args...)).Exits(0).Stdout
	}
	require.Contains(t, run("aloft", "version"), "aloft 1.2.3-rc.1 (commit ")
	require.Contains(t, run("aloftd", "--version"), "aloftd 1.2.3-rc.1 (commit ")
	require.Contains(t, run("aloft", "launch", "-y", "--infra", "local", "--down", filepath.Join(unpacked, "examples", "hello.yaml")), greeting)
	require.Contains(t, run("aloft", "api", "info", "-o", "json"), `"1.2.3-rc.1"`, "the server is the archive's")
}

func TestDistRefusesBadInputBeforeItBuilds(t *testing.T) {
	t.Parallel()
	for variable, complaint := range map[string]string{
		"PLATFORMS=windows/amd64": "there is no platform windows/amd64",
		"PLATFORMS=":              "PLATFORMS is empty",
		"VERSION=../next":         "VERSION is ../next",
	} {
		dist := t.TempDir()
		out, err := makeDist(t, dist, variable).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), complaint)
		left, err := os.ReadDir(dist)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}
