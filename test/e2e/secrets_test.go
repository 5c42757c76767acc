package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestSecretsAreKeptNowhere(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + "api_server:\n  log_level: debug\n")
	const stem = "zq7-hush" // of every secret
	secrets := []string{stem + "-in-the-file", stem + "-on-the-line", stem + "-from-the-env", stem + "-for-git"}
	g := newGate(w, "run")
	w.Write("task.yaml", fmt.Sprintf(`
num_nodes: 2
secrets:
  A: %s
  B: null
  C: null
setup: echo "setup sees $A"
run: |
  echo "run sees $A $B $C"
  printf %%s "${B:0:9}"; printf '%%s\n' "${B:9}"
  %s
  exit 3
`, secrets[0], g))

	w.StartServer() // before the environment has any
	w.Setenv("C", secrets[2])
	w.Setenv("GIT_TOKEN", secrets[3])
	repo := filepath.Dir(w.Write("repo/file", "text"))
	commit(w, repo)
	flags := []string{"task.yaml", "--secret", "B=" + secrets[1], "--secret", "C", "--git-url", "file://" + repo, "-v"}
	cli := w.Start(launch("dev", flags...)...)
	g.await(2)
	cli.Expect("run sees <redacted> <redacted> <redacted>")
	for _, p := range w.Processes() {
		if p.PID != cli.PID() {
			require.NotContains(t, strings.Join(p.Args, " "), stem, "a command line")
		}
	}
	w.RequireInNoFile(stem)
	require.NotEmpty(t, w.FilesHolding(w.AloftHome, "run sees"), "the search sees into logs")
	g.open()

	said := []harness.Result{
		cli.Exits(100),
		w.Run(append(launch("other", flags...), "--dryrun")...),
		w.Exits(1, append(launch("dev", flags...), "--num-nodes", "3")...),
		w.Exits(100, "logs", "dev"), w.Run("logs", "dev", "--provision"), w.Run("api", "logs", "--server-logs"),
		w.Run("status", "-o", "json"), w.Run("queue", "-o", "json"), w.Run("events", "dev", "-v"), w.Run("api", "status", "-av"),
	}
	for _, r := range said {
		require.NotContains(t, r.Stdout+r.Stderr, stem, r.Args[1])
	}
	for _, r := range harness.JSON[[]rest.Request](w, "api", "status", "-a") {
		for _, route := range []string{"/api/get", "/api/stream"} {
			require.NotContains(t, w.Call(http.MethodGet, route+"?request_id="+r.RequestID, nil).Body, stem, route)
		}
	}
	var histories string
	w.Until("the runs to be listed", func() bool { return len(runs(w, "")) >= 4 })
	for _, run := range runs(w, "") {
		histories += run.history(w)
	}
	require.Contains(t, histories, "does not fit", "the search sees into histories")
	require.Contains(t, histories, `"name":"dev"`, "and into their payloads")
	require.NotContains(t, histories, stem)
	require.NotContains(t, histories, "run sees", "nor is task text there")

	w.KillServer() // which leaves the write-ahead logs as they are
	require.FileExists(t, filepath.Join(w.AloftHome, "aloft.db-wal"))
	w.RequireInNoFile(stem)
}
