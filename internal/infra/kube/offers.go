package kube

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

// manifest is what an allocation is made of.
type manifest struct {
	pods     []*corev1.Pod // by rank
	services []*corev1.Service
	timeout  time.Duration // provision_timeout; negative is for ever
}

func (p *Provider) namespaceSetting(string) string { return "" }

// Offers implements [infra.Provider].
func (p *Provider) Offers(_ context.Context, _ domain.User, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	file, err := p.kubeconfig()
	if err != nil || file.CurrentContext == "" {
		return nil, err
	}
	cpus, memory, _ := infra.Size(want, math.MaxInt32, math.MaxInt32)
	return []domain.Placement{{Kind: task.Kubernetes, Site: cmp.Or(want.Infra.Region, file.CurrentContext), Nodes: t.NumNodes, CPUs: cpus, MemoryGB: memory}}, nil
}

func (p *Provider) manifest(_ context.Context, k *access, a domain.Allocation, _ *task.Task) (manifest, error) {
	m := manifest{timeout: 10 * time.Second}
	for rank := range a.Placement.Nodes {
		labels := p.labels(a)
		labels[labelRank] = strconv.Itoa(rank)
		m.pods = append(m.pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: podName(a, rank), Namespace: k.namespace, Labels: labels, Annotations: map[string]string{annotationCluster: a.ClusterName}},
			Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers: []corev1.Container{{
					Name: "task", Image: a.Placement.Image, Command: waitCommand, VolumeMounts: []corev1.VolumeMount{{Name: "aloft", MountPath: poddir.Root}},
				}},
				Volumes: []corev1.Volume{{Name: "aloft", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
			},
		})
	}
	return m, nil
}
