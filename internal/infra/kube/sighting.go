package kube

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// deadlineSlack is what a kubelet that is in touch gets, past a pod's deletion deadline, to say that it has ended.
const deadlineSlack = 10 * time.Second

// stage is how far a pod has come. An allocation waits for the lowest among its pods.
type stage int

const (
	stageGated stage = iota
	stageUnschedulable
	stageScheduling
	stageBadImage
	stageCreating
	stageRunning
	stageOver
)

// sighting is what is known of one pod. Its times are this machine's, so the cluster's clock does not matter.
type sighting struct {
	pod      *corev1.Pod // as last seen; never changed
	gone     bool
	stage    stage
	since    time.Time // when it reached its stage, or went
	deadline time.Time // of its deletion; zero if none is under way

	event  event    // the latest about it, fetched only while it is slow to be created
	agent  starting // how the start of its agent stands
	output *hearing // of a head pod that is being deleted
}

func (s *sighting) update(pod *corev1.Pod, gone bool, now time.Time) {
	s.pod, s.gone = pod, gone
	if next := s.reached(); next != s.stage || s.since.IsZero() || gone {
		s.stage, s.since = next, now
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		if due := now.Add(time.Duration(*grace) * time.Second); s.deadline.IsZero() || due.Before(s.deadline) {
			s.deadline = due
		}
	}
}

func (s *sighting) reached() stage {
	scheduled := s.condition(corev1.PodScheduled)
	waiting := s.waiting().Reason
	switch state := s.container().State; {
	case state.Terminated != nil || s.pod.Status.Phase == corev1.PodFailed || s.pod.Status.Phase == corev1.PodSucceeded:
		return stageOver
	case state.Running != nil && s.pod.Status.PodIP != "":
		return stageRunning
	case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError", "SignatureValidationFailed"}, waiting):
		return stageBadImage
	case s.pod.Spec.NodeName != "":
		return stageCreating
	case len(s.pod.Spec.SchedulingGates) > 0:
		return stageGated
	case scheduled.Reason == corev1.PodReasonUnschedulable:
		return stageUnschedulable
	}
	return stageScheduling
}

// container is the status of the one that the agent runs in.
func (s *sighting) container() corev1.ContainerStatus {
	for _, c := range s.pod.Status.ContainerStatuses {
		if c.Name == mainContainer {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

// waiting is why a container of the pod does not start: ours, or an init container.
func (s *sighting) waiting() corev1.ContainerStateWaiting {
	for _, c := range append(slices.Clone(s.pod.Status.InitContainerStatuses), s.container()) {
		if w := c.State.Waiting; w != nil && w.Reason != "PodInitializing" {
			return *w
		}
	}
	return corev1.ContainerStateWaiting{}
}

// failing reports whether the kubelet has tried to start a container, failed, and means to try again.
func (s *sighting) failing() bool {
	reason := s.waiting().Reason
	return reason != "" && reason != "ContainerCreating"
}

// preempting reports whether the scheduler has made room for the pod, and waits out the grace periods of those that must go.
func (s *sighting) preempting() bool { return s.pod.Status.NominatedNodeName != "" }

func (s *sighting) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range s.pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func (s *sighting) running() bool { return !s.gone && s.stage == stageRunning }

// nodeLost reports whether the node controller, which only ever takes back the one condition, has given the kubelet up.
func (s *sighting) nodeLost() bool {
	return s.condition(corev1.PodReady).Status == corev1.ConditionFalse && s.condition(corev1.ContainersReady).Status == corev1.ConditionTrue &&
		len(s.pod.Spec.ReadinessGates) == 0
}

// overdue reports whether the pod has outlived its deletion deadline.
func (s *sighting) overdue(now time.Time) bool {
	if s.deadline.IsZero() {
		return false
	}
	return now.After(s.deadline.Add(deadlineSlack)) || now.After(s.deadline) && s.nodeLost()
}

// over reports whether there is evidence that the pod runs no agent, and never will.
func (s *sighting) over(now time.Time) bool { return s.gone || s.stage == stageOver || s.overdue(now) }

// words joins a reason and its message.
func words(reason, message string) string {
	if reason == "" || message == "" {
		return cmp.Or(reason, message)
	}
	return reason + ": " + message
}
