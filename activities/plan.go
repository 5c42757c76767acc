package activities

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// Plan is how a launch or a start should get nodes.
type Plan struct {
	HasNodes bool `json:"has_nodes,omitempty"`
	// Offers are the places to try, in order. With none, it is to ask again later.
	Offers       []domain.Placement `json:"offers,omitempty"`
	RetryUntilUp bool               `json:"retry_until_up,omitempty"`
}

// Plan finds the places for a launch or a start.
func (a *Activities) Plan(ctx context.Context, requestID string) (plan Plan, err error) {
	err = a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		start := time.Now()
		plan, err = a.plan(ctx, w)
		metrics.PhasePlan.Ended("", start, err)
		return err
	})
	return plan, err
}

func (a *Activities) plan(ctx context.Context, w *work) (Plan, error) {
	held := w.cluster.Allocation
	running := held != nil && held.State == domain.AllocationRunning
	job, err := a.Store.JobOfRequest(ctx, w.ID)
	if err != nil || job != nil && job.Status != domain.JobInit || running && held.RequestID == w.ID {
		return Plan{HasNodes: true}, err // an earlier run of the workflow got that far
	}
	if err := exists(w.cluster); err != nil {
		return Plan{}, err
	}
	offers, err := a.offers(ctx, w, w.cluster)
	if err == nil && (held == nil || held.RequestID != w.ID) {
		if err := a.planBuckets(ctx, w); err != nil {
			return Plan{}, err
		}
	}
	// A managed job that has passed its checks has a place, even if a site denies that for now.
	checked := w.managed != nil && w.managed.job.Site != ""
	switch kind := domain.KindOf(err); {
	case err == nil:
	case ctx.Err() != nil || store.IsUnreachable(err) || kind == domain.ErrNeedsLogin && held == nil:
		return Plan{}, err
	case held != nil && held.RequestID == w.ID: // it keeps its place in that queue
	case checked || w.Params.RetryUntilUp && kind == "" || w.managed != nil && kind == domain.ErrForbidden:
		progress.Warn(ctx, "%v", err)
		if checked && kind == domain.ErrUnavailable {
			if err := a.Store.HoldBack(ctx, w.ClusterID, redact.New(w.spec.Secrets()).String(err.Error())); err != nil {
				return Plan{}, err
			}
		}
	default:
		return Plan{}, domain.Errorf(cmp.Or(kind, domain.ErrUnavailable), "%v", err)
	}
	if w.managed != nil {
		offers = w.managed.arrange(offers, w.Params)
	}
	if held != nil { // go on where an earlier run left off
		offers = append([]domain.Placement{held.Placement}, offers[slices.Index(offers, held.Placement)+1:]...)
	}
	return Plan{HasNodes: running, Offers: offers, RetryUntilUp: w.Params.RetryUntilUp}, nil
}

// arrange puts a managed task's places in the order of its strategy. Another partition
// counts as another place only if the task names it in another candidate.
func (s standing) arrange(offers []domain.Placement, params domain.Params) []domain.Placement {
	if s.job.Parallel && s.job.Site != "" {
		offers = slices.DeleteFunc(offers, func(p domain.Placement) bool { return p.SiteInfra() != s.job.Site })
	}
	last := params.Previous
	distance := func(p domain.Placement) int {
		switch {
		case last == nil && p.SiteInfra() == s.job.Site && s.task.Index == 0: // where admission found room
			return -1
		case last == nil:
			return 0
		case p.SiteInfra() != last.SiteInfra():
			return 2
		case p.Candidate != last.Candidate:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(offers, func(p, q domain.Placement) int {
		if last == nil || params.StayPut {
			return distance(p) - distance(q)
		}
		return distance(q) - distance(p)
	})
	return offers
}

// BackOff tells a launch's user that it will try again after about the given pause, and returns the pause to take.
func (a *Activities) BackOff(ctx context.Context, requestID string, pause time.Duration) (time.Duration, error) {
	r, err := a.Store.Request(ctx, requestID)
	if err == nil && r.JobID != 0 {
		pause = jitter(pause)
		err = a.Store.NoteWait(ctx, r.ClusterID, "No place has nodes for it yet.", true)
	}
	if err != nil {
		return 0, err
	}
	return pause, a.Store.AppendRequestLog(ctx, requestID, "  Trying again in "+pause.String()+".\n")
}

// TakeTurn reports whether nodes have come free that a managed job's launch should try for now.
func (a *Activities) TakeTurn(ctx context.Context, requestID string) (bool, error) {
	r, err := a.Store.Request(ctx, requestID)
	if err != nil {
		return false, err
	}
	return a.Store.TakeTurn(ctx, r.JobID)
}

func exists(c domain.Cluster) error {
	if c.Status == domain.ClusterTerminated {
		return domain.Errorf(domain.ErrNoCluster, "cluster %q was taken down; `aloft events %s` says why", c.Name, c.Name)
	}
	return nil
}

func (w *work) task() *task.Task {
	if w.spec == nil {
		return nil
	}
	return &w.spec.Task
}
