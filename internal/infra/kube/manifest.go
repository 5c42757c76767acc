package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/kube/kubenode"
	"github.com/aloft-run/aloft/internal/infra/kube/podspec"
	"github.com/aloft-run/aloft/internal/task"
)

// manifest is what an allocation is made of.
type manifest struct {
	pods    []*corev1.Pod // by rank
	timeout time.Duration // provision_timeout; negative is for ever
	lasting []string      // where volumes that outlive the pods are mounted
	// belongings returns the Service and the claims beside the pods, if any. They are deleted with the head, if that has its UID.
	belongings func(head *corev1.Pod) []runtime.Object
}

// manifest makes an allocation's objects from its task, the settings, and what the context has.
func (p *Provider) manifest(ctx context.Context, k *access, a domain.Allocation, t *task.Task) (manifest, error) {
	all, err := p.settings()
	if err != nil {
		return manifest{}, err
	}
	settings := all.Context(k.name)
	f, err := p.inquire(k, settings.GPUResource, recently()).wait(ctx)
	if err != nil {
		return manifest{}, err
	}
	mounts, err := p.mounts(ctx, k, t)
	if err != nil {
		return manifest{}, err
	}
	shape, err := f.shape(settings, t, a.Placement, mounts...)
	if err != nil {
		return manifest{}, err
	}
	m := manifest{timeout: shape.Timeout, belongings: func(head *corev1.Pod) []runtime.Object {
		core := p.core(k, a, 0)
		core.UID = head.UID
		return shape.Belongings(core, baseName(a))
	}}
	for _, mount := range mounts {
		if mount.Claim != "" && !mount.ReadOnly {
			m.lasting = append(m.lasting, mount.Path)
		}
	}
	for rank := range a.Placement.Nodes {
		pod, err := shape.Pod(p.core(k, a, rank), baseName(a))
		if err != nil {
			return manifest{}, err
		}
		m.pods = append(m.pods, pod)
	}
	return m, nil
}

// shape returns the shape of a task's pods in a context with these facts.
func (f facts) shape(settings config.KubeContext, t *task.Task, place domain.Placement, mounts ...podspec.Mount) (*podspec.Shape, error) {
	if settings.Limits == nil && kubenode.NeedsLimits(f.quotas) {
		settings.Limits = new(config.LimitRatio(1))
	}
	shape, err := podspec.New(settings, t, place, mounts...)
	if err != nil {
		return nil, err
	}
	shape.Restricted = f.restricted
	if want := t.Candidates[place.Candidate].Accelerator; want != nil {
		shape.GPUs = kubenode.Select(f.nodes, *want, place.GPU, settings.GPUResource)
		if f.hasRuntime && shape.GPUs.Resource == kubenode.NVIDIA {
			shape.RuntimeClass = nvidiaRuntime
		}
	}
	return shape, nil
}

// sample stands for an allocation that is yet to be made.
func sample(cluster string, place domain.Placement) domain.Allocation {
	const id = "00000000-0000-0000-0000-000000000000"
	return domain.Allocation{ID: id, ClusterID: id, ClusterName: cluster, Placement: place}
}

var _ infra.Previewer = (*Provider)(nil)

// Preview implements [infra.Previewer]. The other pods differ from the head only in name and rank.
func (p *Provider) Preview(ctx context.Context, cluster string, t *task.Task, place domain.Placement) (string, error) {
	k, err := p.access(place.Site)
	if err != nil {
		return "", err
	}
	m, err := p.manifest(ctx, k, sample(cluster, place), t)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, object := range slices.Insert(m.belongings(m.pods[0]), 0, runtime.Object(m.pods[0])) {
		document, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		own, _, _ := strings.Cut(string(document), "\nstatus:")
		text.WriteString("---\n" + own + "\n")
	}
	return text.String(), nil
}
