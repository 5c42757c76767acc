package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// managed is the arguments of an attached launch of a managed job on local.
func managed(args ...string) []string {
	return append([]string{"jobs", "launch", "-y", "--infra", "local"}, args...)
}

func submit(w *harness.World, args ...string) int {
	w.T.Helper()
	return w.Submit(append([]string{"--infra", "local"}, args...)...)
}

func TestManagedJobResumesOnNewNodes(t *testing.T) {
	w := newWorld(t)
	w.Setenv("SERVER_ONLY", "leaked")
	g := newGate(w, "run")
	w.Write("project/data", "from the workdir\n")
	w.Write("task.yaml", `
name: train
num_nodes: 2
workdir: project
secrets: {TOKEN: hunter2-hunter2}
run: |
  echo $SKYPILOT_TASK_ID >> `+w.Path("ids")+`
  [ $SKYPILOT_NODE_RANK = 0 ] && echo "$(cat data), $TOKEN${SERVER_ONLY-}, after '$(cat $ALOFT_CHECKPOINT_DIR/step 2>/dev/null)'" && echo -n x >> $ALOFT_CHECKPOINT_DIR/step
  `+g.String())
	cli := w.Start(managed("task.yaml")...)
	for attempt, lost := range []int{1, 0} {
		g.await(2 * (attempt + 1))
		w.AwaitTask(1, domain.TaskRunning)
		require.NoError(t, os.RemoveAll(filepath.Join(w.Dir, "project")), "a recovery needs nothing of the client's")
		require.True(t, w.LoseNode("train-1", lost))
	}
	g.await(6)
	g.open()
	r := cli.Exits(0)

	var output []string
	for _, line := range printed(r.Stdout) {
		if state, found := strings.CutPrefix(line, "from the workdir, <redacted>, "); found {
			output = append(output, state)
		}
	}
	require.Equal(t, []string{"after ''", "after 'x'", "after 'xx'"}, output)
	require.NotContains(t, r.Stdout, "hunter2")
	require.NotContains(t, r.Stdout, "leaked")
	ids := fileLines(w.Path("ids"))
	require.Len(t, ids, 6)
	require.Equal(t, ids[0], ids[5], "the task id of every attempt")
	task := w.Tasks(1)[0]
	require.Equal(t, 2, task.RecoveryCount)
	require.Equal(t, domain.ScheduleDone, task.ScheduleState)
	require.Contains(t, w.Story(1), "RECOVERING: Attempt 2 ended: the agent on node0 is gone")
	requireNoClusters(w)

	w.StopServer()
	require.Equal(t, r.Stdout, w.Run("jobs", "logs", "1").Stdout, "the stored log")
	second := w.Run("jobs", "logs", "-n", "train", "--attempt", "2").Stdout
	require.Contains(t, second, "after 'x'")
	require.NotContains(t, second, "after 'xx'")
	require.Equal(t, lines(r.Stdout)[len(lines(r.Stdout))-1]+"\n", w.Run("jobs", "logs", "1", "--tail", "1").Stdout)
	for _, run := range runs(w, "AloftJob='1'") {
		require.NotContains(t, run.history(w), "hunter2")
		require.NotContains(t, run.history(w), "ALOFT_CHECKPOINT_DIR")
	}
}

func TestManagedJobVerdicts(t *testing.T) {
	w := newWorld(t)
	cases := []struct {
		name, recovery, setup, codes string
		status                       domain.TaskStatus
		attempts                     int
		story                        string
	}{
		{"fails", "{}", "true", "3", domain.TaskFailed, 1, "exited with code 3"},
		{"setup", "{}", "exit 4", "0", domain.TaskFailedSetup, 1, "code 4"},
		{"restarts", "{max_restarts_on_errors: 2}", "true", "1 1 0", domain.TaskSucceeded, 3, "restart 2 of 2"},
		{"runs-out", "{max_restarts_on_errors: 1}", "true", "1 2 0", domain.TaskFailed, 2, "FAILED: Attempt 2 ended: run exited with code 2"},
		{"listed", "{recover_on_exit_codes: [33]}", "true", "33 33 0", domain.TaskSucceeded, 3, "recover_on_exit_codes"},
		{"listed-is-free", "{recover_on_exit_codes: 33, max_restarts_on_errors: 1}", "true", "33 1 0", domain.TaskSucceeded, 3, "restart 1 of 1"},
		{"unlisted", "{recover_on_exit_codes: [33]}", "true", "34 0", domain.TaskFailed, 1, "code 34"},
	}
	for _, c := range cases {
		submit(w, w.Write(c.name+".yaml", fmt.Sprintf(
			"resources: {job_recovery: %s}\nsetup: %q\nrun: |\n  echo >> %s\n  set -- %s\n  shift $(($(wc -l < %[3]s) - 1))\n  exit $1\n",
			c.recovery, c.setup, w.Path(c.name), c.codes)), "-n", c.name)
	}
	for i, c := range cases {
		w.Exits(c.status.ExitCode(), "jobs", "wait", "-n", c.name)
		task := w.Tasks(i + 1)[0]
		require.Equal(t, c.status, task.Status, c.name)
		require.Equal(t, c.attempts, task.Attempt, c.name)
		require.Contains(t, w.Story(i+1), c.story)
	}

	r := w.Exits(domain.ExitFailed, managed("-d", "--gpus", "H100:4", "true")...)
	require.Contains(t, r.Stderr, "FAILED_PRECHECKS")
	require.Contains(t, r.Stderr, "H100:2, A100:1", "what would fit")
	w.Exits(domain.ExitFailed, managed("-n", "slow", "--max-duration", "1s", "sleep 100")...)
	require.Contains(t, w.Story(len(cases)+2), "max_duration")
	requireNoClusters(w)
}

func TestPipeline(t *testing.T) {
	w := newWorld(t)
	w.Write("pipeline.yaml", `
name: nightly
---
name: prepare
run: echo "prepared on $SKYPILOT_NUM_NODES with $SKYPILOT_NUM_GPUS_PER_NODE"
---
name: train
num_nodes: 2
resources: {accelerators: "H100:1"}
run: |
  [ $SKYPILOT_NODE_RANK = 1 ] || { echo "trained on $SKYPILOT_NUM_NODES with $SKYPILOT_NUM_GPUS_PER_NODE"; exit $CODE; }
---
name: report
run: echo reported
`)
	r := w.Run(managed("pipeline.yaml", "--env", "CODE=0")...)
	require.Equal(t, []string{"prepared on 1 with 0", "trained on 2 with 1", "reported"}, printed(r.Stdout))
	require.Equal(t, []string{"reported"}, printed(w.Run("jobs", "logs", "1", "report").Stdout))

	r = w.Exits(domain.ExitFailed, managed("pipeline.yaml", "--env", "CODE=5")...)
	require.NotContains(t, r.Stdout, "reported")
	var statuses []domain.TaskStatus
	for _, task := range w.Tasks(2) {
		statuses = append(statuses, task.Status)
	}
	require.Equal(t, []domain.TaskStatus{domain.TaskSucceeded, domain.TaskFailed, domain.TaskCancelled}, statuses)

	w.Write("impossible.yaml", "name: first\nrun: touch "+w.Path("ran")+"\n---\nname: second\nresources: {cpus: 500}\nrun: 'true'\n")
	w.Exits(domain.ExitFailed, managed("impossible.yaml")...)
	require.Equal(t, domain.TaskFailedPrechecks, w.Tasks(3)[1].Status)
	require.NoFileExists(t, w.Path("ran"))
	requireNoClusters(w)
}

func TestAdmissionGoesByPriorityThenOrder(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + "jobs:\n  max_per_user: 1\n")
	g := newGate(w, "run")
	submit(w, g.String())
	g.await(1)
	for i, priority := range []string{"0", "-5", "10", "0", "10", "0"} {
		submit(w, "--priority="+priority, fmt.Sprintf("echo -n %d >> %s", i+2, w.Path("order")))
	}
	require.Equal(t, domain.ScheduleWaiting, w.Tasks(4)[0].ScheduleState)
	w.Run("jobs", "cancel", "-y", "5")
	require.Empty(t, runs(w, "AloftJob='4'"), "a waiting job is only a row")
	w.KillServer()
	g.open()
	w.Run("jobs", "wait", "1", "2", "3", "4", "6", "7")
	require.Equal(t, []string{"46273"}, fileLines(w.Path("order")))
	w.Exits(domain.ExitCancelled, "jobs", "wait", "5")
}

func TestCancelInEachState(t *testing.T) {
	needLinux(t)
	w := newWorld(t)
	g := newGate(w, "run")
	running := submit(w, "--gpus", "H100:2", "setsid sleep 4321 & "+g.String())
	g.await(1)
	busy := submit(w, "--gpus", "H100:1", "touch "+w.Path("ran"))
	w.Until("the second job to wait for GPUs", func() bool { return w.Tasks(busy)[0].ScheduleState == domain.ScheduleBackoff })
	require.Equal(t, domain.TaskPending, w.Tasks(busy)[0].Status)
	w.Exits(domain.ExitUnfinished, "jobs", "wait", strconv.Itoa(busy), "--timeout", "0")
	setUp := submit(w, w.Write("setup.yaml", "setup: |\n  "+g.String()+"\nrun: touch "+w.Path("ran")+"\n"))
	g.await(2)
	recovering := submit(w, w.Write("loop.yaml", "resources: {job_recovery: {recover_on_exit_codes: 9}}\nrun: exit 9\n"))
	w.AwaitTask(recovering, domain.TaskRecovering)

	for _, id := range []int{recovering, busy, setUp, running} {
		w.Run("jobs", "cancel", "-y", strconv.Itoa(id))
		require.Equal(t, domain.TaskCancelled, w.Tasks(id)[0].Status)
		w.Exits(domain.ExitCancelled, "jobs", "logs", strconv.Itoa(id))
	}
	require.NoFileExists(t, w.Path("ran"))
	require.Empty(t, processesWith(w, "sleep 4321"))
	requireNoClusters(w)
	w.Run(managed("--gpus", "H100:2", "true")...)
}

func TestBusyMachineIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.Run(launch("dev", "--gpus", "A100")...)
	cli := w.Start(managed("--gpus", "A100", "echo got $CUDA_VISIBLE_DEVICES")...)
	cli.ExpectStderr("Trying again")
	w.Run("down", "dev")
	require.Equal(t, []string{"got 2"}, printed(cli.Exits(0).Stdout))
	require.Zero(t, w.Tasks(1)[0].RecoveryCount)
}

func TestHoldOnFailure(t *testing.T) {
	w := newWorld(t)
	w.Exits(domain.ExitFailed, managed("--hold-on-failure", "10m", "echo evidence > ~/core; exit 1")...)
	require.Equal(t, "evidence\n", w.Run("jobs", "ssh", "1", "--", "cat ~/core").Stdout)
	cluster := *w.Tasks(1)[0].CurrentClusterName
	require.Contains(t, w.Exits(1, "exec", cluster, "true").Stderr, "managed job 1")
	require.Contains(t, w.Tasks(1)[0].Details, "held until")
	w.Run("jobs", "cancel", "-y", "1")
	require.Equal(t, domain.ScheduleDone, w.Tasks(1)[0].ScheduleState)
	require.Equal(t, domain.TaskFailed, w.Tasks(1)[0].Status)

	w.Exits(domain.ExitFailed, managed("--hold-on-failure", "2s", "exit 1")...)
	w.StopServer()
	awaitNoAgents(w) // with no server
	w.Until("the job to be done", func() bool { return w.Tasks(2)[0].ScheduleState == domain.ScheduleDone })
	require.NotZero(t, w.Try("jobs", "ssh", "2", "--", "true").Code)
	requireNoClusters(w)
}

func TestManagedJobEndsWhileTheServerIsDown(t *testing.T) {
	needLinux(t)
	w := newWorld(t)
	g := newGate(w, "run")
	submit(w, "echo before; "+g.String()+"; echo after; exit 7")
	g.await(1)
	w.KillServer()
	g.open()
	awaitNoAgents(w)
	require.Equal(t, []string{"before", "after"}, printed(w.Exits(domain.ExitFailed, "jobs", "logs", "1").Stdout))
	task := w.Tasks(1)[0]
	require.Equal(t, 7, *task.ExitCode)
	require.Equal(t, 1, task.Attempt)
}

func TestTerminatedManagedJobIsAdopted(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	submit(w, g.String())
	g.await(1)
	awaitRun(w, "WorkflowType='ManagedJob'").terminate(w)
	g.open()
	w.Run("jobs", "wait", "1")
	require.Len(t, fileLines(w.Path("run.arrived")), 1)
	requireNoClusters(w)
}

func TestBadJobQueriesAreNamed(t *testing.T) {
	w := newWorld(t)
	w.Run(managed("-n", "one", "true")...)
	for body, name := range map[string]string{
		`{"limit": 0}`: "limit", `{"page": 2}`: "page", `{"limit": 5, "page": 0}`: "page", `{"limit": "ten"}`: "limit",
		`{"statuses": ["DONE"]}`: "statuses", `{"fields": ["colour"]}`: "fields", `{"user_match": "a"}`: "user_match",
		`{"sort_by": "1; DROP TABLE users"}`: "sort_by", `{"sort_order": "up"}`: "sort_order",
	} {
		reply := w.Call(http.MethodPost, "/jobs/queue/v2", []byte(body), "Content-Type", "application/json")
		require.Equal(t, http.StatusBadRequest, reply.Status, body)
		require.Contains(t, reply.Body, name)
	}
	page := harness.Ask[rest.JobsPage[map[string]string]](w, "/jobs/queue/v2", rest.JobsQueueBody{NameMatch: "n", Fields: []string{"job_name"}})
	require.Equal(t, []map[string]string{{"job_name": "one", "status": "SUCCEEDED"}}, page.Jobs)
	require.Empty(t, harness.JSON[[]rest.ManagedTask](w, "jobs", "queue", "-n", "%"))
	for _, command := range []string{"logs", "wait", "events"} {
		require.Contains(t, w.Exits(domain.ExitNotFound, "jobs", command, "9").Stderr, "no managed job 9")
	}
}
