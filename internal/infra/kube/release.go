package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// exitPatience is how long pods whose agents have been shut down get to be seen to end.
	exitPatience = 3 * time.Second
	haltPatience = 10 * time.Second
	// deletePatience is how long a kubelet gets to confirm a deletion, before the pod is struck off without it.
	deletePatience = 20 * time.Second
)

// Release implements [infra.Site]. Pods that have finished hold nothing, and stay for Remains until Clear.
func (s *site) Release(ctx context.Context, a domain.Allocation) error {
	w, k, pods, err := s.find(ctx, a)
	if err != nil || len(pods) == 0 {
		return err
	}
	if len(a.Nodes) == 0 { // no job has been near it
		return w.remove(ctx, k, pods)
	}
	over := map[string]bool{} // by the listing, since the watch may be out of touch
	for i := range pods {
		over[pods[i].Name] = (&sighting{pod: &pods[i]}).reached() == stageOver
	}
	unfinished := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool {
			seen, known := w.look(name)
			return over[name] || known && (seen[0].gone || seen[0].stage == stageOver)
		})
	}
	if a.State == domain.AllocationRunning {
		w.until(ctx, exitPatience, func() bool { return len(unfinished(namesOf(pods)...)) == 0 })
	}
	// The head goes first, and not by deletion: its output must stay, and it must not take its peers' end for a preemption.
	head := podName(a, 0)
	if seen, known := w.look(head); known && seen[0].running() && !seen[0].nodeLost() {
		halting, cancel := context.WithTimeout(ctx, haltPatience)
		go func() { _, _ = s.call(halting, k, head, poddir.Call{Halt: true}) }() // its end cuts the answer off
		w.until(halting, haltPatience, func() bool { return len(unfinished(head)) == 0 })
		cancel()
	}
	return w.delete(ctx, k, unfinished(namesOf(pods)...))
}

// find asks the API server for an allocation's pods, unless it cannot have any.
func (s *site) find(ctx context.Context, a domain.Allocation) (*watch, *access, []corev1.Pod, error) {
	at, found, err := s.traced(ctx, a)
	if !found {
		return nil, nil, nil, err
	}
	k, err := s.reach(at)
	if err != nil {
		return nil, nil, nil, err
	}
	pods, err := k.pods(ctx, labelAllocation, a.ID)
	if len(pods) == 0 {
		return nil, k, nil, err
	}
	w := s.watchOf(at)
	_ = w.current(ctx) // one that is out of touch only makes the waits longer
	return w, k, pods, ctx.Err()
}

// Clear implements [infra.Site]. A cluster's files are in its pods, so none outlast them.
func (s *site) Clear(ctx context.Context, c domain.Cluster, _ domain.Release) error {
	if c.Allocation == nil {
		return nil
	}
	return s.clear(ctx, *c.Allocation)
}

func (s *site) clear(ctx context.Context, a domain.Allocation) error {
	w, k, pods, err := s.find(ctx, a)
	if err == nil && len(pods) > 0 {
		err = w.remove(ctx, k, pods)
	}
	if err != nil {
		return err
	}
	return s.untrace(ctx, a)
}

// remove deletes pods of one allocation, and its other objects. The head pod owns those, so if it has gone, they follow by themselves.
func (w *watch) remove(ctx context.Context, k *access, pods []corev1.Pod) error {
	noted := strings.Split(pods[0].Annotations[annotationBelongings], ",") // whoever may patch the pod can write there
	for _, kind := range []string{"persistentvolumeclaim", "service"} {
		if slices.Contains(noted, kind) {
			err := k.kubectl(ctx, nil, "delete", kind, "--wait=false", "--selector", labelAllocation+"="+pods[0].Labels[labelAllocation])
			// Who may not delete a kind could not create it, and that may be why the launch is undone.
			if err != nil && domain.KindOf(err) != domain.ErrForbidden {
				return err
			}
		}
	}
	return w.delete(ctx, k, namesOf(pods))
}

// delete returns once the pods are gone, or only a finalizer keeps them.
func (w *watch) delete(ctx context.Context, k *access, names []string) error {
	if len(names) == 0 {
		return ctx.Err()
	}
	del := func(how ...string) error {
		return k.kubectl(ctx, nil, slices.Concat([]string{"delete", "pod", "--ignore-not-found", "--wait=false"}, how, names)...)
	}
	if err := del("--grace-period=1"); err != nil {
		return err
	}
	w.until(ctx, deletePatience, func() bool {
		names = slices.DeleteFunc(names, func(name string) bool {
			seen, known := w.look(name)
			return known && seen[0].struckOff()
		})
		seen, all := w.look(names...)
		return all && !slices.ContainsFunc(seen, func(s sighting) bool { return !s.nodeLost() })
	})
	if len(names) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	return cmp.Or(del("--grace-period=0", "--force"), ctx.Err())
}

// struckOff reports whether the pod is gone, or would be but for a finalizer.
func (s *sighting) struckOff() bool {
	grace := s.pod.DeletionGracePeriodSeconds
	return s.gone || grace != nil && *grace == 0
}
