package activities

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/rest"
)

// Order is the next thing for a cluster's workflow to do.
type Order struct {
	// Request and Name are empty if no request waits.
	Request string             `json:"request,omitempty"`
	Name    domain.RequestName `json:"name,omitempty"`
	// Settle says that the cluster's allocation has ended and must be cleared away.
	Settle bool `json:"settle,omitempty"`
	// Over says that the cluster is gone and has nothing left to do.
	Over  bool   `json:"over,omitempty"`
	Infra string `json:"infra,omitempty"`
}

// NextOrder says what a cluster's workflow should do now.
func (a *Activities) NextOrder(ctx context.Context, clusterID string) (Order, error) {
	c, err := a.Store.Cluster(ctx, clusterID)
	if domain.KindOf(err) == domain.ErrNoCluster { // it has ended, and expired since
		return Order{Over: true}, nil
	} else if err != nil {
		return Order{}, err
	}
	var next Order
	if c.Placement != nil {
		next.Infra = c.Placement.Infra()
	}
	if c.Allocation != nil && !c.Allocation.State.Live() {
		// A stop or a down clears the allocation away itself, and may be what ended it.
		if leaving, err := a.leaving(ctx, clusterID); err != nil || !leaving {
			next.Settle = true
			return next, err
		}
	}
	r, err := a.Store.TakeOrder(ctx, clusterID)
	if r != nil {
		next.Request, next.Name = r.ID, r.Name
		if launches(*r) && r.Status == domain.RequestPending { // as it was before it was taken
			metrics.PhasePickup.Ended("", r.CreatedAt, nil)
		}
	} else {
		next.Over = c.Status == domain.ClusterTerminated
	}
	return next, err
}

// leaving reports whether a stop or a down waits on the cluster.
func (a *Activities) leaving(ctx context.Context, clusterID string) (bool, error) {
	orders, err := a.Store.OpenOrders(ctx, clusterID)
	return slices.ContainsFunc(orders, func(r domain.Request) bool { return r.Name.Releases() && !r.Interrupted }), err
}

// Interrupted reports whether the order under way on a cluster should be cut short.
func (a *Activities) Interrupted(ctx context.Context, clusterID string, o Order) (bool, error) {
	if o.Settle {
		return a.leaving(ctx, clusterID)
	}
	r, err := a.Store.Request(ctx, o.Request)
	return r.Interrupted, unlessExpired(err)
}

// unlessExpired is for a step that is repeated after a long stop: a request that has expired since had ended.
func unlessExpired(err error) error {
	if domain.KindOf(err) == domain.ErrNotFound {
		return nil
	}
	return err
}

// Finish ends an order with a failure or, given none, with its result.
func (a *Activities) Finish(ctx context.Context, requestID string, failure *domain.Error) error {
	r, err := a.Store.Request(ctx, requestID)
	if err != nil {
		return unlessExpired(err)
	}
	var result json.RawMessage
	if failure == nil && (r.TaskID != "" || r.Name == domain.RequestStart) {
		launched := rest.Launched{ClusterName: r.ClusterName, ClusterHash: r.ClusterID}
		if job, err := a.Store.JobOfRequest(ctx, r.ID); err != nil {
			return err
		} else if job != nil {
			launched.JobID = &job.ID
		}
		if result, err = json.Marshal(launched); err != nil {
			return err
		}
	}
	if !launches(r) || r.Status.Finished() {
		return a.Store.Finish(ctx, requestID, result, failure)
	}
	c, _ := a.Store.Cluster(ctx, r.ClusterID) // only for its kind, which a failure is about to clear
	if err := a.Store.Finish(ctx, requestID, result, failure); err != nil {
		return err
	}
	if failure != nil {
		err = failure
	}
	metrics.PhaseTotal.Ended(kindOf(c), r.CreatedAt, err)
	return nil
}

// launches reports whether a request brings a cluster up.
func launches(r domain.Request) bool {
	return r.ClusterID != "" && (r.Name == domain.RequestLaunch || r.Name == domain.RequestStart)
}

// kindOf is that of the infrastructure on which a cluster is placed, or empty.
func kindOf(c domain.Cluster) string {
	if c.Placement == nil {
		return ""
	}
	return c.Placement.Kind
}
