package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// attempt is a managed job, as the server would make it.
func attempt(number int, run string) agentapi.Job {
	return agentapi.Job{Run: run, TaskID: "the-task", Managed: &agentapi.Managed{
		JobID: 7, TaskName: "train", TaskIDs: []string{"the-task"}, Key: "train-7", Attempt: number, Grace: time.Minute,
	}}
}

// manage submits j so that the cluster ends with it.
func (c *cluster) manage(j agentapi.Job, hooks ...agentapi.Hook) {
	c.t.Helper()
	c.submitWith(agentapi.Submission{Autostop: &domain.Autostop{Enabled: true, Down: true, WaitFor: domain.WaitForJobs}, Hooks: hooks}, j)
}

// outcome waits for the agents to exit, and returns the result and the log of job 1.
func (c *cluster) outcome() (result agentapi.Event, log string) {
	c.t.Helper()
	for _, n := range c.nodes {
		c.awaitExit(n)
	}
	for _, e := range c.events() {
		if e.Job == 1 {
			result = e
		}
	}
	data, _ := os.ReadFile(statedir.LogPath(c.head.config.StateDir, 1))
	return result, string(data)
}

// noted returns the lines that scripts have added to a file in $SHARED.
func (c *cluster) noted(name string) []string {
	data, _ := os.ReadFile(filepath.Join(c.shared, name))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

func (c *cluster) awaitNoted(name string, n int) {
	c.t.Helper()
	c.eventually(func() bool { return len(c.noted(name)) >= n })
}

func (n *node) terminate(t *testing.T) { require.NoError(t, n.cmd.Process.Signal(syscall.SIGTERM)) }

const idle = `echo ready; while :; do sleep 0.05; done`

func TestExitAfterSIGTERMIsAnInterruption(t *testing.T) {
	for rank, name := range []string{"head", "worker1"} {
		t.Run(name, func(t *testing.T) {
			c := newSite(t).cluster(2)
			j := attempt(1, `trap 'echo saving; `+gate+`; echo saved; exit 0' TERM; `+idle)
			j.Managed.Grace = 0 // it is for time limits
			c.manage(j)
			c.awaitLog(1, "ready", 2)
			c.nodes[rank].terminate(t)
			c.awaitLog(1, "saving", 2)
			c.open()

			e, log := c.outcome()
			require.Equal(t, domain.JobFailedDriver, e.Status)
			require.Equal(t, domain.CauseTerminated, e.Cause)
			require.Equal(t, name+" was sent SIGTERM", e.Reason)
			require.Equal(t, []int{0, 0}, e.ExitCodes)
			require.Equal(t, 2, strings.Count(log, "saved"))
			require.NotContains(t, c.story(), "released")
			require.Contains(t, read(t, statedir.JournalPath(c.nodes[rank].config.StateDir)), `"kind":"signal"`)
		})
	}
}

func TestTaskThatExitsBeforeItsAgentSeesSIGTERM(t *testing.T) {
	for name, last := range map[string]string{"with 0": "exit 0", "by the signal": "kill $$", "by SIGKILL": "kill -9 $$"} {
		t.Run(name, func(t *testing.T) {
			c := newSite(t).cluster(1)
			c.manage(attempt(1, `echo $$ > "$SHARED/pids"; echo ready; `+gate+"; "+last))
			c.awaitLog(1, "ready", 1)
			// So the agent wakes to the exit and the signal at once.
			require.NoError(t, c.head.cmd.Process.Signal(syscall.SIGSTOP))
			c.open()
			c.eventually(func() bool { return c.living() == 0 })
			c.head.terminate(t)
			require.NoError(t, c.head.cmd.Process.Signal(syscall.SIGCONT))
			e, _ := c.outcome()
			require.Equal(t, domain.CauseTerminated, e.Cause)
		})
	}
}

func TestSweepSignalsATaskOnce(t *testing.T) {
	c := newSite(t).cluster(1)
	c.manage(attempt(1, `trap 'echo term >> "$SHARED/signals"' TERM; echo $PPID $$ > "$SHARED/pids"; echo ready; `+gate))
	c.awaitLog(1, "ready", 1)
	for field := range strings.FieldsSeq(c.noted("pids")[0]) {
		pid, err := strconv.Atoi(field)
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(pid, syscall.SIGTERM))
	}
	c.awaitNoted("signals", 1)
	c.head.terminate(t)
	c.awaitLog(1, "the job is interrupted", 1)
	time.Sleep(time.Second) // for a second signal to come
	c.open()
	c.outcome()
	require.Len(t, c.noted("signals"), 1)
}

func TestTimeLimitWarnsEveryRank(t *testing.T) {
	for _, signal := range []string{"TERM", "USR1", "WINCH"} {
		t.Run(signal, func(t *testing.T) {
			c := newSite(t).cluster(2)
			// The handler is in a child, as a training program's is. What follows it must not run.
			j := attempt(1, `sh -c 'trap "sleep 0.3; echo saved; exit 0" `+signal+`; `+idle+`'; echo went on`)
			j.Managed.Signal = signal
			c.manage(j)
			c.awaitLog(1, "ready", 2)
			require.NoError(t, c.head.Expire(c.ctx, agentapi.Expiry{Grace: time.Minute}))
			e, log := c.outcome()
			require.Equal(t, domain.CauseTimeLimit, e.Cause)
			require.Contains(t, log, "the job gets SIG"+signal+", and 1m0s to exit")
			require.Equal(t, 2, strings.Count(log, "saved"), log)
			require.NotContains(t, log, "went on")
			require.Contains(t, c.story(), "released")
		})
	}
}

func TestGraceEndsInSIGKILL(t *testing.T) {
	c := newSite(t).cluster(2)
	c.manage(attempt(1, `trap '' TERM; echo $$ >> "$SHARED/pids"; `+idle))
	c.awaitLog(1, "ready", 2)
	require.NoError(t, c.head.Expire(c.ctx, agentapi.Expiry{Grace: 300 * time.Millisecond}))
	e, _ := c.outcome()
	require.Equal(t, domain.CauseTimeLimit, e.Cause)
	require.Equal(t, []int{137, 137}, e.ExitCodes)
	require.Zero(t, c.living())
}

func TestWarningConcernsOnlyRunningManagedJobs(t *testing.T) {
	c := newSite(t).cluster(1)
	failed := c.result(c.submit(attempt(1, "exit 3")))
	plain := c.submit(agentapi.Job{Run: "echo ready; " + gate})
	c.awaitLog(plain, "ready", 1)
	require.NoError(t, c.head.Expire(c.ctx, agentapi.Expiry{Grace: 0}))
	c.open()
	c.succeed(plain)
	require.Equal(t, failed, c.result(1))
	require.Empty(t, failed.Cause)
}

func TestMaxDuration(t *testing.T) {
	c := newSite(t).cluster(2)
	j := attempt(1, `trap 'exit 0' TERM; `+idle)
	j.Managed.MaxDuration, j.Managed.Policy.RestartsLeft = time.Second, 3
	j.Managed.Callback = `echo $JOB_STATUS >> "$SHARED/told"`
	c.manage(j)
	e, _ := c.outcome()
	require.Equal(t, domain.JobFailed, e.Status)
	require.Equal(t, domain.CauseMaxDuration, e.Cause)
	require.Equal(t, []string{"STARTED", "FAILED"}, c.noted("told"))
}

func TestHoldOnFailure(t *testing.T) {
	const hold = 2 * time.Second
	s := newSite(t)
	c, j := s.cluster(2), attempt(1, "exit 1")
	j.Managed.Hold = hold
	c.manage(j)
	e, log := c.outcome()
	require.Contains(t, log, "aloft jobs ssh 7")
	released := c.events()[len(c.events())-1]
	require.Equal(t, agentapi.EventReleased, released.Kind)
	require.GreaterOrEqual(t, released.Time.Sub(e.Time), hold)

	// Neither a failure that is to be retried nor a success keeps the nodes.
	for _, run := range []string{"exit 1", "exit 0"} {
		c, j = s.cluster(1), attempt(1, run)
		j.Managed.Hold, j.Managed.Policy.RestartsLeft = time.Hour, 1
		c.manage(j)
		_, log = c.outcome()
		require.NotContains(t, log, "aloft jobs ssh")
	}
}

func TestCallbackStatuses(t *testing.T) {
	s := newSite(t)
	const callback = `echo $JOB_STATUS $JOB_ID $TASK_ID $TASK_NAME $CLUSTER_NAME $EVENT_TYPE $SKYPILOT_TASK_ID >> "$SHARED/told"; exit 9`
	var want []string
	var c *cluster
	for i, step := range []struct {
		setup, run string
		restarts   int
		told       []string
	}{
		{"", "exit 1", 1, []string{"STARTED", "RECOVERING"}},
		{"exit 1", "true", 0, []string{"RECOVERED", "FAILED"}},
		{"", "true", 0, []string{"RECOVERED", "SUCCEEDED"}},
		{"", idle, 0, []string{"RECOVERED", "CANCELLED"}},
	} {
		c = s.cluster(2)
		j := attempt(i+1, step.run)
		j.Setup, j.Managed.Callback, j.Managed.Policy.RestartsLeft = step.setup, callback, step.restarts
		c.manage(j)
		if step.run == idle {
			c.awaitLog(1, "ready", 2)
			require.NoError(t, c.head.Shutdown(c.ctx, domain.ReleaseDown, "cancelled"))
		}
		_, log := c.outcome()
		require.Contains(t, log, "the event_callback on head exited with code 9")
		for _, status := range step.told {
			want = append(want, status+" 7 0 train demo Spot the-task")
		}
	}
	require.Equal(t, want, c.noted("told"))
}

func hook(run string, events ...string) agentapi.Hook { return agentapi.Hook{Run: run, Events: events} }

func TestPreemptionHooksOutliveTheJob(t *testing.T) {
	c := newSite(t).cluster(2)
	c.manage(attempt(1, idle),
		hook(gate+`; echo $ALOFT_HOOK_EVENT $SKYPILOT_NODE_RANK "${ALOFT_CHECKPOINT_DIR##*/}" >> "$SHARED/hooked"`, "preemption", "down"))
	c.awaitLog(1, "ready", 2)
	c.head.terminate(t)
	c.nodes[1].terminate(t)
	require.Equal(t, domain.CauseTerminated, c.result(1).Cause)
	c.open()
	c.outcome()
	require.ElementsMatch(t, []string{"preemption 0 0", "preemption 1 0"}, c.noted("hooked"))
}

func TestFarewellWaitsForHooks(t *testing.T) {
	s := newSite(t)
	c := s.cluster(1)
	stuck := hook("sleep 600", "stop")
	stuck.Timeout = time.Second
	c.submitWith(agentapi.Submission{Hooks: []agentapi.Hook{
		stuck, hook("echo wrong", "down"), hook("exit 4", "stop"), hook(`sleep 3; kill -0 $(cat "$SHARED/pids") && echo the job lives`, "stop"),
	}}, agentapi.Job{Run: `echo $$ > "$SHARED/pids"; ` + idle})
	c.awaitLog(1, "ready", 1)
	require.NoError(t, c.head.Farewell(c.ctx, domain.ReleaseStop, "stopped", 2*time.Second))
	e, log := c.outcome()
	require.Equal(t, domain.JobCancelled, e.Status)
	require.Contains(t, masked(log), "aloft: the stop hook on head was ended after 1s\naloft: the stop hook on head exited with code 4\n(stop hook, head) the job lives\n")
	require.NotContains(t, log, "wrong")
}
