package kube

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/kube/podspec"
)

const (
	// quietStart is how long a pod may take over an ordinary step before the user is told of it.
	quietStart = 3 * time.Second
	// stuckAfter is the least time that a kubelet gets to overcome what it warns of, such as a volume that is still attached elsewhere.
	stuckAfter = 10 * time.Minute
	// oomKilled begins the reason for an end that is the task's own doing.
	oomKilled = "OOMKilled"
	// exitNodeRestart is what container runtimes report for a container that they find dead.
	exitNodeRestart = 255
)

// judge says how an allocation stands, given its pods by rank.
func judge(a domain.Allocation, pods []sighting, now time.Time) domain.Observation {
	seen := domain.Observation{State: a.State, Handle: a.Handle, Nodes: a.Nodes}
	starting := a.State != domain.AllocationRunning
	if slices.ContainsFunc(pods, func(s sighting) bool { return s.over(now) || starting && !s.deadline.IsZero() }) {
		end := firstCause(pods, now)
		seen.State, seen.Reason, seen.Refused = domain.AllocationEnded, end.reason, end.refused && starting
		return seen
	}
	if !starting {
		return seen
	}

	seen.State = domain.AllocationQueued
	pods = slices.Clone(pods)
	if nodes := nodesOf(a, pods); nodes != nil {
		seen.State, seen.Nodes = domain.AllocationRunning, nodes
		return seen
	}
	slices.SortStableFunc(pods, func(s, t sighting) int { return cmp.Compare(s.stage, t.stage) })
	for _, s := range pods {
		if end, hopeless := s.hopeless(now); hopeless {
			seen.State, seen.Reason, seen.Refused = domain.AllocationEnded, end.reason, end.refused
			return seen
		}
		seen.Reason = cmp.Or(seen.Reason, s.delay(now))
	}
	return seen
}

// nodesOf returns nil unless every agent listens.
func nodesOf(a domain.Allocation, pods []sighting) []domain.Node {
	var devices []string // a container sees only its own, counted from 0
	for i := range int(a.Placement.GPUs) {
		devices = append(devices, strconv.Itoa(i))
	}
	var nodes []domain.Node
	for _, s := range pods {
		if !s.running() || s.agent.port == "" {
			return nil
		}
		ip := s.pod.Status.PodIP
		nodes = append(nodes, domain.Node{Name: s.pod.Name, IP: ip, Addr: net.JoinHostPort(ip, s.agent.port), GPUs: devices})
	}
	return nodes
}

// delay says what a pod waits for, or "" if that is not worth saying.
func (s *sighting) delay(now time.Time) string {
	switch waiting := s.waiting(); {
	case s.stage == stageGated:
		if queue, gated := podspec.Queued(s.pod); gated {
			return "queued by Kueue in " + queue
		}
		return "SchedulingGated by " + s.pod.Spec.SchedulingGates[0].Name
	case s.stage == stageUnschedulable && s.preempting():
		return "waiting for preempted pods to leave node " + s.pod.Status.NominatedNodeName
	case s.stage == stageUnschedulable:
		// The scheduler goes on to say for each node why preemption would not help.
		why, _, _ := strings.Cut(s.condition(corev1.PodScheduled).Message, " preemption: ")
		why, _, _ = strings.Cut(why, " no new claims to deallocate")
		return words(corev1.PodReasonUnschedulable, strings.TrimRight(why, ".,"))
	case s.stage == stageBadImage || s.stage == stageCreating && s.failing():
		return words(waiting.Reason, waiting.Message)
	case s.agent.err != nil:
		return "cannot start the agent in pod " + s.pod.Name + ": " + s.agent.err.Error()
	case now.Sub(s.since) < quietStart || s.agent.port != "":
		return ""
	case s.stage == stageScheduling:
		return "Pending: no scheduler has placed pod " + s.pod.Name
	case s.stage == stageCreating:
		return cmp.Or(s.event.String(), waiting.Reason, "PodInitializing")
	}
	return "sending the agent"
}

// ending is why an allocation has ended.
type ending struct {
	reason  string
	refused bool // as in [domain.Observation]
	// echo orders the endings of an allocation's pods: the higher, the likelier that it only follows from another.
	echo int
}

// hopeless reports whether to stop waiting for a pod that has yet to get its agent.
func (s *sighting) hopeless(now time.Time) (ending, bool) {
	waiting, waited := s.waiting(), now.Sub(s.since)
	timeout, err := time.ParseDuration(s.pod.Annotations[annotationTimeout])
	late := err == nil && timeout >= 0 && waited > timeout
	const mendImage = "; check the image's name, and kubernetes.image_pull_secrets if it is private"
	switch {
	case waiting.Reason == "InvalidImageName" || waiting.Reason == "ErrImageNeverPull" || s.stage == stageBadImage && denied(waiting.Message):
		return ending{reason: words(waiting.Reason, waiting.Message) + mendImage, refused: true}, true
	case waiting.Reason == "CreateContainerConfigError" && !nodesFault(waiting.Message):
		return ending{reason: words(waiting.Reason, waiting.Message) + "; mend pod_config", refused: true}, true
	case s.agent.hopeless():
		return ending{reason: s.delay(now), refused: s.agent.refused}, true
	case s.stage == stageBadImage && late:
		return ending{reason: s.delay(now) + mendImage}, true
	case s.stage == stageUnschedulable && late && (!s.preempting() || waited > stuckAfter):
		return ending{reason: fmt.Sprintf("%s; to wait longer than %v, raise kubernetes.provision_timeout", s.delay(now), timeout)}, true
	case s.stage == stageCreating && late && waited > stuckAfter && (s.event.warning || s.failing()):
		return ending{reason: s.delay(now)}, true
	}
	return ending{}, false
}

// denied reports whether a registry has answered a pull, and with a no.
func denied(message string) bool {
	return mentions(strings.ToLower(message), ": not found", "manifest unknown", "name unknown",
		"access denied", "resource is denied", "unauthorized", "403 forbidden", "no match for platform")
}

// nodesFault reports whether a CreateContainerConfigError is about a kubelet that has just started or a slow disk, and not about the pod.
func nodesFault(message string) bool {
	return mentions(message, "timed out", "services have not yet been read", "failed to prepare subPath")
}

// outgrown reports whether the message of an eviction is about the pod's own limit on storage, which no other node would lift.
func outgrown(message string) bool {
	return mentions(message, "Usage of EmptyDir volume", "exceeded its local ephemeral storage limit", "ephemeral local storage usage exceeds")
}

// firstCause returns the ending that the others follow from: when one pod goes, the agents end the rest.
func firstCause(pods []sighting, now time.Time) ending {
	var endings []ending
	for _, s := range pods {
		if s.over(now) || !s.deadline.IsZero() {
			endings = append(endings, s.ending())
		}
	}
	return slices.MinFunc(endings, func(e, f ending) int { return cmp.Compare(e.echo, f.echo) })
}

func (s *sighting) ending() ending {
	pod, status := "pod "+s.pod.Name, s.pod.Status
	node := "node " + s.pod.Spec.NodeName
	exit := cmp.Or(s.container().State.Terminated, &corev1.ContainerStateTerminated{ExitCode: -1})
	disruption, kueue := s.condition(corev1.DisruptionTarget), s.condition("TerminationTarget")
	restarted := func(reason string) ending {
		return ending{reason: fmt.Sprintf("%s was lost with %s, and has restarted (%s)", node, pod, reason)}
	}
	switch {
	case s.nodeLost() && s.stage != stageOver || disruption.Reason == "DeletionByPodGC":
		return ending{reason: fmt.Sprintf("%s was lost with %s (%s)", node, pod, cmp.Or(disruption.Reason, "NotReady"))}
	case status.Reason == "Evicted" && outgrown(status.Message):
		return ending{reason: words(pod+" was evicted", strings.TrimRight(status.Message, ". ")) + "; raise ephemeral_storage or the volume's sizeLimit, or write less"}
	case status.Reason == "Evicted":
		return ending{reason: words(pod+" was evicted", strings.TrimRight(status.Message, ". "))}
	case disruption.Reason == corev1.PodReasonPreemptionByScheduler:
		return ending{reason: fmt.Sprintf("%s was preempted (%s)", pod, words(disruption.Reason, disruption.Message))}
	case disruption.Status == corev1.ConditionTrue:
		return ending{reason: fmt.Sprintf("%s was evicted (%s)", pod, words(disruption.Reason, disruption.Message))}
	case kueue.Status == corev1.ConditionTrue:
		return ending{reason: fmt.Sprintf("%s was evicted by Kueue (%s)", pod, words(kueue.Reason, kueue.Message))}
	case s.gone || !s.deadline.IsZero():
		return ending{reason: pod + " was deleted", echo: 1}
	// The runtime goes on saying OOMKilled after a kill that the agent outlived.
	case exit.Reason == oomKilled && exit.ExitCode == agentapi.ExitKilled:
		return ending{reason: oomKilled + ": " + pod + " ran out of memory; ask for more, or use less"}
	case exit.ExitCode == exitNodeRestart && exit.Reason == "Error": // as does a shell for another architecture
		return ending{reason: fmt.Sprintf("%s exited with code %d; %s", pod, exit.ExitCode, imageNeeds), echo: 2}
	case exit.ExitCode == exitNodeRestart || exit.Reason == "ContainerStatusUnknown" && status.Reason == "":
		return restarted(exit.Reason)
	case exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun":
		if !strings.Contains(exit.Message, `exec: "`) { // then it is the node, a sick GPU say, and another may do
			return ending{reason: fmt.Sprintf("%s could not start on %s (%s)", pod, node, words(exit.Reason, exit.Message))}
		}
		return ending{reason: words(exit.Reason, exit.Message) + "; " + imageNeeds, refused: true}
	case status.Reason != "": // the kubelet would not have it, or its activeDeadlineSeconds are up
		return ending{reason: fmt.Sprintf("%s failed (%s)", pod, words(status.Reason, status.Message))}
	case exit.ExitCode == poddir.ExitUnclaimed:
		return ending{reason: pod + " gave up after an hour of waiting for the server", echo: 1}
	case exit.ExitCode == 0:
		return ending{reason: pod + " has completed", echo: 3}
	}
	for _, c := range status.InitContainerStatuses {
		switch t := c.State.Terminated; {
		case t == nil || t.ExitCode == 0 || s.container().ContainerID != "":
		case t.Reason == "Unknown" || t.Reason == "ContainerStatusUnknown":
			return restarted(t.Reason)
		default:
			return ending{reason: fmt.Sprintf("Init:%s: container %s of %s exited with code %d; mend pod_config", t.Reason, c.Name, pod, t.ExitCode), refused: true}
		}
	}
	return ending{reason: fmt.Sprintf("%s exited with code %d", pod, exit.ExitCode), echo: 2}
}
