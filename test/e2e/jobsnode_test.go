package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

// noted returns the lines of a file that scripts append to, in their order.
func noted(w *harness.World, name string) []string {
	data, _ := os.ReadFile(w.Path(name))
	return lines(string(data))
}

// preempt sends a cluster's head agent the SIGTERM that a scheduler would.
func preempt(w *harness.World, cluster string) {
	w.T.Helper()
	contact, err := statedir.ReadContact(only(w, filepath.Join(w.AloftHome, "clusters", cluster+"-*", "agents", "*", "node0")))
	require.NoError(w.T, err)
	require.NoError(w.T, syscall.Kill(contact.PID, syscall.SIGTERM))
}

// withCallback writes a task that fails once, and whose callback notes its status and where it runs.
func withCallback(w *harness.World, config string) string {
	return w.Write("task.yaml", config+`
name: told
resources: {job_recovery: {max_restarts_on_errors: 1}}
envs: {COLOUR: green}
secrets: {TOKEN: hunter2-hunter2}
event_callback: |
  case $HOME in */clusters/told-1*) place=node ;; *) place=server ;; esac
  echo "$JOB_STATUS $place $JOB_ID $TASK_NAME $COLOUR${SERVER_ONLY-}" >> `+w.Path("told")+`
  echo "the token is $TOKEN"
  exit 3
run: test $ALOFT_ATTEMPT = 2
`)
}

func TestCallbackRunsOnTheNode(t *testing.T) {
	w := newWorld(t)
	w.Setenv("SERVER_ONLY", "leaked")
	refused := w.Exits(1, managed(withCallback(w, "config: {jobs: {event_callback_on_server: true}}"))...)
	require.Contains(t, refused.Stderr, "jobs", "a task cannot allow it for itself")

	r := w.Run(managed(withCallback(w, ""))...)
	var want []string
	for _, status := range []string{"STARTED", "RECOVERING", "RECOVERED", "SUCCEEDED"} {
		want = append(want, status+" node 1 told green")
	}
	require.Equal(t, want, noted(w, "told"))
	require.Contains(t, r.Stdout, "the token is <redacted>")
	require.Contains(t, r.Stdout, "exited with code 3")
}

func TestCallbackRunsOnTheServerIfAllowed(t *testing.T) {
	w := newWorld(t)
	w.Setenv("SERVER_ONLY", "leaked")
	w.Config(roomy + "jobs: {event_callback_on_server: true}\n")
	w.Run(managed(withCallback(w, ""))...)
	var log string
	w.Until("the last callback's report", func() bool {
		log = w.Run("jobs", "logs", "1", "--controller").Stdout
		return strings.Contains(log, "event_callback for SUCCEEDED failed")
	})
	var want []string
	for _, status := range []string{"PENDING", "STARTING", "STARTED", "RECOVERING", "RECOVERED", "SUCCEEDED"} {
		want = append(want, status+" server 1 told green")
	}
	require.Equal(t, want, noted(w, "told"))
	require.Contains(t, log, "the token is <redacted>")
}

func TestNothingOfTheServersEnvironmentReachesAJob(t *testing.T) {
	w := newWorld(t)
	names := []string{"AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "PYTHONPATH", "SLURM_JOB_ID", "SKYPILOT_USER_ID", "ALOFT_ATTEMPT", "CUDA_VISIBLE_DEVICES_X"}
	for _, name := range names {
		w.Setenv(name, "leaked")
	}
	g := newGate(w, "run")
	dump := func(stage string) string { return "env > " + w.Path(stage) }
	submit(w, w.Write("task.yaml", fmt.Sprintf("setup: %s\nrun: |\n  %s; %s\nevent_callback: %s\nconfig: {hooks: [{run: %s}]}\n",
		dump("setup"), dump("run"), g, dump("callback"), dump("hook"))))
	g.await(1)
	w.AwaitTask(1, domain.TaskRunning)
	w.Run("jobs", "ssh", "1", "--", dump("ssh"))
	g.open()
	w.Run("jobs", "wait", "1")
	for _, stage := range []string{"setup", "run", "callback", "hook", "ssh"} {
		env := strings.Join(noted(w, stage), "\n")
		require.Contains(t, env, "SKYPILOT_NUM_NODES=1", stage)
		for _, text := range []string{"leaked", "ALOFT_HOME=", "ALOFT_PORT=", "GOMAXPROCS", "GOGC", strings.TrimSpace(w.Run("api", "token").Stdout)} {
			require.NotContains(t, env, text, stage)
		}
	}
}

func TestHooksRunOnEveryNodeAtTheirEvents(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	task := w.Write("task.yaml", fmt.Sprintf(`
name: hooked
num_nodes: 2
config:
  hooks:
    - {events: [preemption], run: 'echo saved > $ALOFT_CHECKPOINT_DIR/$SKYPILOT_NODE_RANK'}
    - {events: [down], run: sleep 4321, timeout: 1}
    - {events: [stop, down], run: 'echo $ALOFT_HOOK_EVENT $SKYPILOT_NODE_RANK >> %s; exit 1'}
run: |
  %s
  cat ${ALOFT_CHECKPOINT_DIR:-none}/$SKYPILOT_NODE_RANK || true
`, w.Path("hooks"), g))
	submit(w, task)
	g.await(2)
	w.AwaitTask(1, domain.TaskRunning)
	preempt(w, "hooked-1")
	g.await(4)
	require.Empty(t, noted(w, "hooks"))
	g.open()
	require.Equal(t, []string{"saved", "saved"}, printed(w.Run("jobs", "logs", "1", "--attempt", "2").Stdout))
	require.Equal(t, []string{"down 0", "down 1"}, fileLines(w.Path("hooks")), "after a hook that ran out of time")

	w.Run(launch("dev", task)...)
	w.Run("stop", "-y", "dev")
	require.Equal(t, []string{"down 0", "down 1", "stop 0", "stop 1"}, fileLines(w.Path("hooks")))
}

func TestMaxDurationWarnsAndCountsEveryAttempt(t *testing.T) {
	w := newWorld(t)
	warned := submit(w, w.Write("warned.yaml", `
max_duration: 4s
resources: {job_recovery: {warning_signal: USR2, max_restarts_on_errors: 5}}
run: trap 'echo saving; exit 0' USR2; sleep 4321 & wait
`))
	summed := submit(w, "--max-duration", "2s", w.Write("summed.yaml", "resources: {job_recovery: {recover_on_exit_codes: 9}}\nrun: sleep 1; exit 9\n"))
	require.Contains(t, printed(w.Exits(domain.ExitFailed, "jobs", "logs", fmt.Sprint(warned)).Stdout), "saving")
	require.Equal(t, 1, w.Tasks(warned)[0].Attempt, "whatever restarts are left")
	require.Contains(t, w.Exits(domain.ExitFailed, "jobs", "wait", fmt.Sprint(summed)).Stdout, "max_duration")
	require.LessOrEqual(t, w.Tasks(summed)[0].Attempt, 2)
	requireNoClusters(w)
}

func statusesOf(w *harness.World, job int) (statuses []domain.TaskStatus) {
	for _, task := range w.Tasks(job) {
		statuses = append(statuses, task.Status)
	}
	return statuses
}

func TestGroupMeetsRecoversAndEndsWithItsPrimary(t *testing.T) {
	w := newWorld(t)
	trainer, server := newGate(w, "trainer"), newGate(w, "server")
	cli := w.Start(managed(w.Write("group.yaml", fmt.Sprintf(`
name: rl
execution: parallel
primary_tasks: [trainer]
---
name: trainer
run: |
  echo $SKYPILOT_JOBGROUP_NAME sees $ALOFT_TASK_ENV_SERVER_IPS
  %s
  echo and then $(cat $ALOFT_GROUP_DIR/env-server)
---
name: env-server
num_nodes: 2
run: |
  echo serving $ALOFT_TASK_TRAINER_IPS
  %s
`, trainer, server)))...)
	trainer.await(1)
	server.await(2)
	w.Until("both to run", func() bool {
		return slices.Equal(statusesOf(w, 1), []domain.TaskStatus{domain.TaskRunning, domain.TaskRunning})
	})
	require.Contains(t, w.Exits(255, "jobs", "ssh", "1", "--", "true").Stderr, "--task")
	require.Equal(t, "1\n", w.Run("jobs", "ssh", "1", "--task", "env-server", "--worker", "1", "--", "echo $SKYPILOT_NODE_RANK").Stdout)

	require.True(t, w.LoseNode(*w.Tasks(1)[1].CurrentClusterName, 0))
	server.await(4)
	trainer.open()
	output := printed(cli.Exits(0).Stdout)
	require.Subset(t, output, []string{"rl sees 127.0.0.1 127.0.0.1", "and then 127.0.0.1 127.0.0.1", "serving 127.0.0.1"})
	require.Equal(t, []domain.TaskStatus{domain.TaskSucceeded, domain.TaskCancelled}, statusesOf(w, 1))
	tasks := w.Tasks(1)
	require.Equal(t, []int{0, 1}, []int{tasks[0].RecoveryCount, tasks[1].RecoveryCount})
	requireNoClusters(w)
}

func TestOnlyPrimaryTasksDecideAGroupsResult(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	group := func(primary string) int {
		return submit(w, w.Write("group.yaml", fmt.Sprintf(
			"name: pair\nexecution: parallel\n%s\n---\nname: good\nrun: |\n  %s\n---\nname: bad\nrun: exit 3\n", primary, g)))
	}
	ofGood, ofAll, ofBad := group("primary_tasks: [good]"), group(""), group("primary_tasks: [bad]")
	w.Exits(domain.ExitFailed, "jobs", "wait", fmt.Sprint(ofBad))
	require.Equal(t, []domain.TaskStatus{domain.TaskCancelled, domain.TaskFailed}, statusesOf(w, ofBad))
	for _, job := range []int{ofGood, ofAll} {
		w.Until("the bad task to fail", func() bool { return statusesOf(w, job)[1] == domain.TaskFailed })
	}
	g.open()
	w.Run("jobs", "wait", fmt.Sprint(ofGood))
	w.Exits(domain.ExitFailed, "jobs", "wait", fmt.Sprint(ofAll))
	require.Equal(t, []domain.TaskStatus{domain.TaskSucceeded, domain.TaskFailed}, statusesOf(w, ofAll))
	requireNoClusters(w)
}
