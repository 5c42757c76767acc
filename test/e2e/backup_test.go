package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

func aloftd(w *harness.World, args ...string) *harness.Process {
	return w.Spawn(w.Command("aloftd", args...))
}

// loseHome kills the server and deletes its data. Its clusters go on, as those on a site would.
func loseHome(w *harness.World) {
	w.KillServer()
	entries, err := os.ReadDir(w.AloftHome)
	require.NoError(w.T, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "clusters" && name != "checkpoints" {
			require.NoError(w.T, os.RemoveAll(filepath.Join(w.AloftHome, name)))
		}
	}
}

func TestNothingRunsTwiceAfterARestore(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + "jobs:\n  max_per_user: 4\n")
	ledger, file := w.Path("ledger"), w.Path("backup.tar.gz")
	note := func(name string) string { return "echo " + name + " >> " + ledger }
	early, unseen, speak, late := newGate(w, "early"), newGate(w, "unseen"), newGate(w, "speak"), newGate(w, "late")
	w.Write("code/data.txt", "from the workdir\n")
	w.Write("pipeline.yaml", fmt.Sprintf("name: first\nrun: %q\n---\nname: second\nrun: %q\n", note("first")+"; "+early.String(), note("second")))

	w.Run(launch("dev", "seq 20000")...) // enough for a blob
	finishes := submit(w, "pipeline.yaml")
	endsUnseen := submit(w, "-n", "unseen", note("unseen")+"; "+unseen.String())
	lasts := submit(w, note("lasts")+"; echo before; "+late.String()+"; echo after")
	recovers := submit(w, "-n", "fragile", "--workdir", "code", "cat data.txt || exit; "+speak.String()+"; echo spoke; "+late.String())
	waits := submit(w, note("waits"))
	for _, id := range []int{finishes, endsUnseen, lasts, recovers} {
		w.AwaitTask(id, domain.TaskRunning)
	}
	aloftd(w, "backup", file).Exits(0)
	require.Contains(t, aloftd(w, "restore", file).Exits(1).Stderr, "a server is running")

	early.open()
	w.Run("jobs", "wait", strconv.Itoa(finishes), strconv.Itoa(waits))
	w.Run("exec", "dev", note("exec"))
	loseHome(w)
	unseen.open()
	records := only(w, filepath.Join(w.AloftHome, "clusters", "unseen-*", "agents", "*", "node0"))
	w.Until("a job to end with no server", func() bool { alive, _ := statedir.Alive(records); return !alive })

	said := aloftd(w, "restore", file).Exits(0).Stdout
	require.Contains(t, said, fmt.Sprintf("managed job %d,", waits))
	w.AwaitTask(endsUnseen, domain.TaskSucceeded)
	w.AwaitTask(finishes, domain.TaskFailedController)
	require.Contains(t, w.Story(finishes), "restored from a backup")
	w.AwaitTask(waits, domain.TaskFailedController)
	require.Len(t, printed(w.Run("logs", "dev", "1").Stdout), 20000)
	require.Equal(t, []string{"new"}, printed(w.Run("exec", "dev", "echo new").Stdout), "its id is not one that the agent has seen")

	// Output that the server collects shows that the nodes are still this job's own.
	speak.open()
	late.await(2)
	w.Until("the adopted job's output", func() bool {
		return strings.Contains(w.Try("jobs", "logs", "--no-follow", strconv.Itoa(recovers)).Stdout, "spoke")
	})
	require.True(t, w.LoseNode(*w.Tasks(recovers)[0].CurrentClusterName, 0))
	late.await(3)
	late.open()
	require.Equal(t, 1, w.AwaitTask(recovers, domain.TaskSucceeded).RecoveryCount)
	w.AwaitTask(lasts, domain.TaskSucceeded)
	require.Equal(t, []string{"before", "after"}, printed(w.Run("jobs", "logs", strconv.Itoa(lasts)).Stdout))
	require.Equal(t, []string{"exec", "first", "lasts", "second", "unseen", "waits"}, fileLines(ledger))
	w.Run("down", "-y", "dev")
	requireNoClusters(w)
}

func TestARestoreToRerunLetsWaitingJobsStart(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + "jobs:\n  max_per_user: 1\n")
	g := newGate(w, "run")
	submit(w, g.String())
	waits := submit(w, "true")
	g.await(1)
	aloftd(w, "backup", w.Path("backup")).Exits(0)
	loseHome(w)
	aloftd(w, "restore", "--rerun", w.Path("backup")).Exits(0)
	g.open()
	w.AwaitTask(waits, domain.TaskSucceeded)
}
