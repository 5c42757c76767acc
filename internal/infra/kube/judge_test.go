package kube

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/aloft-run/aloft/internal/domain"
)

// States of a pod that the test site cannot bring about, or only slowly.
const (
	podRunning = `{spec: {nodeName: n1}, status: {podIP: 10.0.0.1, containerStatuses: [{name: task, state: {running: {}}}]}}`
	podDone    = `{spec: {nodeName: n1}, status: {containerStatuses: [{name: task, state: {terminated: {exitCode: 0}}}]}}`
	podGated   = `{metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {schedulingGates: [{name: kueue.x-k8s.io/admission}]}}`
	podNoRoom  = `{status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/9 nodes are available: 9 Insufficient cpu. preemption: none"}]}}`
	podNamed   = `{status: {nominatedNodeName: n1, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`
	podSilent  = `{spec: {nodeName: n1}, status: {podIP: 10.0.0.1, containerStatuses: [{name: task, state: {running: {}}}],
		conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "True"}]}}`
	podPreempted = `{metadata: {deletionGracePeriodSeconds: 30}, status: {podIP: 10.0.0.1, containerStatuses: [{name: task, state: {running: {}}}],
		conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler, message: for a higher priority}]}}`
)

func waitingFor(reason, message string) string {
	return `{spec: {nodeName: n1}, status: {containerStatuses: [{name: task, state: {waiting: {reason: ` + reason + `, message: "` + message + `"}}}]}}`
}

func exitedAs(state string) string {
	return `{spec: {nodeName: n1}, status: {containerStatuses: [{name: sidecar, state: {running: {}}}, {name: task, state: {terminated: ` + state + `}}]}}`
}

func initAs(phase, state string) string {
	return `{spec: {nodeName: n1}, status: {phase: ` + phase + `, initContainerStatuses: [{name: prep, state: ` + state + `}],
		containerStatuses: [{name: task, state: {waiting: {reason: PodInitializing}}}]}}`
}

func see(t *testing.T, s *sighting, name, text string, at time.Time) {
	pod := new(corev1.Pod)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), pod))
	pod.Name, pod.Annotations = name, map[string]string{annotationTimeout: "10s"}
	s.update(pod, false, at)
}

func TestJudge(t *testing.T) {
	const queued, running, ended = domain.AllocationQueued, domain.AllocationRunning, domain.AllocationEnded
	for name, c := range map[string]struct {
		was, want    domain.AllocationState
		head, worker string
		after        time.Duration
		reason       string
		refused      bool
	}{
		"a queue has no timeout": {was: queued, worker: podGated, after: 48 * time.Hour, want: queued, reason: "queued by Kueue in q"},
		"no room yet":            {was: queued, worker: podNoRoom, want: queued, reason: "Unschedulable: 0/9 nodes are available: 9 Insufficient cpu"},
		"a pull has no timeout":  {was: queued, worker: waitingFor("ContainerCreating", ""), after: time.Hour, want: queued, reason: "ContainerCreating"},
		"a registry is down":     {was: queued, worker: waitingFor("ImagePullBackOff", "503"), want: queued, reason: "ImagePullBackOff: 503"},
		"no such image": {
			was: queued, worker: waitingFor("ErrImagePull", "docker.io/library/x:1: not found"), want: ended, refused: true,
			reason: "ErrImagePull: docker.io/library/x:1: not found; check the image's name, and kubernetes.image_pull_secrets if it is private",
		},
		"no such image, as CRI-O says it": {
			was: queued, worker: waitingFor("ErrImagePull", "requested access to the resource is denied"), want: ended, refused: true,
			reason: "ErrImagePull: requested access to the resource is denied; check the image's name, and kubernetes.image_pull_secrets if it is private",
		},
		"an unsigned image": {
			was: queued, worker: waitingFor("SignatureValidationFailed", "rejected"), after: time.Minute, want: ended,
			reason: "SignatureValidationFailed: rejected; check the image's name, and kubernetes.image_pull_secrets if it is private",
		},
		"its victims get their grace": {was: queued, worker: podNamed, after: time.Minute, want: queued, reason: "waiting for preempted pods to leave node n1"},
		"its victims never go": {
			was: queued, worker: podNamed, after: time.Hour, want: ended,
			reason: "waiting for preempted pods to leave node n1; to wait longer than 10s, raise kubernetes.provision_timeout",
		},
		"a runtime may recover": {was: queued, worker: waitingFor("CreateContainerError", "busy"), after: time.Minute, want: queued, reason: "CreateContainerError: busy"},
		"a runtime does not":    {was: queued, worker: waitingFor("CreateContainerError", "busy"), after: time.Hour, want: ended, reason: "CreateContainerError: busy"},
		"a kubelet that has just started": {
			was: queued, worker: waitingFor("CreateContainerConfigError", "services have not yet been read at least once"), want: queued,
			reason: "CreateContainerConfigError: services have not yet been read at least once",
		},
		"a volume that one node cannot bind refuses nothing": {
			was: queued, worker: waitingFor("CreateContainerConfigError", "failed to prepare subPath for volumeMount"), after: time.Hour, want: ended,
			reason: "CreateContainerConfigError: failed to prepare subPath for volumeMount",
		},
		"a sidecar never starts": {
			was: queued, worker: initAs("Pending", "{waiting: {reason: CrashLoopBackOff}}"), after: time.Hour, want: ended, reason: "CrashLoopBackOff",
		},
		"an init container fails": {
			was: queued, worker: initAs("Failed", "{terminated: {exitCode: 2, reason: Error}}"), want: ended, refused: true,
			reason: "Init:Error: container prep of pod w exited with code 2; mend pod_config",
		},
		"a reboot under an init container refuses nothing": {
			was: queued, worker: initAs("Failed", "{terminated: {exitCode: 255, reason: Unknown}}"), want: ended,
			reason: "node n1 was lost with pod w, and has restarted (Unknown)",
		},
		"the kubelet will not have it": {
			was: queued, worker: `{status: {phase: Failed, reason: OutOfcpu, message: no room}}`, want: ended, reason: "pod w failed (OutOfcpu: no room)",
		},
		"over its own limit on storage": {
			was: running, worker: `{status: {phase: Failed, reason: Evicted, message: 'Usage of EmptyDir volume "dshm" exceeds the limit "1Gi". '}}`, want: ended,
			reason: `pod w was evicted: Usage of EmptyDir volume "dshm" exceeds the limit "1Gi"; raise ephemeral_storage or the volume's sizeLimit, or write less`,
		},
		"preempted while it starts": {was: queued, worker: podPreempted, want: ended, reason: "pod w was preempted (PreemptionByScheduler: for a higher priority)"},
		"preempted, in its grace":   {was: running, worker: podPreempted, after: 29 * time.Second, want: running},
		"preempted, and the head has followed": {
			was: running, head: podDone, worker: podPreempted, want: ended, reason: "pod w was preempted (PreemptionByScheduler: for a higher priority)",
		},
		"a silent node is not dead": {was: running, worker: podSilent, after: 48 * time.Hour, want: running},
		"a node has rebooted": {
			was: running, worker: exitedAs("{exitCode: 255, reason: Unknown}"), want: ended, reason: "node n1 was lost with pod w, and has restarted (Unknown)",
		},
		"an image for another architecture": {
			was: queued, worker: exitedAs("{exitCode: 255, reason: Error}"), want: ended, reason: "pod w exited with code 255; " + imageNeeds,
		},
		"an image without a shell": {
			was: queued, worker: exitedAs(`{exitCode: 128, reason: StartError, message: 'exec: "sh": not found'}`), want: ended, refused: true,
			reason: `StartError: exec: "sh": not found; ` + imageNeeds,
		},
		"a sick node refuses nothing": {
			was: queued, worker: exitedAs("{exitCode: 128, reason: StartError, message: device error}"), want: ended,
			reason: "pod w could not start on node n1 (StartError: device error)",
		},
		"node pressure": {
			was: running, worker: `{status: {phase: Failed, reason: Evicted, message: "The node was low on resource: memory. "}}`, want: ended,
			reason: "pod w was evicted: The node was low on resource: memory",
		},
		"out of memory": {
			was: running, worker: exitedAs("{exitCode: 137, reason: OOMKilled}"), want: ended, reason: "OOMKilled: pod w ran out of memory; ask for more, or use less",
		},
		"an OOM kill long ago": {was: running, worker: exitedAs("{exitCode: 0, reason: OOMKilled}"), want: ended, reason: "pod w has completed"},
	} {
		t.Run(name, func(t *testing.T) {
			start, pods := time.Now(), make([]sighting, 2)
			see(t, &pods[0], "h", cmp.Or(c.head, podRunning), start)
			see(t, &pods[1], "w", c.worker, start)
			pods[0].agent.port = "1"
			seen := judge(domain.Allocation{Observation: domain.Observation{State: c.was}}, pods, start.Add(c.after))
			require.Equal(t, domain.Observation{State: c.want, Reason: c.reason, Refused: c.refused}, seen)
		})
	}
}

func TestTheTimeoutRunsFromAdmission(t *testing.T) {
	start, pods := time.Now(), make([]sighting, 1)
	a := domain.Allocation{Observation: domain.Observation{State: domain.AllocationQueued}}
	see(t, &pods[0], "h", podGated, start)
	admitted := start.Add(time.Hour)
	see(t, &pods[0], "h", podNoRoom, admitted)
	see(t, &pods[0], "h", podNoRoom, admitted.Add(9*time.Second))
	require.Equal(t, domain.AllocationQueued, judge(a, pods, admitted.Add(9*time.Second)).State)
	require.Equal(t, domain.AllocationEnded, judge(a, pods, admitted.Add(11*time.Second)).State)
}
