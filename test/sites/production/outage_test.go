//go:build sites

package production_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/test/deployment"
	"github.com/aloft-run/aloft/test/harness"
)

func TestJobsGoOnThroughOutagesAndAllCatchesUp(t *testing.T) {
	w := newWorld(t)
	d := deployment.Start(w, deployment.Options{})
	first, openFirst := gate(w, "first")
	second, openSecond := gate(w, "second")
	tail := w.Start("jobs", "launch", "-y", "--infra", "local",
		"echo one; "+first+"; echo two; "+second+"; echo three; echo >>"+w.Path("ran"))
	tail.Expect("one")
	leader, _ := d.Leader()

	d.Temporal.Kill()
	queued := w.Start("jobs", "launch", "-y", "--infra", "local", "echo >>"+w.Path("queued"))
	queued.ExpectStderr("Temporal")
	openFirst()
	tail.Expect("two") // logs need no Temporal
	require.Zero(t, countLines(w.Path("queued")))

	d.Postgres.Kill()
	refused := w.Call(http.MethodPost, "/status", struct{}{})
	require.Equal(t, http.StatusServiceUnavailable, refused.Status, refused.Body)
	require.NotContains(t, refused.Body, d.Postgres.Password)
	openSecond()
	awaitLines(w, w.Path("ran"), 1)

	d.Postgres.Start()
	d.Temporal.Start()
	log := tail.Exits(0).Stdout
	require.Equal(t, []int{1, 1, 1}, []int{strings.Count(log, " one\n"), strings.Count(log, " two\n"), strings.Count(log, " three\n")}, log)
	queued.Exits(0)
	require.Equal(t, []int{1, 1}, []int{countLines(w.Path("ran")), countLines(w.Path("queued"))})
	require.NotContains(t, leader.Stderr(), "lost the lease", "an outage costs no login")
}

func TestAWorkerThatIsCutOffFromPostgresHoldsNoWorkflow(t *testing.T) {
	w := newWorld(t)
	d := deployment.Start(w, deployment.Options{})
	line := pgtest.NewLine(t, d.Postgres.URL)
	other, cut := d.Leader()
	cut.Kill()
	cut.Env = []string{"ALOFT_DATABASE_URL=" + line.URL}
	cut.Start()
	other.Stop() // so that the one has the lease and the workflow
	wait, open := gate(w, "gate")
	tail := w.Start("jobs", "launch", "-y", "--infra", "local", "echo one; "+wait+"; echo >>"+w.Path("ran"))
	tail.Expect("one")
	other.Start()

	line.SetDown(true)
	cut.ExpectStderr("leaving the workflows to other workers")
	open()
	tail.Exits(0)
	require.Equal(t, 1, countLines(w.Path("ran")))

	line.SetDown(false)
	other.Stop()
	w.Run("jobs", "launch", "-y", "--infra", "local", "true")
}

func TestASetupInTheHomeOfAnAPIKeepsTheAdminsToken(t *testing.T) {
	w := newWorld(t)
	d := deployment.Start(w, deployment.Options{})
	setup := w.Command(filepath.Join(d.APIs[0].Bin, "aloftd"), "setup")
	setup.Env = append(setup.Env, "ALOFT_HOME="+w.Path("api1"))
	require.Contains(t, w.Spawn(setup).Exits(0).Stdout, "keeps the token")
	w.Run("status")
}

func TestAShellThroughAPausedWorkerIsClosed(t *testing.T) {
	w := newWorld(t)
	d := deployment.Start(w, deployment.Options{})
	w.Run("launch", "-y", "--infra", "local", "-c", "dev", "true")
	shell := w.Start("ssh", "dev", "--", "echo in; sleep 600")
	shell.Expect("in")

	leader, _ := d.Leader()
	leader.Signal(syscall.SIGSTOP)
	require.NotZero(t, shell.Wait().Code)
	for range d.APIs {
		require.Equal(t, "again\n", w.Run("ssh", "dev", "--", "echo again").Stdout)
	}
	leader.Signal(syscall.SIGCONT)
	_, standby := d.Leader()
	require.Same(t, leader, standby)
}

func TestABadSettingStopsTheStartAndIsNamed(t *testing.T) {
	w := newWorld(t)
	const database, blobs = "database: {url: 'postgres://aloft@127.0.0.1:1/aloft'}\n", "blobs: {url: blobs}\n"
	for _, c := range []struct{ role, settings, named string }{
		{"api", "", "database.url"},
		{"worker", database, "blobs.url"},
		{"worker", database + blobs, "temporal.address"},
		{"worker", database + blobs + "temporal: {address: nowhere}", "temporal.address"},
		{"worker", "worker: {listen: 7000}", "worker.listen"},
		{"worker", "worker: {advertise: 'node7:46601'}", "worker.advertise"},
		{"api", database + blobs, "database.key_file"},
	} {
		w.Config(c.settings)
		require.Contains(t, w.Spawn(w.Command(filepath.Join(harness.BinDir(t), "aloftd"), c.role)).Exits(1).Stderr, c.named)
	}
}
