package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/histories"
)

// TestHistoriesReplay takes each workflow down its main paths, and replays what that has recorded.
func TestHistoriesReplay(t *testing.T) {
	w := newWorld(t)
	w.Run("check", "local")

	w.Run(launch("dev", "--gpus", "H100:2", "true")...)
	w.Run("exec", "dev", "true")
	w.Run("launch", "-y", "-c", "second", w.Write("failover.yaml", "resources: {infra: local, ordered: [{accelerators: H100}, {accelerators: A100}]}\nrun: 'true'"))
	waiting := w.Start(launch("third", "--gpus", "H100", "--retry-until-up", "true")...)
	waiting.ExpectStderr("Trying again")
	w.Run("down", "-y", "third")
	waiting.Wait()
	w.Run("stop", "-y", "dev")
	w.Run("start", "-y", "dev")
	require.True(t, w.LoseNode("dev", 0))
	w.AwaitCluster("dev", domain.ClusterInit)
	w.Run("down", "-y", "dev", "second")

	g := newGate(w, "run")
	w.Run(managed(w.Write("pipeline.yaml", "name: steps\n---\nname: a\nrun: 'true'\n---\nname: b\nrun: 'true'"))...)
	w.Run(managed(w.Write("group.yaml", "name: both\nexecution: parallel\nprimary_tasks: [a]\n---\nname: a\nrun: 'true'\n---\nname: b\nrun: sleep 600"))...)
	job := submit(w, "-n", "lost", g.String())
	g.await(1)
	require.True(t, w.LoseNode(fmt.Sprint("lost-", job), 0))
	g.await(2)
	w.Run("jobs", "cancel", "-y", fmt.Sprint(job))
	w.Until("the jobs' workflows to end", func() bool { return len(runs(w, "WorkflowType='ManagedJob' AND ExecutionStatus='Completed'")) == job })

	expireAtOnce(w)
	awaitSweep(w)

	histories.Replay(w, "Cluster", "Launch", "Inquiry", "ManagedJob", "Recovery", "JobRetention")
}
