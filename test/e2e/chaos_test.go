package e2e

import (
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/chaos"
)

var (
	chaosSeed  = flag.Uint64("chaos.seed", 1, "the seed of TestChaos's jobs and faults")
	chaosJobs  = flag.Int("chaos.jobs", 200, "how many jobs TestChaos submits")
	chaosKills = flag.Int("chaos.kills", 4, "how often TestChaos kills the server")
)

func TestChaos(t *testing.T) {
	needLinux(t)
	w, random := newWorld(t), rand.New(rand.NewPCG(*chaosSeed, 0))
	w.Patience = 5 * time.Minute
	w.StartServer()
	t.Logf("seed %d", *chaosSeed)
	kills := random.Perm(*chaosJobs)[:*chaosKills]
	chaos.Run(w, random, *chaosJobs, func(i int) {
		if slices.Contains(kills, i) {
			w.KillServer()
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			w.StartServer()
		}
		if i == *chaosJobs/2 { // for longer than a heartbeat may take, so that the steps under way get twins
			pid := w.Server().PID
			require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
			time.Sleep(6 * time.Second)
			require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
		}
	})
	requireNoClusters(w)
	require.Len(t, w.Processes(), 1, "only the server is left")
}
