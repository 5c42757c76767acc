package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// requireUntouched checks that the server has recorded and stored nothing.
func requireUntouched(t *testing.T, w *harness.World) {
	t.Helper()
	requireNoClusters(w)
	require.Empty(t, harness.JSON[[]rest.Request](w, "api", "status", "-a"))
	for _, path := range w.FilesHolding(filepath.Join(w.AloftHome, "blobs"), "") {
		require.Regexp(t, `/installation/|/chunks/.*/refused$`, path, "only empty markers may be there")
	}
}

func requireRefused(t *testing.T, reply harness.Reply, cause string) {
	t.Helper()
	require.Equal(t, 4, reply.Status/100, reply.Body)
	require.Contains(t, reply.Body, cause)
}

func TestBadTasks(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	bomb := "envs:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, bad := range []struct{ text, cause string }{
		{"run: |\n" + strings.Repeat("  echo padding\n", 80_000), "1 MB"},
		{bomb, "alias"},
		{"name: x\nresources:\n  acclerators: H100\n", "did you mean accelerators?"},
		{"resources:\n  infra: aws\nrun: exit\n", "aws"},
		{"service:\n  readiness_probe: /\n  replicas: 1\nresources:\n  ports: 8080\nrun: exit\n", "service"},
		{"secrets:\n  HF_TOKEN: null\nrun: exit\n", "HF_TOKEN"},
		{"envs:\n  'A;B': x\n", "name is not valid"},
		{"workdir: no-such-folder\n", "no-such-folder"},
	} {
		w.Write("task.yaml", bad.text)
		require.Contains(t, w.Exits(1, "launch", "-c", "dev", "task.yaml").Stderr, bad.cause)
		requireRefused(t, postAndWait(w, "/launch", object{"cluster_name": "dev", "task": bad.text}), bad.cause)
	}
	requireRefused(t, postAndWait(w, "/launch", []byte(`{"task": `)), "JSON")
	requireRefused(t, postAndWait(w, "/launch", object{"task": 7}), "task")
	requireUntouched(t, w)

	w.Write("typo.yaml", "name: x\nresources:\n  acclerators: H100\n")
	require.Contains(t, w.Exits(1, "validate", "typo.yaml").Stderr, "typo.yaml:3")
	w.Write("aws.yaml", "resources:\n  infra: aws\nrun: exit\n")
	require.NotEmpty(t, harness.JSON[struct{ Warnings []string }](w, "validate", "aws.yaml").Warnings)
	w.Run(launch("dev", "aws.yaml")...) // --infra overrides the file's
}

func TestHostileNames(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	touch := "touch " + w.Path("touched")
	for _, name := range []string{"../up", "a/b", "a b", "-rf", "a;" + touch, "a$(" + touch + ")", "a'--", "a\nb", "dev\n", "a\x1b[2J", "ünï", strings.Repeat("a", 64)} {
		r := w.Exits(1, "launch", "--cluster="+name, "true")
		require.Contains(t, r.Stderr, "cluster name")
		require.NotContains(t, r.Stderr, "\x1b")
		for _, route := range []string{"/launch", "/exec", "/down", "/queue", "/logs"} {
			requireRefused(t, postAndWait(w, route, object{"cluster_name": name, "task": "run: exit"}), "cluster name")
		}
	}
	requireUntouched(t, w)

	// Where any text is allowed, it stays text.
	odd := "'\"; $(" + touch + ") `" + touch + "`"
	file := "$(touch touched) 'a\"\n-b"
	w.Write("project/"+file, "text")
	r := w.Run(launch("dev", "--workdir", "project", "--env", "ODD="+odd, `printf '%s\n' "$ODD"`)...)
	require.Equal(t, []string{odd}, printed(r.Stdout))
	require.NoFileExists(t, w.Path("touched"))
	entries, err := os.ReadDir(filepath.Join(nodeHome(w, "dev", 0), "sky_workdir"))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	require.Equal(t, file, entries[0].Name())
}

func TestBadUploads(t *testing.T) {
	w := newWorld(t)
	w.Config("api_server:\n  max_upload_gb: 0.001\n")
	w.StartServer()
	fine := zipped{"project/fine", 0o644, "fine"}
	large := strings.Repeat("x", 2<<20)
	for i, bad := range []struct {
		entry zipped
		cause string
	}{
		{zipped{"project/../../escaped", 0o644, "x"}, "escaped"},
		{zipped{"project/link", fs.ModeSymlink | 0o777, "../../outside"}, "leads out"},
		{zipped{"project/link", fs.ModeSymlink | 0o777, w.Dir}, "leads out"},
		{zipped{"project/large", 0o644, large}, "max_upload_gb"},
	} {
		requireRefused(t, uploadChunk(w, fmt.Sprint("upload-", i), 0, 1, archive(t, fine, bad.entry)), bad.cause)
	}
	requireRefused(t, uploadChunk(w, "large", 0, 1, []byte(large)), "max_upload_gb")
	requireRefused(t, uploadChunk(w, "junk", 0, 1, []byte("no archive")), "not valid")
	requireRefused(t, uploadChunk(w, "..%2Fup", 0, 1, archive(t, fine)), "upload_id")

	w.Write("project/large", large)
	require.Contains(t, w.Exits(1, launch("dev", "--workdir", "project", "true")...).Stderr, "max_upload_gb")
	// A CLI elsewhere does not know the limit, so the server must hold it.
	remote := w.Command("aloft", launch("dev", "--workdir", "project", "true")...)
	remote.Env = append(remote.Env, "ALOFT_HOME="+w.Path("elsewhere"), "ALOFT_ENDPOINT="+w.Server().Endpoint,
		"ALOFT_TOKEN="+strings.TrimSpace(w.Run("api", "token").Stdout))
	require.Contains(t, w.Spawn(remote).Exits(1).Stderr, "max_upload_gb")
	requireUntouched(t, w)
}

func TestUnwritableMountDestination(t *testing.T) {
	w := newWorld(t)
	dest := w.Write("file", "text") + "/below" // not even root can write there
	w.Write("task.yaml", fmt.Sprintf("file_mounts:\n  %s: ./file\nrun: touch %s\n", dest, w.Path("ran")))
	r := w.Exits(1, launch("dev", "task.yaml")...)
	require.Contains(t, r.Stderr, dest)
	require.Contains(t, r.Stderr, "under ~/")
	requireNoClusters(w)

	w.Run(launch("dev", "true")...)
	w.Exits(1, launch("dev", "task.yaml")...)
	require.Equal(t, domain.ClusterUp, w.Cluster("dev").Status, "a cluster from before is kept")
	require.NoFileExists(t, w.Path("ran"))
}

func TestServerThatCannotStart(t *testing.T) {
	w := newWorld(t)
	for text, cause := range map[string]string{
		"api_server:\n  max_uplod_gb: 1\n":   "max_uplod_gb",
		"api_server:\n  max_upload_gb: -1\n": "max_upload_gb",
		"api_server:\n  log_level: loud\n":   "log_level",
		"local: [\n":                         "config.yaml",
	} {
		w.Config(text)
		require.Contains(t, w.Exits(1, "status").Stderr, cause)
	}
	w.Config(roomy)

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
	for value, cause := range map[string]string{port: "port " + port + " is already in use", "http": "ALOFT_PORT"} {
		w.Setenv("ALOFT_PORT", value)
		require.Contains(t, w.Exits(1, "status").Stderr, cause)
	}
	require.False(t, w.ServerRunning())
	require.NoFileExists(t, filepath.Join(w.AloftHome, "aloft.db"))

	w.Setenv("ALOFT_PORT", "0")
	w.StartServer()
	first := w.Server()
	r := w.Spawn(w.Command("aloftd")).Exits(1)
	require.Contains(t, r.Stderr, "already running")
	require.Contains(t, r.Stderr, strconv.Itoa(first.PID))
	require.Equal(t, first, w.Server())
	w.Run(launch("dev", "true")...)
}
