package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/progress"
)

// Provision asks a site for nodes, and reports whether they are there or must be waited for.
func (a *Activities) Provision(ctx context.Context, requestID string, offer domain.Placement) (ready bool, err error) {
	err = a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		if t := w.task(); t != nil && !w.cluster.EverUp && cmp.Or(w.Params.Autostop, t.Candidates[offer.Candidate].Autostop).Stops() {
			if err := a.Fleet.CanStop(offer); err != nil {
				return err
			}
		}
		if err := w.space.CheckPlace(offer.Kind, offer.Site); err != nil && w.cluster.Allocation == nil {
			return err // the workspace has changed since the plan
		}
		if w.managed != nil && w.cluster.Allocation == nil {
			if err := a.Store.TakeSlot(ctx, w.JobID, offer.SiteInfra(), a.Limits); err != nil {
				return err
			}
		}
		held, err := a.Store.Allocate(ctx, w.Request, offer)
		if err != nil {
			return err
		}
		if held.State == domain.AllocationCreating {
			if err := a.create(ctx, w, held); err != nil {
				return err
			}
		}
		ready, err = a.arrived(ctx, w.Request)
		return err
	})
	return ready, err
}

func (a *Activities) create(ctx context.Context, w *work, held domain.Allocation) error {
	site, err := a.Fleet.Site(held.Owner, held.Placement)
	if err != nil {
		return err
	}
	if w.cluster, err = a.Store.Cluster(ctx, held.ClusterID); err != nil {
		return err
	}
	spec, err := a.Store.Task(ctx, w.cluster.TaskID)
	if err != nil {
		return err
	}
	// The role may have changed since the plan, and a start has had none.
	if err := a.Fleet.Permit(ctx, w.cluster.Owner, held.Placement, &spec.Task); err != nil {
		return err
	}
	order := infra.Order{Allocation: held, Task: &spec.Task}
	if order.Seed, err = a.Store.ClusterSeed(ctx, held.ClusterID); err != nil {
		return err
	}
	if stager, ok := site.(infra.Stager); ok {
		if order.Submission, err = a.stage(ctx, w, held, stager); err != nil {
			return err
		}
	}
	if activity.GetInfo(ctx).Attempt == 1 {
		progress.Phase(ctx, "Provisioning %s on %s", held.Placement.Size(), held.Placement.Infra())
	}
	start := time.Now()
	seen, err := site.Create(ctx, order)
	metrics.PhaseProvision.Ended(held.Placement.Kind, start, err)
	// Temporal may have given up on this attempt and gone on, even to the release.
	ctx = context.WithoutCancel(ctx)
	if now, err := a.Store.Allocation(ctx, held.ID); err == nil && now.State == domain.AllocationReleased {
		held.Handle = seen.Handle
		return errors.Join(fmt.Errorf("allocation %s was released meanwhile", held.ID), passing(site.Release(ctx, held)))
	}
	if err != nil {
		return err
	}
	return a.Store.Observe(ctx, held.ID, seen)
}

// Arrived reports whether the nodes that a launch waits for are there. It fails if the site has ended the wait.
func (a *Activities) Arrived(ctx context.Context, requestID string) (ready bool, err error) {
	err = a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		ready, err = a.arrived(ctx, w.Request)
		return err
	})
	return ready, err
}

func (a *Activities) arrived(ctx context.Context, r domain.Request) (bool, error) {
	c, err := a.Store.Cluster(ctx, r.ClusterID)
	if err != nil {
		return false, err
	}
	switch held := c.Allocation; {
	case held == nil:
		return false, domain.Errorf(domain.ErrUnavailable, "the nodes were given back")
	case held.State == domain.AllocationRunning:
		metrics.PhaseNodes.Ended(held.Placement.Kind, held.CreatedAt, nil)
		progress.Done(ctx, held.CreatedAt, "Cluster %s is up on %s", c.Name, held.Placement.Infra())
		return true, nil
	case held.State.Live():
		return false, nil
	case held.Refused:
		return false, domain.Errorf(domain.ErrInvalid, "%s", held.Reason)
	}
	// A staged job may have run, and given its nodes back, with nobody looking.
	var gone error = domain.Errorf(domain.ErrUnavailable, "%s", c.Allocation.Reason)
	job, err := a.Store.JobOfRequest(ctx, r.ID)
	if job == nil {
		return false, cmp.Or(err, gone)
	}
	if _, err := a.fate(ctx, *job, gone); err != nil {
		return false, err
	}
	progress.Done(ctx, c.Allocation.CreatedAt, "Cluster %s came up on %s, and has ended since", c.Name, c.Placement.Infra())
	return true, nil
}

// Retreat gives back whatever a failed try for nodes has left, and says why it failed.
func (a *Activities) Retreat(ctx context.Context, requestID, why string) error {
	return a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		if w.cluster.Allocation == nil {
			return nil
		}
		why = fmt.Sprintf("No nodes on %s: %s", w.cluster.Placement.Infra(), why)
		progress.Fail(ctx, "%s", why)
		metrics.PhaseNodes.Ended(kindOf(w.cluster), w.cluster.Allocation.CreatedAt, domain.Errorf(domain.ErrUnavailable, "%s", why))
		return a.abandon(ctx, w.cluster, why)
	})
}
