package kube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
)

// A pod carries what a server that has lost its task from memory must know of it.
const (
	annotationTimeout    = "aloft.run/provision-timeout" // a duration
	annotationLasting    = "aloft.run/lasting"           // paths, one to a line
	annotationBelongings = "aloft.run/belongings"        // the kinds of the allocation's other objects, as kubectl takes them
)

// createPatience is how long Create stays with pods that start without a hitch.
const createPatience = 30 * time.Second

// Create implements [infra.Site]. If it fails with some pods made, Release removes them.
func (s *site) Create(ctx context.Context, order infra.Order) (domain.Observation, error) {
	a := order.Allocation
	if _, err := findKubectl(); err != nil {
		return domain.Observation{}, err
	}
	at, tried, err := s.traced(ctx, a)
	if err != nil {
		return domain.Observation{}, err
	}
	k, err := s.reach(at)
	if err != nil {
		return domain.Observation{}, err
	}
	at.Namespace, a.Handle = k.namespace, handle(k, a)
	present, err := k.pods(ctx, labelAllocation, a.ID)
	var m manifest
	if err == nil {
		m, err = s.manifest(ctx, k, a, order.Task)
	}
	if err != nil && !tried && domain.KindOf(err) == "" && ctx.Err() == nil {
		// Nothing of ours is there, so another place may be tried.
		return domain.Observation{}, domain.Errorf(domain.ErrUnavailable, "%v", err)
	} else if err != nil {
		return domain.Observation{}, err
	}

	w := s.watchOf(at)
	if err := s.trace(ctx, a, at); err != nil {
		return domain.Observation{}, err
	}
	start := time.Now()
	if err := k.create(ctx, m, namesOf(present)); err != nil {
		return domain.Observation{Handle: a.Handle}, err
	}
	a.State = domain.AllocationQueued
	return w.accompany(ctx, a, start), nil
}

// create makes what is not present of a manifest.
func (k *access) create(ctx context.Context, m manifest, present []string) error {
	var kinds []string
	for _, object := range m.belongings(m.pods[0]) {
		kinds = append(kinds, strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind))
	}
	slices.Sort(kinds)
	notes := map[string]string{
		annotationTimeout: m.timeout.String(), annotationLasting: strings.Join(m.lasting, "\n"), annotationBelongings: strings.Join(slices.Compact(kinds), ","),
	}
	var missing []runtime.Object
	for _, pod := range m.pods {
		for key, value := range notes {
			if value != "" {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
			}
		}
		if !slices.Contains(present, pod.Name) {
			missing = append(missing, pod)
		}
	}
	if err := k.send(ctx, "create", missing); err != nil || len(kinds) == 0 {
		return err
	}
	head, err := k.client.CoreV1().Pods(k.namespace).Get(ctx, m.pods[0].Name, metav1.GetOptions{})
	if err != nil {
		return k.explain(err)
	}
	return k.send(ctx, "apply", m.belongings(head))
}

// send gives objects to `kubectl create` or `kubectl apply`.
func (k *access) send(ctx context.Context, verb string, objects []runtime.Object) error {
	if len(objects) == 0 {
		return nil
	}
	list := corev1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, object := range objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	text, err := json.Marshal(list)
	if err == nil {
		// They have been through typed structs, so kubectl need not fetch the schema.
		err = k.kubectl(ctx, text, verb, "--validate=false", "--filename", "-")
	}
	return err
}

// accompany follows new pods until they run or have something to wait for, and tells the user how long each phase took.
func (w *watch) accompany(ctx context.Context, a domain.Allocation, start time.Time) domain.Observation {
	seen, running := a.Observation, false
	w.until(ctx, createPatience, func() bool {
		pods, all := w.look(podNames(a)...)
		if !all {
			return time.Since(start) > callTimeout
		}
		if !running && !slices.ContainsFunc(pods, func(s sighting) bool { return !s.running() }) {
			progress.Done(ctx, start, "Pods are running in namespace %s", w.Namespace)
			start, running = time.Now(), true
		}
		now, err := w.observe(ctx, a)
		if err == nil {
			seen = now
		}
		return err != nil || seen.State != domain.AllocationQueued || seen.Reason != ""
	})
	if seen.State == domain.AllocationRunning {
		progress.Done(ctx, start, "Agents are delivered")
	}
	return seen
}
