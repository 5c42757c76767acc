//go:build sites

package pool_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/histories"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestATeardownIsRefusedUnlessForcedAndLeavesNothing(t *testing.T) {
	l := newLab(t, "h5", "h6")
	clean := l.untouched(l.user, "h5", "h6")
	l.deploy("h5", "h6")
	l.Run(small("launch", "-c", "asleep", "echo >kept")...)
	l.Run("stop", "-y", "asleep")
	require.Contains(t, l.Exits(1, "ssh", "down", "-y").Stderr, "asleep")

	// It leaves a process that has left its session, and a folder that cannot be written.
	launch := l.Start(small("launch", "-c", "busy", "--num-nodes", "2",
		"setsid -f sleep 600 >/dev/null 2>&1; mkdir -p a/b; chmod 500 a; echo began; sleep 600")...)
	launch.Expect("began")
	job := l.Start(small("jobs", "launch", `echo >"$ALOFT_CHECKPOINT_DIR/step"; echo began; sleep 600`)...)
	job.Expect("began")
	require.Regexp(t, "(?s)busy.*--force", l.Exits(1, "ssh", "down", "-y").Stderr)
	require.Equal(t, domain.JobRunning, l.Job("busy", 1).Status)
	for _, h := range l.hosts() {
		require.Equal(t, domain.HostReady, h.State)
	}

	l.Run("ssh", "down", "-y", "--force")
	clean()
	require.NotZero(t, launch.Wait().Code)
	require.Zero(t, l.Cluster("busy"))
	require.Zero(t, l.Cluster("asleep"))
	require.Empty(t, l.hosts())
	histories.Replay(l.World, "NodePoolTeardown")
}

func TestAWorkdirIsCorrectedAndThenASilentHostIsCleanedWhenItAnswers(t *testing.T) {
	l := newLab(t, "h1", "h2")
	cable := l.cable("h2")
	workdir := "/var/tmp/" + l.user.Name
	for _, host := range []string{"h1", "h2"} {
		l.site.Exec(host, "install", "-d", "-o", l.user.Name, workdir)
		t.Cleanup(func() { l.site.Exec(host, "rm", "-r", workdir) })
	}
	h1Clean, h2Clean := l.untouched(l.user, "h1"), l.untouched(l.user, "h2")
	l.poolFile("lab: {hosts: [h1, h2], workdir: /opt/not-ours}")
	require.Regexp(t, "/opt/not-ours.*permission denied", said(l.Exits(1, "ssh", "up")))
	l.poolFile(fmt.Sprintf("lab: {hosts: [h1, h2], workdir: %s}", workdir))
	l.Run("ssh", "up")
	require.Contains(t, l.footprint("h1", l.user), workdir+"/aloft-lab-")

	cable.Cut()
	require.Contains(t, l.Exits(1, "ssh", "down", "-y").Stderr, "h2")
	h1Clean()
	require.Equal(t, domain.HostLeaving, l.host("h2").State)
	cable.Mend()
	l.awaitHost("h2", "")
	h2Clean()
	histories.Replay(l.World, "NodePoolTeardown")
}

func TestForcingOutADeadHostLetsItsJobRecover(t *testing.T) {
	l := newLab(t, "h3", "h4")
	cables := map[string]site.Cable{"h3": l.cable("h3"), "h4": l.cable("h4")}
	l.poolFile("lab: {hosts: [h3, h4], checkpoint_dir: ~/kept}")
	l.Run("ssh", "up")
	job, dead := l.count("")
	cables[dead].Cut()
	l.signal("KILL", dead, l.user, "")
	l.awaitHost(dead, domain.HostUnreachable)

	l.Exits(1, "ssh", "down", "-y", "--infra", "lab", "--host", dead)
	l.Run("ssh", "down", "-y", "--infra", "lab", "--host", dead, "--force")
	require.Zero(t, l.host(dead))
	spare := spareOf[dead]
	job.Expect("attempt 2 on " + spare)
	l.touch(spare, "go")
	job.Exits(0)

	l.Run("ssh", "down", "-y", "--force")
	require.NotEmpty(t, l.site.Exec(spare, "find", l.user.Home+"/kept", "-name", "n"), "a checkpoint_dir is never touched")
	histories.Replay(l.World, "NodePoolTeardown")
}
