//go:build sites

package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// counterScript counts on from its checkpoint until the file "finish" appears. Once
// warned it needs a second, and then exits with 0, which must not pass for success.
const counterScript = `
run: |
  checkpoint=$ALOFT_CHECKPOINT_DIR/rank$SKYPILOT_NODE_RANK
  n=0; [ ! -e "$checkpoint" ] || n=$(tail -n 1 "$checkpoint")
  note() { echo "$1 $SLURM_JOB_ID $SKYPILOT_NODE_RANK $SLURMD_NODENAME $$ $n $SKYPILOT_TASK_ID" >>"$ALOFT_LOGIN_HOME/record"; }
  warned() { trap '' TERM USR1; note $1; sleep 1; note end; exit 0; }
  trap 'warned TERM' TERM; trap 'warned USR1' USR1
  note start
  until [ -e "$ALOFT_LOGIN_HOME/finish" ]; do
    echo $((n += 1)) >>"$checkpoint"; note tick; echo "count $n"; sleep 0.2
  done
  note end
`

// note is a line of the counter's own record. The site's hosts share one kernel, so the lines are in the order of time.
type note struct {
	what, job, node, taskID string
	rank, pid, count        int
}

// counter is managed job 1, and the command that follows it.
type counter struct {
	*lab
	launch *harness.Process
	ranks  int
}

// count launches the counter, and returns once every rank has a checkpoint.
func (l *lab) count(ranks int, resources string, flags ...string) counter {
	l.Write("counter.yaml", fmt.Sprintf("num_nodes: %d\nresources: {%s}%s", ranks, resources, counterScript))
	c := counter{l, l.Start(append([]string{"jobs", "launch", "counter.yaml"}, flags...)...), ranks}
	c.awaitAttempt(1)
	c.launch.Expect("count 1\n")
	return c
}

// attempts returns the record, cut wherever another Slurm job takes over. Copies that overlap thus make many attempts.
func (c counter) attempts() (attempts [][]note) {
	last := ""
	for line := range strings.Lines(c.read("record")) {
		var n note
		_, err := fmt.Sscan(line, &n.what, &n.job, &n.rank, &n.node, &n.pid, &n.count, &n.taskID)
		require.NoError(c.t, err, line)
		if n.job != last {
			attempts, last = append(attempts, nil), n.job
		}
		attempts[len(attempts)-1] = append(attempts[len(attempts)-1], n)
	}
	return attempts
}

func (c counter) first() note { return c.attempts()[0][0] }

func notesOf(attempt []note, rank int, what string) []note {
	return slices.DeleteFunc(slices.Clone(attempt), func(n note) bool { return n.rank != rank || n.what != what })
}

func (c counter) awaitAttempt(number int) {
	c.Until(fmt.Sprint("every rank to count in attempt ", number), func() bool {
		require.False(c.t, c.launch.Ended(), c.launch.Stderr())
		attempts := c.attempts()
		for rank := range c.ranks {
			if len(attempts) < number || len(notesOf(attempts[number-1], rank, "tick")) < 2 {
				return false
			}
		}
		return true
	})
}

// finish lets the counter end, which must be in success and with nothing left, and returns its output.
func (c counter) finish(recoveries int) string {
	c.touch("finish")
	shown := c.launch.Exits(0).Stdout
	row := c.managed(1)
	require.Equal(c.t, domain.TaskSucceeded, row.Status)
	require.Equal(c.t, recoveries, row.RecoveryCount)
	require.Len(c.t, c.attempts(), recoveries+1, "one copy at a time")
	c.awaitFreeNodes()
	require.Empty(c.t, c.site.Exec("login", "ls", c.user.Home+"/.aloft/slurm"))
	return shown
}

// resumes sees the counter through one recovery. It has no restarts to spend, so a failure of its own would end it.
func (c counter) resumes(slurmsWords string) {
	c.awaitAttempt(2)
	shown := c.finish(1)
	before, after := c.attempts()[0], c.attempts()[1]
	for rank := range c.ranks {
		ticks, starts := notesOf(before, rank, "tick"), notesOf(after, rank, "start")
		require.Len(c.t, starts, 1)
		// A rank may be stopped between its checkpoint and its note.
		require.Contains(c.t, []int{0, 1}, starts[0].count-ticks[len(ticks)-1].count, "rank %d resumes where it stopped", rank)
		require.Equal(c.t, before[0].taskID, starts[0].taskID)
		require.Contains(c.t, shown, fmt.Sprintf("count %d\n", starts[0].count+1))
	}
	require.Equal(c.t, shown, c.Run("jobs", "logs", "1").Stdout, "the log of both attempts outlives the clusters")
	events := c.Run("jobs", "events", "1").Stdout
	require.Regexp(c.t, "RECOVERING .*"+fmt.Sprintf(slurmsWords, before[0].job), events)
	require.NotContains(c.t, events, "restart")
}

// warned checks that every rank of the first attempt got one signal, and the time to act on it.
func (c counter) warned(signal string) {
	for rank := range c.ranks {
		require.Len(c.t, notesOf(c.attempts()[0], rank, signal), 1, "rank %d", rank)
		require.Len(c.t, notesOf(c.attempts()[0], rank, "end"), 1, "rank %d", rank)
	}
}

func (l *lab) managed(id int) rest.ManagedTask { return l.Tasks(id)[0] }

// awaitRunning waits for an attempt of a managed job to run, and returns the job's row.
func (l *lab) awaitRunning(id, attempt int) (row rest.ManagedTask) {
	l.t.Helper()
	l.Until(fmt.Sprintf("attempt %d of job %d to run", attempt, id), func() bool {
		row = l.managed(id)
		require.False(l.t, row.Status.Finished(), "%s: %s", row.Status, row.Details)
		return row.Status == domain.TaskRunning && row.Attempt == attempt
	})
	return row
}

func (l *lab) alive(n note) bool {
	_, err := l.site.Try(n.node, "kill", "-0", strconv.Itoa(n.pid))
	return err == nil
}
