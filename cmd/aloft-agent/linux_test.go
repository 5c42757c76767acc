//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// stubborn leaves processes that ignore SIGTERM: in a new session, orphaned, and
// one that keeps forking and exiting. Each inherits a lock, which is free only when all are gone.
const stubborn = `exec 9> "$SHARED/lock"; flock -s 9
trap '' TERM
setsid sleep 600 &
(setsid sh -c 'sleep 600 &' &)
echo 'sleep 0.01; setsid sh hop &' > hop; sh hop
trap 'echo terminated; exit' TERM
echo ready; sleep 600 & wait`

func (c *cluster) stubbornGone() bool {
	lock := flock.New(filepath.Join(c.shared, "lock"))
	defer lock.Close()
	free, err := lock.TryLock()
	require.NoError(c.t, err)
	return free
}

func TestCancelKillsTheWholeTree(t *testing.T) {
	c := newCluster(t, 3)
	id := c.submit(agentapi.Job{Run: stubborn})
	c.awaitLog(id, "ready", 3)
	require.False(t, c.stubbornGone())
	require.NoError(t, c.head.Cancel(c.ctx, []int{id}))
	require.True(t, c.stubbornGone())
	require.Contains(t, c.story(), "1 CANCELLED")
	require.Contains(t, c.log(id), "terminated")
}

func TestTreeDiesWithTheAgent(t *testing.T) {
	c := newCluster(t, 1)
	id := c.submit(agentapi.Job{Setup: `setsid sleep 600 & echo $! > "$SHARED/pids"`, Run: stubborn})
	c.awaitLog(id, "ready", 1)
	require.NoError(t, c.head.cmd.Process.Kill())
	<-c.head.Done()
	c.awaitExit(c.head)
	require.True(t, c.stubbornGone())
	require.Zero(t, c.living())

	dir := c.head.config.StateDir
	alive, err := statedir.Alive(dir)
	require.NoError(t, err)
	require.False(t, alive)
	require.Equal(t, []string{"1 PENDING", "1 SETTING_UP", "1 RUNNING"}, c.story())
	r, err := statedir.Records(dir).ReadLog(c.ctx, id, 0, 1000)
	require.NoError(t, err)
	defer r.Close()
	log, err := io.ReadAll(r)
	require.NoError(t, err)
	require.Equal(t, "(task, pid=N) ready\n", masked(string(log)))
}

func TestLogOnAFullDisk(t *testing.T) {
	c := newCluster(t, 1)
	require.NoError(t, os.Symlink("/dev/full", statedir.LogPath(c.head.config.StateDir, 1)))
	e := c.result(c.submit(agentapi.Job{Run: "head -c 20000000 /dev/zero"}))
	require.Equal(t, domain.JobSucceeded, e.Status)
	require.Contains(t, e.Reason, "20000000 bytes of output were dropped")
}

func TestMemoryStaysFlat(t *testing.T) {
	c := newCluster(t, 2)
	secrets := map[string]string{"TOKEN": "hunter2-token"}
	const onWorker = "[ $SKYPILOT_NODE_RANK = 0 ] || "
	line := c.result(c.submit(agentapi.Job{Secrets: secrets, Run: onWorker + "head -c 100000000 /dev/zero"}))
	require.InDelta(t, 100_000_000, line.LogSize, 60, "one line has one prefix")

	// A gigabyte need not be stored to be measured.
	require.NoError(t, os.Symlink(os.DevNull, statedir.LogPath(c.head.config.StateDir, 2)))
	flood := c.result(c.submit(agentapi.Job{Secrets: secrets, Run: onWorker + "yes $(seq 30) | head -c 1000000000"}))
	require.Greater(t, flood.LogSize, int64(1_000_000_000))
	for _, n := range c.nodes {
		status := read(t, "/proc/"+strconv.Itoa(n.cmd.Process.Pid)+"/status")
		peakKB, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])
		require.NoError(t, err)
		t.Logf("rank %d peaked at %d MB", n.config.Rank, peakKB>>10)
		require.Less(t, peakKB, 80<<10)
	}
}
