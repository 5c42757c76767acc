//go:build sites

package kube_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

// untilTold waits for [lab.tell].
const untilTold = `until [ -e ~/told ]; do sleep 0.1; done`

func (l *lab) tell(pod string) { l.kubectl("exec", pod, "--", "touch", "/aloft/home/told") }

// twoLives runs for ever in its first attempt, and ends that with 0 when warned, which must not pass for success.
const twoLives = `trap 'echo "rank $SKYPILOT_NODE_RANK saves"; exit 0' TERM
echo "rank $SKYPILOT_NODE_RANK in attempt $ALOFT_ATTEMPT"
while [ $ALOFT_ATTEMPT = 1 ]; do sleep 0.1; done`

// firstLife launches managed job 1 on two pods, and returns once both ranks run.
func (l *lab) firstLife() *harness.Process {
	launch := l.Start(small("jobs", "launch", "--num-nodes", "2", twoLives)...)
	launch.Expect("in attempt 1")
	launch.Expect("in attempt 1")
	return launch
}

// recovers sees the job through one recovery, for the given reason, and returns its output. It has no restarts to spend.
func (l *lab) recovers(launch *harness.Process, reason string) string {
	shown := launch.Exits(0).Stdout
	require.Equal(l.t, 2, strings.Count(shown, "in attempt 2"), shown)
	require.Equal(l.t, 1, l.AwaitTask(1, domain.TaskSucceeded).RecoveryCount)
	require.Contains(l.t, l.Story(1), "RECOVERING: Attempt 1 ended: "+reason)
	require.Empty(l.t, l.left())
	return shown
}

func TestRecoveryFromEviction(t *testing.T) {
	t.Parallel()
	for rank, name := range []string{"head", "worker"} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.asTenant(leastRole)
			launch := l.firstLife()
			pod := l.pods()[rank]
			l.site.Feed(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
				"create", "--filename=-", "--raw", "/api/v1/namespaces/"+l.ns+"/pods/"+pod+"/eviction")
			shown := l.recovers(launch, "pod "+pod+" was evicted (EvictionByEvictionAPI")
			require.Contains(t, shown, "rank 0 saves")
			require.Contains(t, shown, "rank 1 saves")
		})
	}
}

func TestRecoveryFromADeletionThatTheServerMissed(t *testing.T) {
	l := newLab(t)
	l.firstLife().Kill()
	l.KillServer()
	head := l.pods()[0]
	l.kubectl("delete", "pod", head)
	l.recovers(l.Start("jobs", "logs", "1"), "pod "+head+" was deleted")
}

func TestRecoveryFromALostNode(t *testing.T) {
	l := soleLab(t)
	l.asTenant(leastRole)
	// The cluster's own toleration is five minutes. The pods begin on node2, and go on wherever they can.
	l.settings(`  pod_config:
    spec:
      terminationGracePeriodSeconds: 2
      tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]
      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
        {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [node2]}]}}]}}
`)
	launch := l.firstLife()
	require.Equal(t, "node2 node2", l.kubectl("get", "pods", "--output=jsonpath={.items[*].spec.nodeName}"))
	l.site.KillNode(2)
	l.recovers(launch, "node node2 was lost with pod ")
}

var countLine = regexp.MustCompile(`(?m)count (\d+)$`)

func TestAJobGoesOnThroughAnAPIServerOutage(t *testing.T) {
	l := soleLab(t)
	launch := l.Start(small("jobs", "launch", "--num-nodes", "2",
		`[ $SKYPILOT_NODE_RANK = 0 ] || exit 0; until [ -e ~/told ]; do echo "count $((n += 1))"; sleep 0.1; done; echo "$n in all"`)...)
	launch.Expect("count 1\n")
	pods := l.pods()

	l.site.KillAPI()
	l.Until("the silence to be reported", func() bool { return strings.Contains(l.Tasks(1)[0].Details, "No contact since") })
	require.Equal(t, domain.TaskRunning, l.Tasks(1)[0].Status)
	seen := len(countLine.FindAllString(launch.Stdout(), -1))
	l.site.StartAPI()
	launch.Expect(fmt.Sprintf("count %d\n", seen+10))
	require.Equal(t, pods, l.pods())

	l.tell(pods[0])
	shown := launch.Exits(0).Stdout
	lines := countLine.FindAllStringSubmatch(shown, -1)
	for i, line := range lines {
		require.Equal(t, strconv.Itoa(i+1), line[1], "the log has a gap, or a line twice")
	}
	require.Contains(t, shown, fmt.Sprintf(" %d in all", len(lines)))
	require.Zero(t, l.AwaitTask(1, domain.TaskSucceeded).RecoveryCount)
}

func TestAJobEndsWhileTheServerIsAway(t *testing.T) {
	l := newLab(t)
	l.asTenant(leastRole)
	launch := l.Start(small("jobs", "launch", `echo before; `+untilTold+`; seq 5000; printf 'odd \377 bytes\n'; exit 9`)...)
	launch.Expect("before")
	launch.Kill()
	l.KillServer()
	pod := l.pods()[0]
	l.tell(pod)
	l.kubectl("wait", "--timeout=3m", "--for=jsonpath={.status.phase}=Succeeded", "pod/"+pod)
	require.Contains(t, l.kubectl("get", "pod", pod, "--output=jsonpath={..terminated.message}"), `"exit_code":9`)

	l.StartServer()
	require.Contains(t, *l.AwaitTask(1, domain.TaskFailed).FailureReason, "code 9")
	log := l.Try("jobs", "logs", "1").Stdout
	require.Len(t, regexp.MustCompile(`(?m)\) \d+$`).FindAllString(log, -1), 5000)
	require.Equal(t, 1, strings.Count(log, "before"))
	require.Contains(t, log, "odd \xff bytes\n")
	require.Empty(t, l.left())
}

func TestOOMIsTheTasksFailure(t *testing.T) {
	t.Parallel()
	const hog = `tail /dev/zero`
	for name, script := range map[string]string{
		"of the task": hog,
		// The site has cgroup v1. Under v2 the kernel takes the agent too, as this does.
		"of the pod": hog + `; kill -KILL $(sed 's/.*"pid":\([0-9]*\).*/\1/' /aloft/state/agent.json); sleep 60`,
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.settings("  set_pod_resource_limits: true\n  pod_config: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}\n")
			l.Exits(domain.ExitFailed, small("jobs", "launch", "--num-nodes", "2", `if [ $SKYPILOT_NODE_RANK = 0 ]; then sleep 600; else `+script+`; fi`)...)
			row := l.AwaitTask(1, domain.TaskFailed)
			require.Contains(t, *row.FailureReason, "OOMKilled")
			require.Contains(t, *row.FailureReason, "worker1")
			require.Zero(t, row.RecoveryCount)
		})
	}
}

func TestCheckpointsLastOnAVolume(t *testing.T) {
	l := newLab(t)
	l.disk("data", domain.ReadWriteOnce)
	l.Write("volume.yaml", "name: data\ntype: k8s-pvc\ninfra: k8s\nsize: 1Gi\nconfig: {storage_class_name: "+l.ns+"}")
	l.Run("volumes", "apply", "volume.yaml")
	l.Write("task.yaml", `volumes: {/data: data}
run: |
  cd $ALOFT_CHECKPOINT_DIR
  trap 'echo "step 7" >saved; exit 0' TERM
  [ -e saved ] || { echo begun; while :; do sleep 0.1; done; }
  echo "resumed at $(cat saved) in $PWD"`)
	launch := l.Start(small("jobs", "launch", "task.yaml")...)
	launch.Expect("begun")
	l.kubectl("delete", "pod", l.pods()[0], "--wait=false")
	require.Contains(t, launch.Exits(0).Stdout, "resumed at step 7 in /data/.aloft-checkpoints/")
}
