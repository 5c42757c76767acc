package kube

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/domain"
)

// site is one user's view of a context.
type site struct {
	*Provider
	name string
	// unseen is closed by the first change that the latest Observe may have missed.
	unseen atomic.Pointer[<-chan struct{}]
}

// placeOf returns where the pods of an allocation with a handle are.
func (s *site) placeOf(a domain.Allocation) place { return place{s.name, namespaceOf(a)} }

func podNames(a domain.Allocation) []string {
	names := make([]string, a.Placement.Nodes)
	for rank := range names {
		names[rank] = podName(a, rank)
	}
	return names
}

// Observe implements [infra.Site]. It asks the watches, and so costs the API server nothing.
// A namespace that is out of reach does not hide the others.
func (s *site) Observe(ctx context.Context, allocations []domain.Allocation) ([]domain.Observation, error) {
	s.unseen.Store(new(s.news.listen()))
	seen := make([]domain.Observation, len(allocations))
	var failure error
	answered := false
	for i, a := range allocations {
		if seen[i] = a.Observation; a.Handle == "" {
			continue // it is being created
		}
		if now, err := s.watchOf(s.placeOf(a)).observe(ctx, a); err != nil {
			failure = cmp.Or(failure, err)
		} else {
			seen[i], answered = now, true
		}
	}
	if answered {
		failure = nil
	}
	return seen, failure
}

// Await implements [infra.Site].
func (s *site) Await(ctx context.Context, _ []domain.Allocation) {
	if unseen := s.unseen.Load(); unseen != nil {
		await(ctx, *unseen)
	}
}

// observe says how an allocation stands, and does what its pods wait for.
func (w *watch) observe(ctx context.Context, a domain.Allocation) (domain.Observation, error) {
	if err := w.current(ctx); err != nil {
		return domain.Observation{}, err
	}
	pods, all := w.look(podNames(a)...)
	if !all {
		if err := w.noteMissing(ctx, a); err != nil {
			return domain.Observation{}, err
		}
		if pods, all = w.look(podNames(a)...); !all {
			return a.Observation, nil
		}
	}
	seen := judge(a, pods, time.Now())
	if seen.State == domain.AllocationQueued {
		w.tend(a)
	}
	return seen, nil
}

// noteMissing tells the pods that went before the watch began from those that it has yet to hear of.
func (w *watch) noteMissing(ctx context.Context, a domain.Allocation) error {
	k, err := w.reach(w.place)
	if err != nil {
		return err
	}
	present, err := k.pods(ctx, labelAllocation, a.ID)
	if err != nil {
		return err
	}
	w.state.Lock()
	defer w.state.Unlock()
	for _, name := range podNames(a) {
		if w.pods[name] == nil && !slices.Contains(namesOf(present), name) {
			w.note(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}, true)
		}
	}
	return nil
}

// pods asks the API server for those that have a label.
func (k *access) pods(ctx context.Context, label, value string) ([]corev1.Pod, error) {
	list, err := k.client.CoreV1().Pods(k.namespace).List(ctx, metav1.ListOptions{LabelSelector: label + "=" + value})
	if err != nil {
		return nil, k.explain(err)
	}
	return list.Items, nil
}

func namesOf(pods []corev1.Pod) []string {
	names := make([]string, len(pods))
	for i := range pods {
		names[i] = pods[i].Name
	}
	return names
}
