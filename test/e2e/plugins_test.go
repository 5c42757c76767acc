package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// buildOutside builds the example plugins in a module of their own, which can import nothing internal.
// It requires what Aloft does, so that it needs no network and shares the build cache.
func buildOutside(t *testing.T, dir string) (bin string) {
	const module = "github.com/aloft-run/aloft"
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "examples", "plugins"))))
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.test/lab", "-require=" + module + "@v0.0.0", "-replace=" + module + "=" + root},
		{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./..."},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	return filepath.Join(dir, "bin")
}

func pluginExamples(t *testing.T) {
	w := newWorld(t)
	bin := buildOutside(t, w.Path("lab"))
	require.NoError(t, os.Rename(filepath.Join(bin, "guardrails"), filepath.Join(bin, "aloftd")))
	for _, name := range []string{"aloft", "aloft-agent"} {
		data, err := os.ReadFile(filepath.Join(harness.BinDir(t), name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), data, 0o700))
	}

	freeze := w.Spawn(w.Command(filepath.Join(bin, "freeze"), "127.0.0.1:0", w.Write(filepath.Join(w.AloftHome, "freeze.secret"), "0123456789abcdef\n")))
	defer freeze.Kill()
	freeze.ExpectStderr("\n")
	listed := "plugins:\n"
	names := []string{"guardrails", "freeze"}
	require.ElementsMatch(t, names, examplesIn(t, "examples/plugins"), "try each plugin here")
	for _, name := range names {
		text, err := os.ReadFile(w.Path("lab", name, "plugins.yaml"))
		require.NoError(t, err)
		listed += strings.TrimPrefix(string(text), "plugins:\n")
	}
	w.Write(filepath.Join(w.AloftHome, "plugins.yaml"), strings.Replace(listed, "http://127.0.0.1:8700", regexp.MustCompile(`http://\S+`).FindString(freeze.Stderr()), 1))

	require.Contains(t, w.Try("api", "start").Stderr, `cannot load "example.Guardrails" (line 2): this aloftd has no such class`)
	start := func() { w.Spawn(w.Command(filepath.Join(bin, "aloft"), "api", "start")).Exits(0) }
	start()
	list := harness.Decode[rest.Plugins](t, w.Call(http.MethodGet, rest.PathPlugins, nil)).Plugins
	require.Len(t, list, 2)
	require.Contains(t, w.Call(http.MethodGet, *list[0].Script, nil).Body, "/plugins/guardrails/limits")
	require.JSONEq(t, `{"max_gpus": 8, "idle_minutes": 120, "capped": false}`, w.Call(http.MethodGet, "/plugins/guardrails/limits", nil).Body)

	r := w.Run("launch", "-y", "-c", "dev", "--infra", "local", "--", "echo by=${LAUNCHED_BY:+someone}")
	require.Contains(t, r.Stdout, "by=someone")
	require.Contains(t, r.Stdout+r.Stderr, "The policy guardrails changed resources.autostop from none to down after 120 min.")
	require.Equal(t, 120, w.Cluster("dev").Autostop)
	w.Run("down", "-y", "dev")

	bo := w.Person("bo", domain.RoleUser)
	require.Contains(t, bo.Try("jobs", "launch", "-y", "--gpus", "H100:8", "--num-nodes", "2", "--", "ls").Stderr, "at most 8 GPUs")
	require.Equal(t, http.StatusForbidden, bo.Call(http.MethodPut, "/plugins/freeze", []byte("my turn")).Status)
	require.Equal(t, http.StatusOK, w.Call(http.MethodPut, "/plugins/freeze", []byte("new disks")).Status)
	require.Contains(t, bo.Try("launch", "-y", "--", "ls").Stderr, "the server is frozen: new disks")
	require.Contains(t, bo.Call(http.MethodPost, "/start", nil).Body, "the server is frozen: new disks")

	w.StopServer()
	freeze.ExpectStderr("Aloft has stopped")
	require.NoError(t, os.Remove(filepath.Join(w.AloftHome, "plugins.yaml"))) // the world may start the plain server to clear up
}
