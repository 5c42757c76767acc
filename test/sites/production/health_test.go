//go:build sites

package production_test

import (
	"archive/zip"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/deployment"
	"github.com/aloft-run/aloft/test/harness"
)

// probe returns the status and the body of a GET with no token.
func probe(t *testing.T, url string) (int, string) {
	reply, err := http.Get(url)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(body)
}

func TestHealthSaysWhatIsDown(t *testing.T) {
	w := newWorld(t)
	d := deployment.Start(w, deployment.Options{})
	for _, worker := range d.Workers {
		worker.Stop()
	}
	api := d.APIs[0].Endpoint()
	await := func(server string, ready int, said string) {
		t.Helper()
		w.Until(server+" to say "+said, func() bool {
			live, checks := probe(t, server+rest.PathLive)
			require.Equal(t, http.StatusOK, live, checks)
			status, body := probe(t, server+rest.PathReady)
			require.NotContains(t, body, "127.0.0.1")
			return status == ready && strings.Contains(body, said)
		})
	}

	launch := w.Start("launch", "-y", "--infra", "local", "-c", "dev", "echo ran")
	launch.ExpectStderr("Waiting: no worker is running")
	require.Contains(t, w.Run("api", "info").Stdout, "held up: no worker is running; unstarted requests: 1")
	require.EqualValues(t, 1, w.Scrape().Sum("aloft_queue_depth", "queue=requests"))
	await(api, http.StatusOK, `{"name":"store"}`)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	worker := "http://" + free.Addr().String()
	d.Temporal.Kill()
	d.Workers[0].Args = []string{"--metrics", free.Addr().String()}
	d.Workers[0].Start()
	await(worker, http.StatusServiceUnavailable, `{"name":"temporal","cause":"it does not answer"}`)
	launch.ExpectStderr("Waiting: no worker can reach Temporal")
	await(api, http.StatusOK, `{"name":"store"}`)

	d.Postgres.Pause()
	for _, server := range []string{api, worker} {
		await(server, http.StatusServiceUnavailable, `{"name":"store","cause":"it does not answer"}`)
	}
	d.Postgres.Resume()
	d.Temporal.Start()
	await(worker, http.StatusOK, `{"name":"dispatcher"}`)
	require.Contains(t, launch.Exits(0).Stdout, "ran")
	_, metrics := probe(t, worker+"/metrics")
	require.Positive(t, harness.Scrape(metrics).Sum("aloft_temporal_activity_execution_latency_seconds_count", "activity_type=Deliver"))

	w.Until("the APIs to hear that all is well", func() bool { return harness.JSON[rest.Health](w, "api", "info").Work.Problem == "" })
	w.Run("debug-dump", "--output", w.Path("dump.zip"))
	archive, err := zip.OpenReader(w.Path("dump.zip"))
	require.NoError(t, err)
	defer archive.Close()
	files := map[string]string{}
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		require.NoError(t, err)
		require.NotContains(t, string(data), d.Postgres.Password, f.Name)
		files[f.Name] = string(data)
	}
	require.Contains(t, files["workflows.json"], `"type": "Cluster"`)
	require.Contains(t, files["worker.log"], "carrying out an order")
	require.Contains(t, files["settings.json"], "postgres://<redacted>@127.0.0.1")

	settings, err := os.ReadFile(filepath.Join(w.AloftHome, "config.yaml"))
	require.NoError(t, err)
	w.Config(string(settings) + "api_server: {drain_seconds: 60}\n")
	d.APIs[0].Stop()
	d.APIs[0].Start()
	d.APIs[0].Signal(syscall.SIGTERM)
	await(d.APIs[0].Endpoint(), http.StatusServiceUnavailable, "it is draining")
}
