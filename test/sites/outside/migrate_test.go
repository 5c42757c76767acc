//go:build sites

package outside

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

func TestMain(m *testing.M) {
	m.Run()
	harness.RemoveBuilt()
}

// aloftd runs it with the world's environment, and these variables besides.
func aloftd(w *harness.World, env []string, args ...string) *harness.Process {
	cmd := w.Command("aloftd", args...)
	cmd.Env = append(cmd.Env, env...)
	return w.Spawn(cmd)
}

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func TestSetupFromSeveralHomes(t *testing.T) {
	t.Parallel()
	db := services.StartPostgres(t, "fsync=off")
	w := harness.New(t)
	w.Setenv("ALOFT_DATABASE_URL", db.URL)
	w.Setenv("ALOFT_BLOBS_URL", w.Path("shared"))
	db.Kill()
	first := aloftd(w, nil, "setup")
	first.Expect("Store: waiting")
	db.Start()
	require.Contains(t, first.Exits(0).Stdout, "Key: made")
	require.NotContains(t, first.Stdout(), db.Password)

	other := []string{"ALOFT_HOME=" + w.Path("other")}
	require.Contains(t, aloftd(w, other, "setup").Exits(1).Stderr, "the database has a key already")
	left, err := os.ReadDir(w.Path("other"))
	require.NoError(t, err)
	require.Empty(t, left)
	other = append(other, "ALOFT_KEY_FILE="+filepath.Join(w.AloftHome, "secret.key"))
	require.Contains(t, aloftd(w, other, "setup").Exits(0).Stdout, "keeps the token from the first setup")
	require.NoFileExists(t, w.Path("other", "token"))
}

func TestJobsRunOnceThroughAMove(t *testing.T) {
	t.Parallel()
	db, temporal, bucket := services.StartPostgres(t, "fsync=off"), services.StartTemporal(t), services.StartBucket(t)
	w := harness.New(t)
	const settings = "jobs: {max_per_user: 1}\nlocal: {cpus: 8, memory_gb: 64, dir: %q}\n"
	embedded := fmt.Sprintf(settings, filepath.Join(w.AloftHome, "clusters"))
	w.Config(embedded)
	ledger, gate := w.Path("ledger"), w.Path("gate")
	t.Cleanup(func() { w.Write(gate, "") })
	script := func(name string) string {
		return fmt.Sprintf("echo %s >> %s; seq 20000; until [ -e %s ]; do sleep 0.05; done; cat data.txt", name, ledger, gate)
	}
	w.Write("code/data.txt", "from the workdir\n")
	w.Run("launch", "-y", "-d", "--infra", "local", "-c", "dev", "--workdir", "code", script("cluster"))
	running := w.Submit("--infra", "local", "--workdir", "code", script("running"))
	waiting := w.Submit("--infra", "local", "--workdir", "code", script("waiting"))
	w.AwaitTask(running, domain.TaskRunning)
	w.Until("a log that takes a blob", func() bool { return strings.Contains(w.Try("logs", "--no-follow", "dev", "1").Stdout, "20000") })

	for _, variable := range bucket.Env() {
		name, value, _ := strings.Cut(variable, "=")
		w.Setenv(name, value)
	}
	blobs := bucket.Settings("moved")
	inBucket := fmt.Sprintf("blobs: {url: %q, endpoint: %q, region: %q}\n", blobs.URL, blobs.Endpoint, blobs.Region)
	outside := embedded + inBucket + fmt.Sprintf("database: {url: %q}\ntemporal: {address: %q}\n", db.URL, temporal.Address)
	w.Config(outside)
	require.Contains(t, aloftd(w, nil, "migrate").Exits(1).Stderr, "a server is running")
	w.StopServer()
	require.Contains(t, aloftd(w, nil, "setup").Exits(1).Stderr, "run `aloftd migrate` first")

	// A move that is refused leaves the home fit for its own server.
	taken, theirs := "ALOFT_DATABASE_URL="+db.NewDatabase(), "ALOFT_BLOBS_URL="+bucket.Settings("theirs").URL
	w.Write(w.Path("stranger", "config.yaml"), inBucket)
	aloftd(w, []string{taken, theirs, "ALOFT_HOME=" + w.Path("stranger")}, "setup").Exits(0)
	require.Contains(t, aloftd(w, []string{theirs}, "migrate").Exits(1).Stderr, "set blobs.url to an empty place")
	require.Contains(t, aloftd(w, []string{taken, "ALOFT_BLOBS_URL=" + bucket.Settings("unused").URL}, "migrate").Exits(1).Stderr, "give an empty database")
	require.NoFileExists(t, filepath.Join(w.AloftHome, "moved"))

	cut := aloftd(w, nil, "migrate")
	cut.Expect("Blobs: copied")
	cut.Kill()
	said := aloftd(w, nil, "migrate").Exits(0).Stdout
	require.Contains(t, said, "copied 0 blobs")
	require.NotContains(t, said+read(t, w.AloftHome, "moved"), db.Password)
	require.Contains(t, aloftd(w, []string{"ALOFT_DATABASE_URL=" + db.NewDatabase()}, "migrate").Exits(1).Stderr, "a second copy")
	w.Config(embedded)
	require.Contains(t, aloftd(w, nil).Exits(1).Stderr, "would run its jobs twice")
	w.Config(outside)
	aloftd(w, nil, "setup").Exits(0)

	// The API and the worker get homes of their own, so nothing can come from the old one.
	start := func(role string) *harness.Process {
		home := w.Path(role)
		w.Write(filepath.Join(home, "config.yaml"), outside)
		server := w.Command("aloftd", role)
		server.Env = append(server.Env, "ALOFT_HOME="+home, "ALOFT_KEY_FILE="+filepath.Join(w.AloftHome, "secret.key"))
		p := w.Spawn(server)
		t.Cleanup(func() { p.Signal(syscall.SIGTERM); p.Wait() })
		return p
	}
	start("worker")
	start("api").ExpectStderr(`"serving"`)
	api, err := config.Home(w.Path("api")).ReadServer()
	require.NoError(t, err)
	token := strings.TrimSpace(read(t, w.AloftHome, "token"))
	user := w.Visitor()
	user.Setenv("ALOFT_ENDPOINT", api.Endpoint)
	user.Setenv("ALOFT_TOKEN", token)

	require.Equal(t, domain.ClusterUp, user.Cluster("dev").Status)
	require.Equal(t, domain.TaskRunning, user.Tasks(running)[0].Status)
	w.Write(gate, "")
	for _, logs := range [][]string{{"logs", "dev", "1"}, {"jobs", "logs", strconv.Itoa(running)}, {"jobs", "logs", strconv.Itoa(waiting)}} {
		printed := user.Run(logs...).Stdout
		require.Equal(t, 20001, strings.Count(printed, "\n"), logs)
		require.Contains(t, printed, "from the workdir")
	}
	require.Zero(t, user.AwaitTask(running, domain.TaskSucceeded).RecoveryCount)
	user.AwaitTask(waiting, domain.TaskSucceeded)
	require.Equal(t, []string{"cluster", "running", "waiting"}, slices.Sorted(strings.FieldsSeq(read(t, ledger))))
	user.Run("exec", "dev", "cat data.txt")
	user.Run("down", "-y", "dev")

	r, err := http.NewRequestWithContext(bounded(t), http.MethodGet, api.Endpoint+"/temporal/api/v1/namespaces/aloft/workflows", nil)
	require.NoError(t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer reply.Body.Close()
	listed, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Contains(t, string(listed), "cluster/dev/", "the web UI shows the outside Temporal")
	require.Contains(t, aloftd(w, nil, "migrate").Exits(1).Stderr, "has been used since")
}
