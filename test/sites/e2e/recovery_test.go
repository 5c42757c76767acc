//go:build sites

package e2e_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestRecoveryFromPreemption(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	c := l.count(2, `infra: slurm/hpc/scavenge, accelerators: "GPU:2"`)
	l.site.Exec("login", "runuser", "-u", l.site.Alice.Name, "--", "sbatch", "--partition=gpu", "--gres=gpu:a100:2",
		"--chdir=/", "--output=/dev/null", "--wrap=sleep 2")
	c.resumes("Slurm job %s ended as PREEMPTED")
	c.warned("TERM")
}

func TestRecoveryFromScancel(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	c := l.count(2, "infra: slurm")
	l.site.Exec("login", "scancel", c.first().job)
	c.resumes("Slurm job %s ended as CANCELLED")
	c.warned("TERM")
}

func TestRecoveryFromTheTimeLimit(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	c := l.count(2, "infra: slurm, job_recovery: {warning_signal: USR1, grace_period: 30s}", "--config", "slurm.sbatch_options.time=1")
	c.resumes("Slurm job %s is about to reach its time limit of 1:00")
	c.warned("USR1")
}

// Each node takes Slurm half a minute to give up on, so they fail side by side.
func TestLostNodes(t *testing.T) {
	t.Run("a node dies", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		partition := l.partition("c2")
		cluster := l.Start("launch", "-c", "dev", "--infra", "slurm/hpc/"+partition, "echo started; sleep 600")
		c := l.count(1, "infra: slurm/hpc/"+partition)
		cluster.Expect("started")
		l.site.Exec("login", "scontrol", "update", "PartitionName="+partition, "Nodes=c[1-2]")
		l.site.KillNode("c2")

		cluster.Exits(domain.ExitFailed)
		l.Until("the loss to be recorded", func() bool { return strings.Contains(l.Cluster("dev").LastEvent, "NODE_FAIL") })
		require.Equal(t, domain.JobFailedDriver, l.Job("dev", 1).Status)
		require.Contains(t, l.Run("launch", "-c", "dev", "echo again").Stdout, "again")
		l.Run("down", "-y", "dev")
		c.resumes("Slurm job %s ended as NODE_FAIL")
	})
	t.Run("a live node is cut off from Slurm", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		partition := l.partition("c3")
		c := l.count(1, "infra: slurm/hpc/"+partition)
		old := c.first()
		l.site.Isolate("c3")
		l.Until("Slurm to give the job up", func() bool { return !strings.Contains(l.squeue("%i %T"), old.job+" RUNNING") })
		l.Until("the next attempt to wait for a node", func() bool { return l.squeue("%T") == "PENDING" })
		require.True(t, l.alive(old), "Slurm cannot have ended it")

		l.site.Exec("login", "scontrol", "update", "PartitionName="+partition, "Nodes=c1,c3")
		c.awaitAttempt(2)
		require.False(t, l.alive(old))
		c.resumes("Slurm job %s ended as NODE_FAIL")
	})
}

var countLine = regexp.MustCompile(`(?m)count (\d+)$`)

func TestAJobGoesOnWhileTheLinkIsCut(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	cable := l.site.NewCable()
	patience := ""
	if soak() == 0 {
		patience = "  ServerAliveInterval 1\n"
	}
	l.hosts("Host hpc\n  HostName " + cable.Addr + "\n" + patience)
	c := l.count(1, "infra: slurm")

	cable.Cut()
	cut := time.Now()
	l.Patience += soak()
	l.Until("the silence to be reported", func() bool { return strings.Contains(l.managed(1).Details, "No contact since") })
	time.Sleep(time.Until(cut.Add(soak())))
	require.Equal(t, domain.TaskRunning, l.managed(1).Status)
	ticks := notesOf(c.attempts()[0], 0, "tick")
	unseen := fmt.Sprintf("count %d\n", ticks[len(ticks)-1].count)
	require.NotContains(t, c.launch.Stdout(), unseen)

	cable.Mend()
	c.launch.Expect(unseen)
	l.Until("the report to be withdrawn", func() bool { return l.managed(1).Details == "" })
	require.True(t, l.alive(c.first()))
	lines := countLine.FindAllStringSubmatch(c.finish(0), -1)
	require.Len(t, notesOf(c.attempts()[0], 0, "start"), 1)
	require.Len(t, lines, len(notesOf(c.attempts()[0], 0, "tick")))
	for i, line := range lines {
		require.Equal(t, strconv.Itoa(i+1), line[1], "the log has a gap, or a line twice")
	}
}

func TestAJobIsRecoveredThatWasLostWhileTheServerWasDown(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	c := l.count(1, "infra: slurm")
	l.KillServer()
	l.site.Exec("login", "scancel", c.first().job)
	l.awaitFreeNodes()
	l.StartServer()
	c.resumes("Slurm job %s ended as CANCELLED")
}
