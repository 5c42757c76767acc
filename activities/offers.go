package activities

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

// offers lists the places for a task on a cluster. One that has been up stays where its files are.
func (a *Activities) offers(ctx context.Context, w *work, c domain.Cluster) ([]domain.Placement, error) {
	switch t := w.task(); {
	case t == nil && c.Placement == nil:
		return nil, domain.Errorf(domain.ErrNotUp, "cluster %q has never been up; use `aloft launch -c %s`", c.Name, c.Name)
	case t == nil:
		return a.samePlace(ctx, w, c)
	case c.EverUp:
		want, err := fit(c, t, false)
		if err == nil {
			err = a.checkReuse(ctx, c, t, want)
		}
		if err != nil {
			return []domain.Placement{*c.Placement}, err
		}
		return a.samePlace(ctx, w, c)
	default:
		return a.newPlaces(ctx, w, t)
	}
}

// samePlace offers a cluster its own place. To get nodes there anew, it must still be within the limits.
func (a *Activities) samePlace(ctx context.Context, w *work, c domain.Cluster) ([]domain.Placement, error) {
	offers := []domain.Placement{*c.Placement}
	if c.Allocation != nil && c.Allocation.State.Live() {
		return offers, nil
	} else if err := w.space.CheckPlace(c.Placement.Kind, c.Placement.Site); err != nil {
		return nil, err
	}
	return a.affordable(ctx, w.Owner, offers)
}

// newPlaces lists the places for a task that its workspace and its owner's limits allow.
func (a *Activities) newPlaces(ctx context.Context, w *work, t *task.Task) ([]domain.Placement, error) {
	offers, err := a.Fleet.Offers(ctx, w.Owner, w.space, t)
	if err != nil {
		return nil, err
	}
	return a.affordable(ctx, w.Owner, offers)
}

// affordable drops the offers that could never fit under a user's limits, and fails if that is all of them.
func (a *Activities) affordable(ctx context.Context, user domain.User, offers []domain.Placement) ([]domain.Placement, error) {
	allowance, err := a.Store.Allowance(ctx, user.ID)
	if err != nil {
		return nil, err
	}
	least := leastGPUs(offers)
	return slices.DeleteFunc(offers, func(p domain.Placement) bool { return allowance.CheckEver(p.TotalGPUs()) != nil }), allowance.CheckEver(least)
}

func leastGPUs(offers []domain.Placement) float64 {
	return slices.MinFunc(offers, func(p, q domain.Placement) int { return cmp.Compare(p.TotalGPUs(), q.TotalGPUs()) }).TotalGPUs()
}

// fit returns the first of a task's candidates that a cluster satisfies.
func fit(c domain.Cluster, t *task.Task, exec bool) (task.Resources, error) {
	var reasons []string
	for _, want := range t.Candidates {
		if infra.Refusal(want) != nil {
			continue
		}
		reason := infra.Misfit(*c.Placement, t.NumNodes, want, exec)
		if reason == "" {
			return want, nil
		}
		reasons = append(reasons, reason)
	}
	return task.Resources{}, domain.Errorf(domain.ErrMismatch, "the task does not fit cluster %q, which is %s on %s: %s; "+
		"ask for less, use another cluster, or run `aloft down %s` first",
		c.Name, c.Placement.Size(), c.Placement.Infra(), strings.Join(slices.Compact(reasons), ", or "), c.Name)
}

// checkReuse refuses, or warns of, what a launch asks of an existing cluster that only new nodes could give.
func (a *Activities) checkReuse(ctx context.Context, c domain.Cluster, t *task.Task, want task.Resources) error {
	spec, err := a.Store.Task(ctx, c.TaskID)
	if err != nil {
		return err
	}
	placed := &spec.Task
	if site, _ := a.Fleet.Site(c.Owner.ID, *c.Placement); is[infra.Exposer](site) {
		opened := placed.Candidates[c.Placement.Candidate].Ports
		if i := slices.IndexFunc(want.Ports, func(r task.PortRange) bool { return !covers(opened, r) }); i >= 0 {
			progress.Warn(ctx, "resources.ports: cluster %s was made without port %s; reach it with `aloft port-forward %[1]s %[2]s`", c.Name, want.Ports[i])
		}
		if own := t.Config.Kubernetes; !reflect.ValueOf(own).IsZero() && !reflect.DeepEqual(own, placed.Config.Kubernetes) {
			progress.Warn(ctx, "config.kubernetes: has no effect: cluster %s keeps the pods that it was made with; run `aloft down %[1]s` first", c.Name)
		}
	}
	return checkVolumes(c, placed, t)
}

func is[T any](site infra.Site) bool {
	_, ok := site.(T)
	return ok
}

// checkVolumes refuses a launch on a cluster that lacks one of its volumes: nodes get theirs when they are made.
func checkVolumes(c domain.Cluster, placed, t *task.Task) error {
	for _, want := range t.Volumes {
		if !slices.ContainsFunc(placed.Volumes, func(v task.Volume) bool {
			return v.Path == want.Path && v.Name == want.Name && v.SubPath == want.SubPath
		}) {
			return domain.Errorf(domain.ErrMismatch, "cluster %q was made without that volume at %s; use another cluster, or run `aloft down %[1]s` first", c.Name, want.Path)
		}
	}
	return nil
}
