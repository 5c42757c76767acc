package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/kube/kubenode"
	"github.com/aloft-run/aloft/internal/infra/kube/podspec"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

// maxPods keeps a slip of the hand from flooding a context whose nodes cannot be seen.
const maxPods = 5000

// misfitError says that a context works, but has no place for a task.
type misfitError struct{ error }

func (e misfitError) Unwrap() error { return e.error }

var _ infra.Warden = (*Provider)(nil)

// Permit implements [infra.Warden].
func (p *Provider) Permit(_ context.Context, _ domain.User, _ string, t *task.Task) error {
	return podspec.Permit(t.Config.Kubernetes, mainContainer)
}

// Offers implements [infra.Provider].
func (p *Provider) Offers(ctx context.Context, _ domain.User, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	named := want.Infra.Provider != ""
	names, settings, err := p.allowed(want.Infra.Region)
	if err == nil {
		_, err = findKubectl()
	}
	switch {
	case !named && isNoContexts(err):
		return nil, nil
	case err != nil:
		if want.Infra == (task.Infra{}) {
			progress.Warn(ctx, "Skipping kubernetes: %v", err)
		}
		return nil, err
	case want.Infra.Zone != "":
		return nil, domain.Errorf(domain.ErrUnavailable, "Kubernetes has no zones; choose nodes with a nodeSelector in pod_config")
	case t.NumNodes > maxPods:
		return nil, domain.Errorf(domain.ErrUnavailable, "a cluster on Kubernetes has at most %d nodes; ask for fewer", maxPods)
	}

	alone := *t
	alone.Candidates = []task.Resources{want}
	answers, errs := askAll(ctx, p, names, settings, func(ctx context.Context, k *access, settings config.KubeContext) ([]domain.Placement, error) {
		return p.offersIn(ctx, k, demand{settings: settings, task: &alone})
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	offers := slices.Concat(answers...)
	for i, err := range errs {
		if _, misfit := errors.AsType[misfitError](err); err != nil && !misfit && (len(offers) > 0 || !named) {
			progress.Warn(ctx, "Skipping kubernetes/%s: %v", names[i], err)
		}
	}
	if len(offers) > 0 {
		return offers, nil
	}
	if err = refusal(names, errs); !named { // many a kubeconfig names a cluster that is long gone
		err = domain.Errorf(domain.ErrUnavailable, "%v", err)
	}
	return nil, err
}

// refusal joins the errors of all contexts. It is a passing error if one of them is, since that context may yet have a place.
func refusal(names []string, errs []error) error {
	if _, misfit := errors.AsType[misfitError](errs[0]); len(errs) == 1 && !misfit {
		return errs[0]
	} else if len(errs) == 1 {
		return fmt.Errorf("context %s: %w", names[0], errs[0])
	}
	text := "no Kubernetes context will do:"
	for i, err := range errs {
		text += fmt.Sprintf("\n    %s: %v", names[i], err)
	}
	if slices.ContainsFunc(errs, func(err error) bool { return domain.KindOf(err) == "" }) {
		return errors.New(text)
	}
	return domain.Errorf(domain.ErrUnavailable, "%s", text)
}

// demand is a task with one candidate, as one context would run it.
type demand struct {
	settings config.KubeContext
	task     *task.Task
	mounts   []podspec.Mount
}

func (p *Provider) offersIn(ctx context.Context, k *access, d demand) (offers []domain.Placement, err error) {
	began := time.Now()
	if d.mounts, err = p.mounts(ctx, k, d.task); err != nil {
		return nil, err
	}
	for _, since := range []time.Time{recently(), began} { // a refusal must rest on facts that are new
		var f facts
		if f, err = p.inquire(k, d.settings.GPUResource, since).wait(ctx); err != nil {
			return nil, err
		}
		if offers, err = p.place(ctx, k, d, f); err == nil || !f.at.Before(began) {
			break
		}
	}
	return offers, err
}

// place returns the places that a context with the given facts has for a demand.
func (p *Provider) place(ctx context.Context, k *access, d demand, f facts) ([]domain.Placement, error) {
	want := d.task.Candidates[0]
	image := infra.ImageOn(k.name, want)
	if image == "" && len(want.ImageByRegion) > 0 {
		return nil, domain.Errorf(domain.ErrInvalid, "image_id has no entry for %s; add one, or give one image for all contexts", k.name)
	}
	offers, err := kubenode.Fit(f.nodes, d.task.NumNodes, want)
	if err != nil && (f.hidden || d.settings.Autoscaler != "") {
		offers = make([]domain.Placement, 1)
		offers[0], err = kubenode.Blind(d.task.NumNodes, want)
	}
	if err != nil {
		return nil, misfitError{err}
	}
	var admitted []domain.Placement
	for _, place := range offers {
		place.Kind, place.Site, place.Image = task.Kubernetes, k.name, image
		if err = p.rehearse(ctx, k, d, f, place); err == nil {
			admitted = append(admitted, place)
		}
	}
	if len(admitted) == 0 {
		return nil, err
	}
	return admitted, nil
}

// rehearse finds what would keep a place's pods from ever being made.
func (p *Provider) rehearse(ctx context.Context, k *access, d demand, f facts, place domain.Placement) error {
	shape, err := f.shape(d.settings, d.task, place, d.mounts...)
	if err != nil {
		return err
	}
	a := sample("aloft", place)
	pod, err := shape.Pod(p.core(k, a, 0), baseName(a))
	if err != nil {
		return err
	}
	if err := kubenode.OverQuota(f.quotas, pod, place.Nodes); err != nil {
		return misfitError{err}
	}
	if err := k.mayMake(ctx, shape.Belongings(pod, baseName(a))); err != nil {
		return err
	}
	if !shape.Customized() {
		return nil
	} else if err := k.findClaims(ctx, d.mounts); err != nil {
		return err
	}
	_, err = k.client.CoreV1().Pods(k.namespace).Create(ctx, pod, dryRun)
	if err = k.explain(err); domain.KindOf(err) == domain.ErrUnavailable { // the quota is used up for now
		return nil
	}
	return err
}

// mayMake refuses belongings that the role does not allow. They come after the pods, which would hold their nodes in vain.
func (k *access) mayMake(ctx context.Context, belongings []runtime.Object) error {
	var rights []string
	for _, object := range belongings {
		resource := strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind) + "s"
		rights = append(rights, "create "+resource, "get "+resource) // kubectl apply looks first
	}
	slices.Sort(rights)
	if lacking, _ := k.lacks(ctx, slices.Compact(rights)); lacking != "" { // with no answer, the launch finds out
		return domain.Errorf(domain.ErrInvalid, "in namespace %s the Kubernetes context %s may not %s, which the task's ports or volumes need; "+
			"ask the cluster's administrator for those rights", k.namespace, k.name, lacking)
	}
	return nil
}
