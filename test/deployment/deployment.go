// Package deployment runs Aloft's production form for a test or a benchmark: two APIs behind a balancer and two
// workers, on PostgreSQL and a Temporal in its own process. test/services/install provides those.
package deployment

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

// Options varies a deployment.
type Options struct {
	Bin string // the folder of its binaries, if not the harness's
	// Blobs is that section of config.yaml. Empty is a shared folder.
	Blobs string
	// Durable has PostgreSQL flush its commits. That matters to a benchmark, and not to a kill.
	Durable bool
}

// Deployment is a world whose commands go to the balancer, as its admin.
type Deployment struct {
	*harness.World
	Postgres      *services.Postgres
	Temporal      *services.Temporal
	APIs, Workers []*Member
}

// Start sets a deployment up in a world that has no server yet. Its local clusters are where the world's own would be.
func Start(w *harness.World, o Options) *Deployment {
	t := w.T
	t.Helper()
	d := &Deployment{World: w, Postgres: services.StartPostgres(t, fmt.Sprint("fsync=", o.Durable)), Temporal: services.StartTemporal(t)}
	w.Config(fmt.Sprintf("database: {url: %q, key_file: %q}\ntemporal: {address: %q}\nlocal: {cpus: 8, memory_gb: 64, dir: %q}\nblobs: %s\n",
		d.Postgres.URL, w.Path("secret.key"), d.Temporal.Address, filepath.Join(w.AloftHome, "clusters"),
		cmp.Or(o.Blobs, fmt.Sprintf("{url: %q}", w.Path("blobs")))))
	bin := cmp.Or(o.Bin, harness.BinDir(t))
	w.Spawn(w.Command(filepath.Join(bin, "aloftd"), "setup")).Exits(0)
	token, err := os.ReadFile(filepath.Join(w.AloftHome, "token"))
	require.NoError(t, err)

	member := func(role string, n int) *Member {
		m := &Member{d: d, Bin: bin, role: role, home: w.Path(fmt.Sprint(role, n))}
		m.Start()
		return m
	}
	d.APIs, d.Workers = []*Member{member("api", 1), member("api", 2)}, []*Member{member("worker", 1), member("worker", 2)}
	w.UseRemote("http://"+balance(t, d.APIs), strings.TrimSpace(string(token)))
	t.Cleanup(d.close)
	d.Leader()
	return d
}

// Leader waits until exactly one worker believes that it has the lease, and returns that one and the other.
func (d *Deployment) Leader() (leader, standby *Member) {
	d.T.Helper()
	d.Until("one worker to lead", func() bool {
		if leader, standby = d.Workers[0], d.Workers[1]; standby.Leads() {
			leader, standby = standby, leader
		}
		return leader.Leads() && !standby.Leads()
	})
	return leader, standby
}

// close takes every cluster down with whatever the test has left running.
func (d *Deployment) close() {
	defer d.UseRemote("", "")
	for _, m := range slices.Concat(d.APIs, d.Workers) {
		if m.Ended() {
			m.Start()
		}
		m.Signal(syscall.SIGCONT)
	}
	defer func() {
		for _, m := range slices.Concat(d.APIs, d.Workers) {
			m.Kill()
		}
	}()
	d.Run("jobs", "cancel", "--all-users", "--yes")
	d.Run("down", "--all-users", "--yes")
}
