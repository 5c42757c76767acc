package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// scribble ignores SIGTERM, and notes its attempt for as long as it runs.
const scribble = `trap '' TERM; echo ready; while :; do echo $ALOFT_ATTEMPT >> "$SHARED/turns"; sleep 0.02; done`

// succeedAlone runs a second attempt for a while, and checks that the first wrote nothing once it had begun.
func succeedAlone(s site) (log string) {
	c := s.cluster(2)
	c.manage(attempt(2, `for i in 1 2 3 4 5; do echo 2 >> "$SHARED/turns"; sleep 0.1; done`))
	e, log := c.outcome()
	require.Equal(s.t, domain.JobSucceeded, e.Status, log)
	require.True(s.t, slices.IsSorted(c.noted("turns")), "the attempts overlapped")
	return log
}

func TestLaterAttemptEndsALivingOne(t *testing.T) {
	s := newSite(t)
	old := s.cluster(2)
	j := attempt(1, scribble)
	j.Managed.Callback = `echo $JOB_STATUS >> "$SHARED/told"`
	old.manage(j)
	old.awaitLog(1, "ready", 2)
	old.awaitNoted("told", 1)
	old.cables[1].setDown(true) // each node must see it for itself
	succeedAlone(s)
	e, _ := old.outcome()
	require.Equal(t, domain.CauseSuperseded, e.Cause)
	require.Equal(t, []string{"STARTED"}, old.noted("told"))
}

func TestLaterAttemptOutwaitsTheTasksOfAKilledAgent(t *testing.T) {
	for name, oneMachine := range map[string]bool{"heartbeat": false, "lock": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.oneMachine = oneMachine
			old := s.cluster(1)
			old.manage(attempt(1, scribble))
			old.awaitLog(1, "ready", 1)
			require.NoError(t, old.head.cmd.Process.Kill())
			succeedAlone(s)
		})
	}
}

func TestNoWaitForAnAttemptThatIsProvablyDead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	s := newSite(t)
	old := s.cluster(1)
	old.manage(attempt(1, idle))
	old.awaitLog(1, "ready", 1)
	require.NoError(t, old.head.cmd.Process.Kill())
	beat := flock.New(filepath.Join(s.lasting, "train-7", "0.attempts", "beat-1-0"), flock.SetFlag(os.O_RDWR))
	require.NoError(t, beat.Lock(), "it is left behind, and free once the task is dead")
	require.NoError(t, beat.Close())
	require.NotContains(t, succeedAlone(s), "waiting")
}

func TestLateAttemptRunsNothing(t *testing.T) {
	s := newSite(t)
	succeedAlone(s)
	c := s.cluster(2)
	j := attempt(1, "echo ran")
	j.Setup = j.Run
	c.manage(j)
	e, log := c.outcome()
	require.Equal(t, domain.CauseSuperseded, e.Cause)
	require.NotContains(t, log, "ran")
}

func TestCheckpointsLastAndAnOrderlyEndCostsNoWait(t *testing.T) {
	s := newSite(t)
	first := s.cluster(2)
	first.manage(attempt(1, `trap 'echo step 5 > "$ALOFT_CHECKPOINT_DIR/$SKYPILOT_NODE_RANK"; exit' TERM; `+idle))
	first.awaitLog(1, "ready", 2)
	first.head.terminate(t)
	first.outcome()

	second := s.cluster(1)
	second.manage(attempt(2, `cd "$ALOFT_CHECKPOINT_DIR"; cat $(ls -A)`))
	_, log := second.outcome()
	require.Equal(t, "(task, pid=N) step 5\n(task, pid=N) step 5\n", masked(log))
	require.FileExists(t, filepath.Join(s.lasting, "train-7", "0", "1"))
}

func TestJobThatSavesNothingLeavesNothing(t *testing.T) {
	s := newSite(t)
	for _, s.oneMachine = range []bool{false, true} {
		c := s.cluster(2)
		c.manage(attempt(1, `test -d "$ALOFT_CHECKPOINT_DIR"`))
		e, _ := c.outcome()
		require.Equal(t, domain.JobSucceeded, e.Status)
		left, err := os.ReadDir(s.lasting)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestNoLastingStorage(t *testing.T) {
	c := newCluster(t, 1)
	require.Contains(t, c.succeed(c.submit(attempt(1, `touch "$ALOFT_CHECKPOINT_DIR/x"`))), "will not survive a recovery")
	e := c.result(c.submit(member(0, 1, "true")))
	require.Equal(t, domain.JobFailedDriver, e.Status)
	require.Contains(t, e.Reason, "shared storage")
}

func member(index, number int, run string) agentapi.Job {
	j := attempt(number, run)
	j.Managed.TaskIndex, j.Managed.Group = index, &agentapi.Group{Name: "rl", Tasks: []string{"trainer", "env-server"}}
	return j
}

func TestGroupMeetsAndMeetsAgain(t *testing.T) {
	s := newSite(t)
	const show = `echo $SKYPILOT_JOBGROUP_NAME: $ALOFT_TASK_TRAINER_IPS and $ALOFT_TASK_ENV_SERVER_IPS; `
	trainer := s.cluster(1)
	trainer.manage(member(0, 1, show+gate+`; echo now $(cat "$ALOFT_GROUP_DIR/env-server")`))
	trainer.awaitLog(1, "waiting for the rest of the job group: env-server", 1)
	require.NotContains(t, trainer.log(1), "rl:")

	server := s.cluster(1)
	server.manage(member(1, 1, show+idle))
	for _, c := range []*cluster{trainer, server} {
		c.awaitLog(1, "rl: 127.0.0.1 and 127.0.0.1\n", 1)
	}
	server.head.terminate(t)
	server.outcome()

	server = s.cluster(2)
	server.manage(member(1, 2, show+idle))
	server.awaitLog(1, "rl: 127.0.0.1 and 127.0.0.1 127.0.0.2\n", 2)
	trainer.open()
	_, log := trainer.outcome()
	require.Contains(t, log, "now 127.0.0.1 127.0.0.2\n")

	// A task that has finished is not waited for.
	server.head.terminate(t)
	server.outcome()
	server = s.cluster(1)
	server.manage(member(1, 3, show))
	e, _ := server.outcome()
	require.Equal(t, domain.JobSucceeded, e.Status)
}

func TestCancelAtTheBarrier(t *testing.T) {
	c := newSite(t).cluster(1)
	c.manage(member(0, 1, "echo ran"))
	c.awaitLog(1, "waiting for the rest", 1)
	require.NoError(t, c.head.Shutdown(c.ctx, domain.ReleaseDown, "cancelled"))
	e, log := c.outcome()
	require.Equal(t, domain.JobCancelled, e.Status)
	require.NotContains(t, log, "ran")
}
