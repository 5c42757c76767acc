package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/histories"
)

// applyCrew applies the pool "crew", whose setup leaves a word on each worker and a line in the file "setups".
func applyCrew(w *harness.World, word, section, resources string) {
	w.T.Helper()
	w.Run("jobs", "pool", "apply", "-y", "-p", "crew", w.Write("pool.yaml", fmt.Sprintf(
		"pool: %s\nresources: {infra: local, %s}\nsetup: echo %s | tee ~/word >> %s; echo set up", section, resources, word, w.Path("setups"))))
}

func TestWorkerPoolPacksAndRecovers(t *testing.T) {
	w := newWorld(t)
	applyCrew(w, "one", "{workers: 1}", "cpus: 2, memory: 4, accelerators: 'H100:2'")
	inPool := func(args ...string) int { return w.Submit(append([]string{"--pool", "crew"}, args...)...) }
	attached := func(args ...string) []string {
		return append([]string{"jobs", "launch", "-y", "--pool", "crew"}, args...)
	}

	w.Write("project/data", "mine")
	r := w.Run(attached("--workdir", "project", "echo $(cat ~/word data) on $CUDA_VISIBLE_DEVICES")...)
	require.Equal(t, []string{"one mine on 0,1"}, printed(r.Stdout), "a job that asks for nothing has the whole worker")
	require.Contains(t, w.Run("jobs", "pool", "logs", "crew", "1").Stdout, "set up")
	require.Contains(t, w.Exits(1, attached("--gpus", "H100:3", "true")...).Stderr, "can never fit")
	require.Equal(t, "crew", w.Cluster("crew-worker-1").Pool)

	// Two fill the GPUs. Of those behind them, the one with priority goes first.
	g := newGate(w, "run")
	script := "echo $SKYPILOT_MANAGED_JOB_ID/$ALOFT_ATTEMPT >> " + w.Path("starts") + "; echo $CUDA_VISIBLE_DEVICES >> " + w.Path("gpus") + "; " + g.String()
	pair := []int{inPool("--gpus", "H100", script), inPool("--gpus", "H100", script)}
	g.await(2)
	require.Equal(t, []string{"0", "1"}, fileLines(w.Path("gpus")))
	late, dropped, urgent := inPool("--memory", "3", "--gpus", "H100", "true"), inPool("true"), inPool("--memory", "3", "--gpus", "H100", "--priority", "5", "true")
	require.Equal(t, 3, w.WorkerPool("crew").WaitingJobs)
	require.Equal(t, pair, w.WorkerPool("crew").Workers[0].UsedBy)
	w.Run("jobs", "cancel", "-y", strconv.Itoa(dropped))

	w.KillServer()
	w.StartServer()
	awaitRun(w, "WorkflowType='WorkerPool' AND ExecutionStatus='Running'").terminate(w)
	require.True(t, w.LoseNode("crew-worker-1", 0))
	g.await(4)
	g.open()
	for _, job := range pair {
		require.Equal(t, 1, w.AwaitTask(job, domain.TaskSucceeded).RecoveryCount)
		require.Contains(t, w.Story(job), "Attempt 2 runs on crew-worker-2")
	}
	require.Equal(t, []string{"2/1", "2/2", "3/1", "3/2"}, fileLines(w.Path("starts")))
	require.LessOrEqual(t, *w.AwaitTask(urgent, domain.TaskSucceeded).StartAt, *w.AwaitTask(late, domain.TaskSucceeded).StartAt)

	// A restart on the same worker, and a cancel, leave their neighbour alone.
	held := newGate(w, "held")
	neighbour, doomed := inPool("--cpus", "0.5", held.String()), inPool("--cpus", "0.5", held.String())
	held.await(2)
	r = w.Run(attached(w.Write("steps.yaml", `name: steps
---
resources: {cpus: 1, job_recovery: {max_restarts_on_errors: 1}}
run: echo try $ALOFT_ATTEMPT; [ $ALOFT_ATTEMPT = 2 ]
---
resources: {cpus: 1}
run: echo next`))...)
	require.Subset(t, printed(r.Stdout), []string{"try 1", "try 2", "next"})
	w.Run("jobs", "cancel", "-y", strconv.Itoa(doomed))
	require.Contains(t, w.Exits(1, "jobs", "pool", "down", "-y", "crew").Stderr, "unfinished jobs")
	held.open()
	require.Zero(t, w.AwaitTask(neighbour, domain.TaskSucceeded).RecoveryCount)
	require.Equal(t, []string{"one", "one"}, fileLines(w.Path("setups")), "once for each worker")

	w.Run("jobs", "pool", "down", "-y", "crew")
	require.Empty(t, harness.JSON[[]rest.Cluster](w, "status"))
	require.Contains(t, w.Run("jobs", "logs", "1").Stdout, "one mine")
}

func TestWorkerPoolScalesAndRolls(t *testing.T) {
	w := newWorld(t)
	workers := func(want ...string) {
		t.Helper()
		w.Until(fmt.Sprint("the workers ", want), func() bool {
			var have []string
			for _, worker := range w.WorkerPool("crew").Workers {
				have = append(have, fmt.Sprintf("v%d %s", worker.Version, worker.Status))
			}
			return slices.Equal(have, want)
		})
	}
	applyCrew(w, "one", "{min_workers: 0, max_workers: 2, upscale_delay_seconds: 0, downscale_delay_seconds: 1}", "cpus: 1")
	require.Equal(t, rest.WorkerPoolEmpty, w.WorkerPool("crew").Status)
	g := newGate(w, "run")
	for range 4 {
		w.Submit("--pool", "crew", g.String())
	}
	g.await(2)
	workers("v1 READY", "v1 READY")
	g.open()
	workers()
	require.Len(t, fileLines(w.Path("run.arrived")), 4)

	applyCrew(w, "one", "{workers: 1}", "cpus: 1")
	held := newGate(w, "held")
	old := w.Submit("--pool", "crew", held.String())
	held.await(1)
	applyCrew(w, "two", "{workers: 1}", "cpus: 1")
	workers("v1 SHUTTING_DOWN", "v2 READY")
	require.Equal(t, []string{"two"}, printed(w.Run("jobs", "launch", "-y", "--pool", "crew", "cat ~/word").Stdout))
	held.open()
	require.Zero(t, w.AwaitTask(old, domain.TaskSucceeded).RecoveryCount)
	workers("v2 READY")

	w.Run("jobs", "pool", "apply", "-y", "-p", "crew", "--mode", "blue_green", w.Write("broken.yaml", "pool: {workers: 1}\nresources: {infra: local, cpus: 1}\nsetup: exit 3"))
	workers("v2 READY", "v3 FAILED", "v3 FAILED", "v3 FAILED")
	require.Contains(t, w.Run("jobs", "pool", "logs", "crew", "--controller", "--no-follow").Stdout, "launches no more workers")

	last := w.Submit("--pool", "crew", "sleep 600")
	w.AwaitTask(last, domain.TaskRunning)
	w.Run("jobs", "pool", "down", "-y", "--purge", "crew")
	w.AwaitTask(last, domain.TaskCancelled)
	awaitRun(w, "WorkflowType='WorkerPool' AND ExecutionStatus='Completed'")
	histories.Replay(w, "WorkerPool")
}
