package podspec

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	queueLabel          = "kueue.x-k8s.io/queue-name"
	groupLabel          = "kueue.x-k8s.io/pod-group-name"
	groupSizeAnnotation = "kueue.x-k8s.io/pod-group-total-count"
	retriableAnnotation = "kueue.x-k8s.io/retriable-in-group"
	admissionGate       = "kueue.x-k8s.io/admission"
)

// enqueue has Kueue admit an allocation's pods together, if anything has named a queue.
func (s *Shape) enqueue(pod *corev1.Pod, group string) {
	queue, gated := Queued(pod)
	if queue == "" {
		return
	}
	if !gated { // Kueue's webhook would add it, but where that is off the pod would jump the queue
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: admissionGate})
	}
	if s.place.Nodes > 1 || pod.Labels[groupLabel] != "" {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, groupLabel, group)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, groupSizeAnnotation, strconv.Itoa(s.place.Nodes))
		// Or Kueue would hold the quota for pods that are to replace the lost ones.
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, retriableAnnotation, "false")
	}
}

// Queued returns a pod's queue in Kueue, and whether it still waits to be admitted.
func Queued(pod *corev1.Pod) (queue string, gated bool) {
	return pod.Labels[queueLabel], slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: admissionGate})
}
