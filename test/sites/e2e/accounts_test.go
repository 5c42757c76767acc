//go:build sites

package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

// enrol gives the user the account lab, with one QoS besides the default, which has the given limits.
func (l *lab) enrol(limits ...string) (qos string) {
	qos = "q" + l.user.Name
	l.site.Sacctmgr(append([]string{"add", "qos", qos}, limits...)...)
	l.site.Sacctmgr("add", "user", l.user.Name, "Account=lab", "QOS=normal,"+qos)
	l.Until("the controller to know the user", func() bool {
		_, err := l.site.Try("login", "runuser", "-u", l.user.Name, "--", "sbatch", "--test-only", "--qos="+qos, "--wrap=true")
		return err == nil
	})
	return qos
}

func TestASiteThatEnforcesAccounts(t *testing.T) {
	s := site.Get(t)
	s.EnforceAccounts()
	s.Sacctmgr("add", "account", "lab,other")

	t.Run("refusals", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		require.Regexp(t, "Invalid account.*set `account`", l.Run("check", "slurm").Stdout)
		require.Regexp(t, "Invalid account.*set `account`", l.Exits(1, "launch", "--infra", "slurm", "echo never").Stderr)

		qos := l.enrol("MaxWall=10")
		for words, options := range map[string]string{
			"Invalid account.*set `account`":                      "account: other",
			"Invalid qos.*check `qos`":                            "qos: nosuch",
			"QOSMaxWallDurationPerJobLimit; set a shorter `time`": "time: 11, qos: " + qos,
		} {
			l.Config("slurm: {sbatch_options: {" + options + "}}\n")
			require.Regexp(t, "(?s)FAILED_PRECHECKS.*"+words, l.Exits(domain.ExitFailed, "jobs", "launch", "--infra", "slurm/hpc/main", "echo never").Stderr)
		}
	})

	t.Run("each person's job is booked to them", func(t *testing.T) {
		_, ann, bob := newTeam(t, site.PortKey)
		for _, l := range []*lab{ann, bob} {
			l.enrol()
			l.addAccount()
			l.Run("jobs", "launch", "--infra", "slurm/hpc/main", "true")
			l.Until("the job to be booked", func() bool {
				return l.site.Exec("login", "sacct", "--noheader", "--parsable2", "--allocations", "--user", l.user.Name, "--format=User,Account,State") == l.user.Name+"|lab|COMPLETED"
			})
		}
	})

	t.Run("limits on jobs are waited out", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		qos := l.enrol("MaxJobsPerUser=1", "MaxSubmitJobsPerUser=2")
		l.Config("slurm: {sbatch_options: {account: lab}, cluster_configs: {hpc: {partition_configs: {main: {sbatch_options: {qos: " + qos + "}}}}}}\n")
		submit := func() int { return l.Submit("--infra", "slurm/hpc/main", awaitGo) }
		l.AwaitTask(submit(), domain.TaskRunning)
		second := submit()
		l.Until("Slurm's reason", func() bool { return strings.Contains(l.managed(second).Details, "QOSMaxJobsPerUserLimit") })
		third := l.Start("jobs", "launch", "--infra", "slurm/hpc/main", "true")
		third.ExpectStderr("QOSMaxSubmitJobPerUserLimit")
		l.touch("go")
		third.Exits(0)
		l.AwaitTask(second, domain.TaskSucceeded)
		l.Until("three jobs on the user's own account", func() bool {
			booked := l.site.Exec("login", "sacct", "--noheader", "--parsable2", "--allocations", "--user", l.user.Name, "--format=Account,QOS,State")
			return booked+"\n" == strings.Repeat("lab|"+qos+"|COMPLETED\n", 3)
		})
	})

	t.Run("a sweep stays inside the submit limit, in order", sweepUnderASubmitLimit)

	t.Run("a job is warned of a time limit that only its QoS sets", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		longer := l.partition("c[1-3]", "MaxTime=60")
		c := l.count(2, "infra: slurm/hpc/"+longer+", job_recovery: {warning_signal: USR1, grace_period: 30s}",
			"--config", "slurm.sbatch_options.qos="+l.enrol("MaxWall=1"))
		c.resumes("Slurm job %s is about to reach its time limit of 1:00")
		c.warned("USR1")
	})
}
