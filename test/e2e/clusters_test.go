package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestFailover(t *testing.T) {
	w := newWorld(t)
	task := func(list string) string {
		return w.Write(list+".yaml", "resources:\n  "+list+":\n    - accelerators: H100:1\n    - accelerators: A100:1\nrun: echo GPU $CUDA_VISIBLE_DEVICES\n")
	}
	require.Equal(t, []string{"GPU 0"}, printed(w.Run(launch("first", task("ordered"))...).Stdout), "the first choice, while it is free")
	w.Run(launch("second", "--gpus", "H100:1")...)

	for _, list := range []string{"ordered", "any_of"} {
		r := w.Run(launch("third", task(list))...)
		require.Equal(t, []string{"GPU 2"}, printed(r.Stdout), list)
		require.Contains(t, w.Cluster("third").ResourcesStr, "A100")
		if list == "ordered" {
			require.Contains(t, r.Stderr, "other local clusters hold")
			require.Contains(t, history(w, "third"), "H100")
			w.Run("down", "third")
		}
	}

	r := w.Exits(1, launch("fourth", task("ordered"))...)
	for _, text := range []string{"H100", "A100", "--retry-until-up"} {
		require.Contains(t, r.Stderr, text)
	}
	require.Empty(t, w.Cluster("fourth").Name)
	require.Len(t, clusterFolders(w), 3)
}

func TestRetryUntilUp(t *testing.T) {
	w := newWorld(t)
	w.Run(launch("holder", "--gpus", "A100:1")...)
	wait := func(name string) *harness.Process {
		cli := w.Start(launch(name, "--gpus", "A100:1", "--retry-until-up", "echo "+name+" >> "+w.Path("ran"))...)
		cli.ExpectStderr("Trying again")
		require.Equal(t, domain.ClusterInit, w.Cluster(name).Status)
		return cli
	}

	cli := wait("cancelled")
	open := harness.JSON[[]rest.Request](w, "api", "status")
	require.Len(t, open, 1)
	w.Run("api", "cancel", open[0].RequestID[:8])
	require.Contains(t, cli.Exits(1).Stderr, "cancelled")
	require.Empty(t, w.Cluster("cancelled").Name)

	cli = wait("downed")
	w.Run("down", "downed")
	cli.Exits(1)
	require.Empty(t, w.Cluster("downed").Name)

	cli = wait("patient")
	w.Run("stop", "holder")
	cli.Exits(0)
	require.Equal(t, []string{"patient"}, fileLines(w.Path("ran")))
	require.Contains(t, w.Exits(1, "start", "holder").Stderr, "A100")
	require.Equal(t, domain.ClusterStopped, w.Cluster("holder").Status)

	w.Run("down", "holder", "patient")
	require.Empty(t, harness.JSON[[]rest.Request](w, "api", "status"))
	requireNoClusters(w)
}

func TestDryRunChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.Write("project/file", "not-to-be-uploaded")
	touch := "touch " + w.Path("ran")
	r := w.Run(launch("dev", "--dryrun", "--gpus", "H100:2", "--workdir", "project", touch)...)
	require.Contains(t, r.Stdout, "H100:2")
	require.Contains(t, w.Exits(1, launch("dev", "--dryrun", "--gpus", "H100:64", touch)...).Stderr, "H100:2")
	requireNoClusters(w)

	w.Run(launch("dev", "--gpus", "H100:2")...) // no GPU was kept
	w.Run("exec", "dev", "--dryrun", "--workdir", "project", touch)
	require.Empty(t, harness.JSON[[]rest.Job](w, "queue", "dev"))
	require.NoFileExists(t, w.Path("ran"))
	require.Empty(t, w.FilesHolding(w.AloftHome, "not-to-be-uploaded"))
}

func TestDownAfterTheJob(t *testing.T) {
	w := newWorld(t)
	r := w.Exits(100, launch("dev", "--down", "--num-nodes", "2", "echo bye; exit 3")...)
	require.Contains(t, printed(r.Stdout), "bye")
	w.AwaitCluster("dev", "")
	requireNoClusters(w)
	require.Equal(t, r.Stdout, w.Exits(100, "logs", "dev").Stdout, "the log outlives the cluster")

	// The name is free at once, even while the last cluster is still going down.
	for i := range 4 {
		r = w.Run(launch("dev", "--down", fmt.Sprint("echo round ", i))...)
		require.Equal(t, []string{fmt.Sprint("round ", i)}, printed(r.Stdout))
	}
	w.AwaitCluster("dev", "")
}

func TestDownNeedsNoServer(t *testing.T) {
	needLinux(t)
	w := newWorld(t)
	g := newGate(w, "run")
	cli := w.Start(launch("dev", "--down", "--num-nodes", "2", fmt.Sprintf("[ $SKYPILOT_NODE_RANK = 1 ] || exit 0; echo before; %s; echo after; exit 3", g))...)
	cli.Expect("before")
	w.KillServer()
	g.open()
	awaitNoAgents(w)

	w.StartServer()
	r := cli.Exits(100)
	require.Equal(t, []string{"before", "after"}, printed(r.Stdout))
	require.Contains(t, r.Stderr, "exit code 3")
	w.AwaitCluster("dev", "")
	requireNoClusters(w)
	require.Contains(t, history(w, "dev"), "Taken down by autostop")
}

func TestAutostop(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	cli := w.Start(launch("dev", "-i", "0", "echo kept > file; "+g.String())...)
	g.await(1)
	require.Equal(t, domain.ClusterUp, w.Cluster("dev").Status, "a job keeps it busy")
	g.open()
	cli.Exits(0)
	w.AwaitCluster("dev", domain.ClusterStopped)
	awaitNoAgents(w)
	require.Contains(t, history(w, "dev"), "Stopped by autostop")

	w.Run("start", "dev")
	require.Equal(t, []string{"kept"}, printed(w.Run("exec", "dev", "cat file").Stdout))
	w.Run("autostop", "dev", "-i", "30", "--down")
	c := w.Cluster("dev")
	require.Equal(t, 30, c.Autostop)
	require.True(t, c.ToDown)
	w.Run("autostop", "dev", "--cancel")
	require.Equal(t, -1, w.Cluster("dev").Autostop)
	w.Run("autostop", "dev", "-i", "0", "--down")
	w.AwaitCluster("dev", "")
	requireNoClusters(w)
}

func TestStopAndStartKeepFiles(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	cli := w.Start(launch("dev", "--num-nodes", "2", "echo node $SKYPILOT_NODE_RANK > file; "+g.String())...)
	g.await(2)
	w.Run("stop", "dev")
	cli.Exits(103)
	require.Equal(t, domain.ClusterStopped, w.Cluster("dev").Status)
	awaitNoAgents(w)
	require.Contains(t, w.Exits(1, "exec", "dev", "true").Stderr, "aloft start dev")

	w.Run("start", "dev")
	require.ElementsMatch(t, []string{"node 0", "node 1"}, printed(w.Run("exec", "dev", "--num-nodes", "2", "cat file").Stdout))
	require.Equal(t, domain.JobSucceeded, w.Job("dev", 2).Status, "job ids go on counting")
	w.Run("down", "dev")

	var statuses []domain.ClusterStatus
	var last float64
	for _, e := range harness.JSON[[]rest.Event](w, "events", "dev") {
		require.NotEmpty(t, e.Reason)
		require.GreaterOrEqual(t, e.TransitionedAt, last)
		if last = e.TransitionedAt; e.Status != domain.ClusterInit {
			statuses = append(statuses, e.Status)
		}
	}
	require.Equal(t, []domain.ClusterStatus{domain.ClusterUp, domain.ClusterStopped, domain.ClusterUp, domain.ClusterTerminated}, statuses)
}

func TestLaunchOnAnExistingCluster(t *testing.T) {
	w := newWorld(t)
	w.Write("task.yaml", "setup: echo x >> ~/setups\nrun: grep -c x ~/setups\n")
	setups := func(args ...string) string { return strings.Join(printed(w.Run(args...).Stdout), " ") }
	require.Equal(t, "1", setups(launch("dev", "task.yaml")...))
	hash, agent := w.Cluster("dev").ClusterHash, agentPID(w, 0)
	require.Equal(t, "2", setups(launch("dev", "task.yaml")...))
	require.Equal(t, "2", setups(launch("dev", "task.yaml", "--fast")...))
	require.Equal(t, "2", setups("exec", "dev", "task.yaml"))

	for _, more := range [][]string{{"--num-nodes", "2"}, {"--gpus", "H100:1"}} {
		r := w.Exits(1, append(launch("dev", "task.yaml"), more...)...)
		require.Contains(t, r.Stderr, "does not fit")
		require.Contains(t, r.Stderr, "aloft down dev")
	}
	require.Equal(t, domain.ClusterUp, w.Cluster("dev").Status)
	require.Equal(t, agent, agentPID(w, 0))

	w.Run("stop", "dev")
	require.Equal(t, "3", setups(launch("dev", "task.yaml")...))
	require.Equal(t, hash, w.Cluster("dev").ClusterHash)
	w.Run("down", "dev")
	require.Equal(t, "1", setups(launch("dev", "task.yaml")...))
}

func TestKilledAgent(t *testing.T) {
	t.Parallel()
	for rank, name := range []string{"head", "worker"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			g := newGate(w, "run")
			cli := w.Start(launch("dev", "--num-nodes", "2", "echo kept | tee file; "+g.String())...)
			cli.Expect("kept")
			g.await(2)
			require.NoError(t, syscall.Kill(agentPID(w, rank), syscall.SIGKILL))

			require.Contains(t, cli.Exits(100).Stderr, "FAILED_DRIVER")
			w.AwaitCluster("dev", domain.ClusterInit)
			w.Until("the loss to be recorded", func() bool { return strings.Contains(history(w, "dev"), fmt.Sprintf("node%d is gone", rank)) })
			awaitNoAgents(w)

			w.Run("start", "dev")
			require.Equal(t, []string{"kept", "kept"}, printed(w.Run("exec", "dev", "--num-nodes", "2", "cat file").Stdout))
			require.Len(t, fileLines(g.path+".arrived"), 2, "the lost job is not run again")
		})
	}
}

func TestConcurrentLaunchesOnOneName(t *testing.T) {
	w := newWorld(t) // with no server yet: they race to start that too
	var clis []*harness.Process
	for i := range 5 {
		clis = append(clis, w.Start(launch("dev", fmt.Sprintf("echo %d | tee -a %s", i, w.Path("ran")))...))
	}
	for i, cli := range clis {
		require.Equal(t, []string{fmt.Sprint(i)}, printed(cli.Exits(0).Stdout))
	}
	require.Equal(t, []string{"0", "1", "2", "3", "4"}, fileLines(w.Path("ran")))
	require.Len(t, harness.JSON[[]rest.Cluster](w, "status"), 1)
	require.Len(t, harness.JSON[[]rest.Job](w, "queue", "dev"), 5)
	require.Len(t, clusterFolders(w), 1)
}
