package store

import (
	"context"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// openOrders lists a cluster's unfinished orders, oldest first.
func openOrders(q querier, clusterID string) ([]domain.Request, error) {
	return requests(q, where("r.cluster_id = ?", clusterID).and(open), " ORDER BY r.created_at, r.id")
}

// OpenOrders lists a cluster's unfinished orders, oldest first.
func (s *Store) OpenOrders(ctx context.Context, clusterID string) ([]domain.Request, error) {
	return openOrders(s.read(ctx), clusterID)
}

// AdmitOrder is like [Store.Admit] for a request that changes the cluster which it names.
// allow may refuse it on seeing that cluster. A launch creates the cluster if need be,
// and a stop or a down interrupts the orders before it, which might never end.
func (s *Store) AdmitOrder(ctx context.Context, a Admission, allow func(domain.Cluster) error) (domain.Request, error) {
	return s.admit(ctx, a, func(t *tx, r *domain.Request) error {
		c, err := liveCluster(t, r.ClusterName)
		switch {
		case r.Name == domain.RequestLaunch && domain.KindOf(err) == domain.ErrNoCluster:
			c.ID = s.addCluster(t, *r)
		case err != nil:
			return err
		default:
			if err := allow(c); err != nil {
				return err
			}
			r.Workspace = c.Workspace
		}
		r.ClusterID = c.ID
		return t.queueOrder(r)
	})
}

// queueOrder puts a request, which is about to be recorded, behind its cluster's other orders.
func (t *tx) queueOrder(r *domain.Request) error {
	t.stir(r.ClusterID)
	if r.Params.Command != "" {
		t.exec(`UPDATE clusters SET last_use = $1 WHERE id = $2`, r.Params.Command, r.ClusterID)
	}
	earlier, err := openOrders(t, r.ClusterID)
	if n := len(earlier); n > 0 && !r.CreatedAt.After(earlier[n-1].CreatedAt) { // the clock stood still or stepped back
		r.CreatedAt = earlier[n-1].CreatedAt.Add(time.Microsecond)
	}
	if r.Name.Releases() {
		for _, order := range earlier {
			if !order.Name.Releases() || r.Params.Purge {
				t.interrupt(order)
			}
		}
	}
	return err
}

// TakeOrder returns a cluster's oldest unfinished order, marked as running, or nil.
func (s *Store) TakeOrder(ctx context.Context, clusterID string) (order *domain.Request, err error) {
	err = s.write(ctx, func(t *tx) error {
		orders, err := openOrders(t, clusterID)
		if len(orders) == 0 {
			return err
		}
		order = &orders[0]
		if t.exec(`UPDATE requests SET status = $1 WHERE id = $2 AND status <> $1`, domain.RequestRunning, order.ID) &&
			(order.Name == domain.RequestLaunch || order.Name == domain.RequestStart) {
			t.exec(`UPDATE clusters SET launch_request = $1 WHERE id = $2`, order.ID, clusterID)
		}
		return nil
	})
	return order, err
}

// afterOrder keeps a cluster that a launch has brought up, and removes one that
// never came up once nobody is left who might bring it up.
func (t *tx) afterOrder(r domain.Request, failure *domain.Error) {
	t.nudgePool(r.ClusterID)
	t.exec(`UPDATE clusters SET job_count = job_count + job_gap, job_gap = 0 WHERE id = $1 AND job_gap > 0 AND launch_request = $2`, r.ClusterID, r.ID)
	if failure == nil {
		if r.Name == domain.RequestLaunch || r.Name == domain.RequestStart {
			t.exec(`UPDATE clusters SET ever_up = TRUE WHERE id = $1`, r.ClusterID)
		}
		return
	}
	if t.exec(`UPDATE clusters SET placement = 'null' WHERE id = $1 AND NOT ever_up
		AND NOT EXISTS (SELECT 1 FROM allocations WHERE cluster_id = $1 AND held)
		AND NOT EXISTS (SELECT 1 FROM requests WHERE cluster_id = $1 AND finished_at = 0)`, r.ClusterID) {
		t.setStatus(r.ClusterID, domain.ClusterTerminated, "Never came up: "+failure.Message)
	}
}

// rehome gives a launch that waited on a cluster which has just ended, and the
// orders after it, a new cluster of the same name.
func (s *Store) rehome(t *tx, clusterID string) error {
	orders, err := openOrders(t, clusterID)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(orders, func(r domain.Request) bool { return r.Name == domain.RequestLaunch && !r.Interrupted })
	if i < 0 {
		return nil
	}
	if job, err := jobOfRequest(t, orders[i].ID); job != nil || err != nil {
		return err // it has had its turn
	}
	id := s.addCluster(t, orders[i])
	for _, order := range orders[i:] {
		t.exec(`UPDATE requests SET cluster_id = $1, status = $2 WHERE id = $3`, id, domain.RequestPending, order.ID)
	}
	t.stir(id)
	return nil
}
