package main

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

func TestBinaryIsSmall(t *testing.T) {
	info, err := os.Stat(binary)
	require.NoError(t, err)
	require.Less(t, info.Size(), int64(12_000_000))
}

func TestTwinsExit(t *testing.T) {
	c := newCluster(t, 1)
	config := c.head.config
	alive := func() bool {
		alive, err := statedir.Alive(config.StateDir)
		require.NoError(t, err)
		return alive
	}
	twin := func() {
		out, err := agentCommand(t, config).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "another agent has claimed")
	}
	twin()
	require.True(t, alive())
	require.NoError(t, c.head.Shutdown(c.ctx, domain.ReleaseDown, "test"))
	require.False(t, alive())
	twin()
}

func TestOnlyTheControlKeyReachesTheAPI(t *testing.T) {
	c := newCluster(t, 1)
	conn, err := net.Dial("tcp", c.head.addr)
	require.NoError(t, err)
	otherSeed := bytes.Repeat([]byte{1}, agentapi.SeedSize)
	_, err = agentapi.Connect(c.ctx, conn, otherSeed)
	require.ErrorContains(t, err, "host key mismatch")

	logIn := func(seed []byte) (*ssh.Client, error) {
		keys, err := agentapi.DeriveKeys(seed)
		require.NoError(t, err)
		signer, err := ssh.NewSignerFromKey(keys.User)
		require.NoError(t, err)
		return ssh.Dial("tcp", c.head.addr, &ssh.ClientConfig{
			Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		})
	}
	_, err = logIn(otherSeed)
	require.ErrorContains(t, err, "unable to authenticate")
	user, err := logIn(c.head.config.Seed)
	require.NoError(t, err)
	defer user.Close()
	_, _, err = user.OpenChannel(wire.ChannelType, nil)
	require.ErrorContains(t, err, "control key")
}

func TestSilentConnectionsKeepNobodyOut(t *testing.T) {
	c := newCluster(t, 1)
	var conn net.Conn
	for range 150 {
		var err error
		conn, err = net.Dial("tcp", c.head.addr)
		require.NoError(t, err)
		defer conn.Close()
	}
	client, err := agentapi.Connect(c.ctx, conn, c.head.config.Seed)
	require.NoError(t, err)
	require.NoError(t, client.Cancel(c.ctx, nil))
}

func TestAgentSurvivesSignalsAndTasksDoNot(t *testing.T) {
	c := newCluster(t, 1, func(cmd *exec.Cmd) { // as nohup would start it
		cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `trap '' HUP INT TERM; exec "$0" serve`, binary}
	})
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT} {
		require.NoError(t, c.head.cmd.Process.Signal(sig))
		e := c.result(c.submit(agentapi.Job{Run: "kill -" + strconv.Itoa(int(sig)) + " $PPID; sh -c 'kill -" + strconv.Itoa(int(sig)) + " $$'"}))
		require.Equal(t, []int{128 + int(sig)}, e.ExitCodes)
	}
	// A task's own SIGTERM is its own failure. What follows the agent's is in interrupt_test.go.
	e := c.result(c.submit(agentapi.Job{Run: "kill $PPID; sh -c 'kill $$'"}))
	require.Equal(t, domain.JobFailed, e.Status)
	require.Equal(t, []int{143}, e.ExitCodes)
}

func TestReplacedBinary(t *testing.T) {
	path := filepath.Join(t.TempDir(), "aloft-agent")
	require.NoError(t, exec.Command("cp", binary, path).Run())
	c := newCluster(t, 1, func(cmd *exec.Cmd) { cmd.Path = path })
	require.NoError(t, os.Remove(path))
	write(t, path, "not a program")
	c.succeed(c.submit(agentapi.Job{Run: "true"}))
}

func TestWhatScriptsLeaveBehind(t *testing.T) {
	c := newCluster(t, 2)
	// The daemon writes more than a pipe holds after its job has ended.
	c.succeed(c.submit(agentapi.Job{Setup: `(` + gate + `; seq 100000 && echo ok >> "$SHARED/wrote"; exec sleep 600) &
echo $! >> "$SHARED/pids"`}))
	log := c.succeed(c.submit(agentapi.Job{Run: `sleep 600 & echo $! >> "$SHARED/pids"; echo last words`}))
	require.Equal(t, 2, strings.Count(log, "last words"))
	require.Equal(t, 2, c.living())
	c.open()
	c.eventually(func() bool {
		data, _ := os.ReadFile(filepath.Join(c.shared, "wrote"))
		return string(data) == "ok\nok\n"
	})

	running := c.submit(agentapi.Job{GPUs: 2, Run: `echo $$ >> "$SHARED/pids"; echo ready; sleep 600`})
	c.submit(agentapi.Job{GPUs: 2, Run: "true"})
	c.awaitLog(running, "ready", 2)
	require.NoError(t, c.head.Shutdown(c.ctx, domain.ReleaseDown, "cluster taken down"))
	require.Zero(t, c.living())
	require.Subset(t, c.story(), []string{"3 CANCELLED", "4 CANCELLED"})
	require.NotContains(t, c.story(), "released")
	require.Equal(t, "cluster taken down", c.events()[len(c.events())-1].Reason)
	for _, n := range c.nodes {
		c.awaitExit(n)
	}
}

func TestCutConnectionsLoseNothing(t *testing.T) {
	c := newCluster(t, 3)
	const lines = 500_000
	c.cables[1].breakAfter(400_000) // in the middle of a reply, again and again
	// Lines of 8 bytes divide every block that cat writes, so a starved task cannot pause in mid-line.
	id := c.submit(agentapi.Job{Run: `echo once >> "$SHARED/starts"; echo 0; ` + gate + `
seq -f %07g ` + strconv.Itoa(lines) + ` > numbers; cat numbers; echo >> "$SHARED/printed"`})
	c.awaitLog(id, ") 0\n", 3)
	c.cables[2].setDown(true)
	c.open()
	c.eventually(func() bool {
		data, _ := os.ReadFile(filepath.Join(c.shared, "printed"))
		return len(data) == 3 && c.cables[2].dialCount() > 3
	})
	require.Equal(t, []string{"1 PENDING", "1 RUNNING"}, c.story())
	c.cables[2].setDown(false)

	next := map[string]int{}
	for line := range strings.Lines(c.succeed(id)) {
		if strings.HasPrefix(line, "aloft: no contact") {
			continue
		}
		prefix, text, _ := strings.Cut(strings.TrimSpace(line), ") ")
		if n, err := strconv.Atoi(text); err != nil || n != next[prefix] {
			t.Fatalf("want line %d, got %q", next[prefix], line)
		}
		next[prefix]++
	}
	require.Len(t, next, 3)
	for _, n := range next {
		require.Equal(t, lines+1, n)
	}
	require.Greater(t, c.cables[1].dialCount(), 5)
	require.Equal(t, "once\nonce\nonce\n", read(t, filepath.Join(c.shared, "starts")))
}

func TestRepeatedStartRunsNothing(t *testing.T) {
	c := newCluster(t, 2)
	worker := c.nodes[1]
	spec := agentapi.RankSpec{ID: agentapi.RankID{Job: 1, Stage: agentapi.StageRun}, Script: "true"}
	first, err := worker.StartRank(c.ctx, spec)
	require.NoError(t, err)
	again, err := worker.StartRank(c.ctx, spec)
	require.NoError(t, err)
	require.Positive(t, first)
	require.Equal(t, first, again)

	spec.ID.Job++
	require.NoError(t, worker.StopRank(c.ctx, spec.ID))
	late, err := worker.StartRank(c.ctx, spec)
	require.NoError(t, err)
	require.Zero(t, late)
}

func TestCancelWithAPeerOutOfReach(t *testing.T) {
	c := newCluster(t, 2)
	id := c.submit(agentapi.Job{GPUs: 2, Run: `echo $$ >> "$SHARED/pids"; echo ready; exec sleep 600`})
	c.awaitLog(id, "ready", 2)
	c.cables[1].setDown(true)
	require.NoError(t, c.head.Cancel(c.ctx, []int{id}))
	e := c.result(id)
	require.Equal(t, domain.JobCancelled, e.Status)
	require.Contains(t, e.Reason, "worker1 did not confirm")

	// The GPUs stay taken until the worker is heard from.
	next := c.submit(agentapi.Job{GPUs: 2, Run: "true"})
	require.NotContains(t, c.story(), "2 RUNNING")
	c.cables[1].setDown(false)
	c.succeed(next)
	require.Zero(t, c.living())
	require.EqualValues(t, e.LogSize, len(c.log(id)))

	c.cables[1].setDown(true)
	require.NoError(t, c.head.Shutdown(c.ctx, domain.ReleaseDown, "test"))
	require.NoError(t, c.nodes[1].Shutdown(c.ctx, domain.ReleaseDown, "test"))
}
