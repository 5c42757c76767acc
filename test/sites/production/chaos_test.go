//go:build sites

package production_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chaos"
	"github.com/aloft-run/aloft/test/deployment"
	"github.com/aloft-run/aloft/test/harness"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "the seed of TestChaos's jobs and faults")
	chaosJobs   = flag.Int("chaos.jobs", 96, "how many jobs TestChaos submits")
	chaosRounds = flag.Int("chaos.rounds", 1, "how often TestChaos goes through its faults")
)

func TestChaos(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(*chaosSeed, 0))
	d := deployment.Start(w, deployment.Options{})
	crash := func(part interface {
		Kill()
		Start()
	}) func() {
		return func() {
			part.Kill()
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			part.Start()
		}
	}
	faults := []func(){
		crash(d.APIs[0]), crash(d.APIs[1]), crash(d.Temporal), crash(d.Postgres),
		func() {
			_, standby := d.Leader()
			crash(standby)()
		},
		func() {
			leader, _ := d.Leader()
			crash(leader)()
		},
		func() { // it wakes in the middle of its work, which another has done meanwhile
			leader, standby := d.Leader()
			leader.Signal(syscall.SIGSTOP)
			w.Until("the standby to take over", standby.Leads)
			time.Sleep(2 * time.Second)
			leader.Signal(syscall.SIGCONT)
		},
	}
	t.Logf("seed %d", *chaosSeed)
	all, done := len(faults)**chaosRounds, 0
	chaos.Run(w, random, *chaosJobs, func(i int) {
		if i < (done+1)**chaosJobs/(all+1) || done == all {
			return
		}
		if done%len(faults) == 0 {
			random.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
		}
		faults[done%len(faults)]()
		done++
		awaitService(w)
	})
	require.Equal(t, all, done)
	require.Empty(t, harness.JSON[[]rest.Cluster](w, "status"))
	folders, _ := filepath.Glob(filepath.Join(w.AloftHome, "clusters", "j*"))
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		t.Errorf("%s is left, with %v", folder, entries)
	}
	w.Until("only the APIs and workers to be left", func() bool { return len(w.Processes()) == 4 })
}

// awaitService waits until both APIs, which take turns, reach the store and Temporal.
func awaitService(w *harness.World) {
	inARow := 0
	w.Until("the APIs to answer", func() bool {
		if inARow++; w.Call("GET", "/temporal/api/v1/namespaces/aloft/workflows?pageSize=1", nil).Status != 200 {
			inARow = 0
		}
		return inARow == 6
	})
}
