package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
)

// unfinished selects the pods that hold resources.
const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

var _ infra.Surveyor = (*Provider)(nil)

// Survey implements [infra.Surveyor].
func (p *Provider) Survey(ctx context.Context, _ domain.User, name string) ([]domain.Capacity, error) {
	names, settings, err := p.allowed(name)
	if name == "" && isNoContexts(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found, errs := askAll(ctx, p, names, settings, func(ctx context.Context, k *access, settings config.KubeContext) ([]domain.Capacity, error) {
		f, err := p.inquire(k, settings.GPUResource, time.Now()).wait(ctx)
		if err != nil {
			return nil, err
		}
		return k.capacities(ctx, f), nil
	})
	if !slices.Contains(errs, nil) {
		return nil, refusal(names, errs)
	}
	for i, err := range errs {
		if err != nil {
			progress.Warn(ctx, "Skipping kubernetes/%s: %v", names[i], err)
		}
	}
	return slices.Concat(found...), nil
}

func (k *access) capacities(ctx context.Context, f facts) []domain.Capacity {
	if f.hidden {
		return []domain.Capacity{{Site: k.name, Unknown: true}}
	}
	byNode := map[string][]*corev1.Pod{}
	pods, err := k.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: unfinished, ResourceVersion: fromCache.ResourceVersion})
	if err != nil {
		progress.Warn(ctx, "What is free on kubernetes/%s is unknown: %v", k.name, err)
	} else {
		for i := range pods.Items {
			pod := &pods.Items[i]
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	rows := make([]domain.Capacity, len(f.nodes))
	for i, n := range f.nodes {
		row := domain.Capacity{Site: k.name, Node: n.Name, State: n.State(), CPUs: n.CPUs, MemoryGB: n.MemoryGB, IP: n.IP, Down: !n.Ready}
		free := n.Free(byNode[n.Name])
		if err == nil {
			row.FreeCPUs, row.FreeMemoryGB = &free.CPUs, &free.MemoryGB
		} else {
			free.GPUs = domain.UnknownCount
		}
		if n.GPUs > 0 {
			row.GPUs = []domain.GPUStock{{Name: n.GPU.Model, Total: n.GPUs, Free: free.GPUs}}
		}
		rows[i] = row
	}
	return rows
}
