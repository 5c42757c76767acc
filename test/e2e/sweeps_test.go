package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestASweepFromLaunchToRetryAndCancel(t *testing.T) {
	w := newWorld(t)
	file, err := filepath.Abs("../../examples/sweep.yaml")
	require.NoError(t, err)
	example := w.Run("jobs", "launch", "-y", file, "--sweep", "lr=0.10,0.01")
	require.Equal(t, []string{
		"── Rank 0, job 2 lr=0.10", "Job 0 of 2: lr=0.10 seed=1 loss=0.0001", "── Rank 1, job 3 lr=0.01", "Job 1 of 2: lr=0.01 seed=1 loss=0.4457",
	}, printed(example.Stdout))

	g, ran, mended := newGate(w, "run"), w.Path("ran"), w.Path("mended")
	id := w.SubmitSweep("--infra", "local", "-n", "grid", "--sweep", `x=a\,b,$(c)`, "--sweep", "seed=1..2", "--max-parallel", "2",
		`echo "$SKYPILOT_JOB_RANK $x $seed" >> `+ran+"\n"+g.String()+"\n[ $SKYPILOT_JOB_RANK != 1 -o -e "+mended+" ]")
	g.await(2)
	w.KillServer()
	w.StartServer()
	w.AwaitMember(id, 0, domain.TaskRunning)
	w.AwaitMember(id, 1, domain.TaskRunning)
	require.Regexp(t, `(?m)^`+id+` +grid .* RUNNING +4 jobs: 2 PENDING, 2 RUNNING`, w.Run("jobs", "queue").Stdout)
	require.Len(t, harness.JSON[[]rest.ManagedTask](w, "jobs", "queue"), 2)
	w.Exits(domain.ExitUnfinished, "jobs", "wait", id, "--timeout", "0")
	g.open()
	require.Contains(t, w.Exits(domain.ExitFailed, "jobs", "wait", "-n", "grid").Stdout, "3 SUCCEEDED, 1 FAILED")
	require.ElementsMatch(t, []string{"0 a,b 1", "1 a,b 2", "2 $(c) 1", "3 $(c) 2"}, fileLines(ran))
	members := w.Members(id)
	for rank := 1; rank < len(members); rank++ {
		require.Less(t, *members[rank-1].StartAt, *members[rank].StartAt)
	}
	require.Equal(t, []string{"── Rank 1, job 6 x=a,b seed=2"}, printed(w.Exits(domain.ExitFailed, "jobs", "logs", id, "--failed").Stdout))

	w.Write(mended, "")
	require.Contains(t, w.Run("jobs", "retry", id).Stderr, "4 SUCCEEDED")
	require.ElementsMatch(t, []string{"0 a,b 1", "1 a,b 2", "1 a,b 2", "2 $(c) 1", "3 $(c) 2"}, fileLines(ran))
	require.Contains(t, w.Exits(1, "jobs", "retry", id).Stderr, "no failed member")

	applyCrew(w, "one", "{workers: 1}", "cpus: 1")
	id = w.SubmitSweep("--pool", "crew", "--sweep", "n=001..005", "--max-parallel", "1", "echo $(cat ~/word) $n; [ $n != 002 ]")
	require.Contains(t, printed(w.Exits(domain.ExitFailed, "jobs", "logs", id).Stdout), "one 005")
	require.Contains(t, printed(w.Exits(domain.ExitFailed, "jobs", "retry", id).Stdout), "one 002")
	w.Run("jobs", "pool", "down", "-y", "crew")

	held := newGate(w, "held")
	id = w.SubmitSweep("--infra", "local", "--num-jobs", "500", "--max-parallel", "1", held.String())
	held.await(1)
	require.Contains(t, w.Run("jobs", "cancel", "-y", id).Stderr, "500 CANCELLED")
	require.Contains(t, w.Exits(domain.ExitFailed, managed("--num-jobs", "3", "--gpus", "H100:4096", "true")...).Stderr, "FAILED_PRECHECKS")
	require.Empty(t, harness.JSON[[]rest.ManagedTask](w, "jobs", "queue", "-s", "--members"))
	requireNoClusters(w)
}
