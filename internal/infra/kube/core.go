package kube

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
)

// mainContainer is where the agent runs.
const mainContainer = "task"

// core is the part of a pod that the agent needs, and that no setting may change.
func (p *Provider) core(k *access, a domain.Allocation, rank int) *corev1.Pod {
	labels := p.labels(a)
	labels[labelRank] = strconv.Itoa(rank)
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName(a, rank), Namespace: k.namespace, Labels: labels, Annotations: map[string]string{annotationCluster: a.ClusterName}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: mainContainer, Command: waitCommand, TerminationMessagePath: poddir.TerminationLog,
				// The home is a volume of its own, or a mount inside it would leave it to root.
				VolumeMounts: []corev1.VolumeMount{{Name: "aloft", MountPath: poddir.Root}, {Name: "aloft-home", MountPath: poddir.Home}},
			}},
			Volumes: []corev1.Volume{{Name: "aloft", VolumeSource: scratch}, {Name: "aloft-home", VolumeSource: scratch}},
		},
	}
}
