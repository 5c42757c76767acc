package kube

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
)

// core is the part of a pod that the agent needs, and that no setting may change.
func (p *Provider) core(k *access, a domain.Allocation, rank int) *corev1.Pod {
	labels := p.labels(a)
	labels[labelRank] = strconv.Itoa(rank)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName(a, rank), Namespace: k.namespace, Labels: labels, Annotations: map[string]string{annotationCluster: a.ClusterName}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: "task", Command: waitCommand, VolumeMounts: []corev1.VolumeMount{{Name: "aloft", MountPath: poddir.Root}},
			}},
			Volumes: []corev1.Volume{{Name: "aloft", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		},
	}
}
