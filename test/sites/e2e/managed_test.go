//go:build sites

package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestWhereAJobRecovers(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.hosts("Host hpc other\n  HostName " + l.site.Login + "\n")
	const slurmOrLocal = "ordered: [{infra: slurm/hpc}, {infra: local}]"
	const partitions = "ordered: [{infra: slurm/hpc/main}, {infra: slurm/hpc/gpu}]"
	for i, c := range []struct{ strategy, resources, next string }{
		{"EAGER_NEXT_REGION", partitions, "gpu"},
		{"FAILOVER", partitions, "main"},
		{"EAGER_NEXT_REGION", "infra: slurm", "other"},
		{"EAGER_NEXT_REGION", slurmOrLocal, "Local"},
		{"FAILOVER", "infra: slurm", "hpc"},
		{"FAILOVER", slurmOrLocal, "hpc"},
	} {
		l.Write("task.yaml", fmt.Sprintf("resources: {job_recovery: %s, %s}\nrun: echo \"$SKYPILOT_CLUSTER_INFO\"; sleep 600\n", c.strategy, c.resources))
		launch := l.Start("jobs", "launch", "task.yaml")
		launch.Expect(`"hpc"`)
		l.site.Exec("login", "scancel", "--user", l.user.Name)
		launch.Expect(strconv.Quote(c.next))
		require.Contains(t, strings.ToLower(l.awaitRunning(i+1, 2).Infra), strings.ToLower(c.next), c)

		l.Run("jobs", "cancel", "-y", strconv.Itoa(i+1))
		launch.Exits(domain.ExitCancelled)
		l.awaitFreeNodes()
	}
}

func TestAnImpossibleJobFailsAndOneOnABusySiteWaits(t *testing.T) {
	l := newLab(t, site.PortKey)
	free := l.fill()
	refused := l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm", "--gpus", "H100:8", "echo never")
	require.Regexp(t, `(?s)FAILED_PRECHECKS.*H100:4`, refused.Stderr)
	require.Equal(t, domain.TaskFailedPrechecks, l.managed(1).Status)
	require.Empty(t, l.site.Exec("login", "squeue", "--noheader", "--states=all", "--user", l.user.Name))

	patient := l.Start("jobs", "launch", "--infra", "slurm", "--gpus", "H100:4", `echo "job $SLURM_JOB_ID"`)
	l.Until("Slurm's reason", func() bool { return strings.Contains(l.Run("jobs", "queue").Stdout, "Resources") })
	id := l.squeue("%i")

	doomed := l.Start("jobs", "launch", "--infra", "slurm", `touch "$ALOFT_LOGIN_HOME/ran"`)
	l.Until("a second job in the queue", func() bool { return l.squeue("%T") == "PENDING\nPENDING" })
	l.Run("jobs", "cancel", "-y", "3")
	doomed.Exits(domain.ExitCancelled)
	require.Equal(t, id, l.squeue("%i"))

	free()
	require.Contains(t, patient.Exits(0).Stdout, "job "+id+"\n")
	require.Equal(t, 1, l.managed(2).Attempt)
	require.NoFileExists(t, l.shared("ran"))
	require.Empty(t, l.site.Exec("login", "ls", l.user.Home+"/.aloft/slurm"))
}

func TestAJobThatSlurmRefusesIsNotRetried(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	refused := l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm/hpc/main", "--config", "slurm.sbatch_options.reservation=nope", "echo never")
	require.Regexp(t, `(?s)FAILED_PRECHECKS.*Requested reservation is invalid`, refused.Stderr)

	partition := l.partition("c1", "MaxTime=10")
	// A QoS may lift a partition's limit, so only the queue can tell.
	refused = l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm/hpc/"+partition,
		"--config", "slurm.sbatch_options.time=60", "--config", "slurm.sbatch_options.qos=any", "echo never")
	require.Regexp(t, `(?s)FAILED_PRECHECKS.*PartitionTimeLimit`, refused.Stderr)
	require.Equal(t, "CANCELLED", l.site.Exec("login", "squeue", "--noheader", "--states=all", "--user", l.user.Name, "--format=%T"))
}

func TestAJobWhoseAgentsCannotStartIsGivenUp(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Config("slurm: {workdir: /tmp/$USER}\n")
	refused := l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm", "echo never")
	require.Regexp(t, `(?s)FAILED_PRECHECKS.*wrote nothing to /tmp/.*workdir`, refused.Stderr)
}

func TestAShellInAJobThatRunsAndInOneThatFailed(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	launch := l.Start("jobs", "launch", "--infra", "slurm", "--num-nodes", "2", "--hold-on-failure", "10m",
		"echo started; "+awaitGo+"; echo evidence >~/core; exit 1")
	launch.Expect("started")
	id := l.squeue("%i")
	require.Equal(t, id+" 1\n", l.Run("jobs", "ssh", "1", "--worker", "1", "--", "echo $SLURM_JOB_ID $SKYPILOT_NODE_RANK").Stdout)
	l.touch("go")
	launch.Exits(domain.ExitFailed)
	require.Equal(t, id+" evidence\n", l.Run("jobs", "ssh", "1", "--", "echo $SLURM_JOB_ID $(cat ~/core)").Stdout)
	l.Run("jobs", "cancel", "-y", "1")
	l.awaitFreeNodes()
	require.Equal(t, domain.TaskFailed, l.managed(1).Status)

	l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm", "--hold-on-failure", "3s", "exit 1")
	l.KillServer()
	l.awaitFreeNodes() // the agent ends the hold alone

	overdue := l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm", "--max-duration", "2s", "sleep 600")
	require.Contains(t, overdue.Stdout+overdue.Stderr, "max_duration")
	require.Zero(t, l.managed(3).RecoveryCount)
}

func TestTheSweepTakesOnlyItsOwnOrphans(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Config("api_server: {retention_interval_hours: 0.0005}\n")
	l.Run("launch", "-c", "dev", "--infra", "slurm", "true")
	orphan, name, _ := strings.Cut(l.squeue("%i %j"), " ")
	l.Run("launch", "-c", "live", "--infra", "slurm", "true")

	// Another installation with the same login and cluster name; then that user's own job, and another user's, with names like ours.
	other := harness.New(t)
	other.Write(filepath.Join(other.Home, ".slurm", "config"), l.hostsText(""))
	other.Run("launch", "-c", "dev", "--infra", "slurm", "true")
	other.StopServer()
	submit := func(user, name string) string {
		id := l.site.Exec("login", "runuser", "-u", user, "--", "sbatch", "--parsable", "--hold", "--job-name="+name, "--chdir=/", "--wrap=true")
		t.Cleanup(func() { l.site.Exec("login", "scancel", id) })
		return id
	}
	submit(l.user.Name, "dev-aloft-00000000"+name[strings.LastIndex(name, "-"):])
	namesake := submit(l.site.Alice.Name, name)
	kept := slices.DeleteFunc(strings.Fields(l.squeue("%i")), func(id string) bool { return id == orphan })

	// With no way in, a purge forgets the cluster and leaves its job.
	l.StopServer()
	l.hosts("Host hpc\n  Port 2299\n")
	require.Contains(t, l.Run("down", "-y", "--purge", "dev").Stderr, "may be left")
	require.Contains(t, strings.Fields(l.squeue("%i")), orphan)
	l.usePort(site.PortKey)

	folders := func() []string { return strings.Fields(l.site.Exec("login", "ls", l.user.Home+"/.aloft/slurm")) }
	l.Until("the orphan's folder to go", func() bool { return len(folders()) == 2 })
	require.ElementsMatch(t, kept, strings.Fields(l.squeue("%i")))
	require.Equal(t, "PENDING", l.site.Exec("login", "squeue", "-h", "-j", namesake, "-o", "%T"))
	l.Run("exec", "live", "true")
	other.Run("exec", "dev", "true")
}

func TestAJobWaitsForASiteThatIsOutOfReach(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	cable := l.site.NewCable()
	l.hosts("Host hpc\n  HostName " + cable.Addr + "\n  ConnectTimeout 5\n")
	cable.Cut()
	launch := l.Start("jobs", "launch", "--infra", "slurm", "echo reached")
	launch.ExpectStderr("will wait for its site")
	require.False(t, l.managed(1).Status.Finished())
	cable.Mend()
	require.Contains(t, launch.Exits(0).Stdout, "reached")
}

func TestARecoveryWaitsForALogin(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	login, _ := l.withCode("login", "hpc")
	login.Exits(0)
	c := l.count(1, "infra: slurm")
	l.dropLink()
	l.Until("the site to need login", l.needsLogin)
	l.site.Exec("login", "scancel", c.first().job)
	l.awaitFreeNodes()
	require.Equal(t, domain.TaskRunning, l.managed(1).Status, "nothing is guessed")

	login, _ = l.withCode("login", "hpc")
	login.Exits(0)
	c.resumes("Slurm job %s ended as CANCELLED")
	require.Equal(t, 2, l.site.Logins(l.user))
}
