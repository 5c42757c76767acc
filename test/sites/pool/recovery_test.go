//go:build sites

package pool_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

// counterTask counts on from its checkpoint until the file "go" appears. Only SIGKILL ends it sooner.
const counterTask = `
resources: {%s}
run: |
  trap '' TERM HUP INT
  n=0; [ ! -e "$ALOFT_CHECKPOINT_DIR/n" ] || n=$(tail -n 1 "$ALOFT_CHECKPOINT_DIR/n")
  echo "attempt $ALOFT_ATTEMPT on $(hostname) from $n"
  until [ -e "$ALOFT_LOGIN_HOME/go" ]; do
    echo $((n += 1)) >>"$ALOFT_CHECKPOINT_DIR/n"
    echo "$ALOFT_ATTEMPT $$ $n $(date +%%s%%N)" >>"$ALOFT_LOGIN_HOME/ticks"
    echo "count $n"; sleep 0.2
  done
`

// tick is a line of the counter's own record. The hosts share one kernel, and so one clock.
type tick struct {
	attempt, pid, count int
	at                  int64
}

func (l *lab) ticks(host string) (ticks []tick) {
	for line := range strings.Lines(l.read(host, "ticks")) {
		var k tick
		_, err := fmt.Sscan(line, &k.attempt, &k.pid, &k.count, &k.at)
		require.NoError(l.t, err, line)
		ticks = append(ticks, k)
	}
	return ticks
}

// count launches the counter as managed job 1, and returns the command that follows it and the host that it is on.
func (l *lab) count(resources string) (job *harness.Process, host string) {
	job = l.Start(small("jobs", "launch", l.Write("counter.yaml", fmt.Sprintf(counterTask, resources)))...)
	job.Expect("count 2\n")
	return job, regexp.MustCompile(`attempt 1 on (\w+)`).FindStringSubmatch(job.Stdout())[1]
}

// awaitTicks waits for the counter to go on.
func (l *lab) awaitTicks(host string, more int) {
	l.t.Helper()
	goal := len(l.ticks(host)) + more
	l.Until("the counter to go on", func() bool { return len(l.ticks(host)) >= goal })
}

var spareOf = map[string]string{"h1": "h2", "h2": "h1", "h3": "h4", "h4": "h3", "h5": "h6", "h6": "h5"}

func TestAJobOnASilentHostWaitsAndRunsOnce(t *testing.T) {
	l := newLab(t, "h1", "h2")
	cables := map[string]site.Cable{"h1": l.cable("h1"), "h2": l.cable("h2")}
	l.deploy("h1", "h2")
	job, host := l.count("")

	l.dropLink(host)
	job.Expect(fmt.Sprintf("count %d\n", len(l.ticks(host))+3))
	l.KillServer()
	l.awaitTicks(host, 3)
	l.StartServer()
	job.Expect(fmt.Sprintf("count %d\n", len(l.ticks(host))+3))

	cables[host].Cut()
	l.awaitHost(host, domain.HostUnreachable)
	l.Until("the silence to be reported", func() bool { return strings.Contains(l.Tasks(1)[0].Details, "No contact since") })
	require.Contains(t, l.Run(small("launch", "-c", "meanwhile", "hostname")...).Stdout, " "+spareOf[host]+"\n")
	l.awaitTicks(host, 3)
	require.Equal(t, domain.TaskRunning, l.Tasks(1)[0].Status)
	l.touch(host, "go")
	cables[host].Mend()

	shown := job.Exits(0).Stdout
	require.Zero(t, l.Tasks(1)[0].RecoveryCount)
	require.Empty(t, l.ticks(spareOf[host]))
	ticks := l.ticks(host)
	for i, k := range ticks {
		require.Equal(t, tick{1, ticks[0].pid, i + 1, k.at}, k)
		require.Equal(t, 1, strings.Count(shown, fmt.Sprintf("count %d\n", k.count)), "the log has no gap")
	}
}

func TestUnderALeaseTheOldCopyIsDeadBeforeTheNewOneStarts(t *testing.T) {
	l := newLab(t, "h5", "h6")
	cables := map[string]site.Cable{"h5": l.cable("h5"), "h6": l.cable("h6")}
	clean := l.untouched(l.user, "h5", "h6")
	l.deploy("h5", "h6")
	job, old := l.count("job_recovery: {unreachable_after: 10s}")
	l.awaitTicks(old, 60) // longer than the lease, which must have been renewed
	require.Zero(t, l.Tasks(1)[0].RecoveryCount)

	cables[old].Cut()
	spare := spareOf[old]
	job.Expect("attempt 2 on " + spare)
	_, err := l.site.Try(old, "kill", "-0", fmt.Sprint(l.ticks(old)[0].pid))
	require.ErrorContains(t, err, "No such process")
	l.awaitTicks(spare, 2)

	cables[old].Mend()
	l.awaitHost(old, domain.HostReady)
	l.touch(spare, "go")
	job.Exits(0)
	require.Equal(t, 1, l.Tasks(1)[0].RecoveryCount)
	before := l.ticks(old)
	require.Less(t, before[len(before)-1].at, l.ticks(spare)[0].at)

	l.Until("the teardown to be allowed", func() bool { return l.Try("ssh", "down", "-y").Code == 0 }) // a job gives its nodes back after it ends
	for host := range cables {
		l.site.Exec(host, "rm", l.user.Home+"/ticks")
	}
	clean()
}

func TestRecoveryAfterAReboot(t *testing.T) {
	t.Parallel()
	for host, kind := range map[string]string{"h7": "a machine", "h8": "a container, whose boot id stays"} {
		t.Run(kind, func(t *testing.T) {
			l := newLab(t, host)
			l.deploy(host)
			l.Run(small("launch", "-c", "dev", "echo kept >~/file")...)
			job, _ := l.count("")

			l.site.KillNode(host)
			before := l.ticks(host)
			l.awaitHost(host, domain.HostUnreachable)
			require.Equal(t, domain.TaskRunning, l.Tasks(1)[0].Status, "unreachable is not dead")
			l.site.StartNode(host)

			job.Expect("attempt 2 on " + host)
			l.awaitTicks(host, 2)
			l.touch(host, "go")
			job.Exits(0)
			require.Equal(t, 1, l.Tasks(1)[0].RecoveryCount)
			require.Contains(t, l.Story(1), host+" rebooted")
			// The power may have gone between a checkpoint and its tick.
			require.Contains(t, []int{1, 2}, l.ticks(host)[len(before)].count-before[len(before)-1].count, "it resumes where it stopped")

			l.Until("the cluster's loss to be seen", func() bool { return l.Cluster("dev").Status != domain.ClusterUp })
			l.Run("start", "-y", "dev")
			require.Equal(t, "kept\n", l.Run("ssh", "dev", "--", "cat ~/file").Stdout)
		})
	}
}
