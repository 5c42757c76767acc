package store

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

// Whatever order users, workflows and watchers act in, an allocation only moves
// forward, a finished request stays as it is, and no cluster is left that nobody will see to.
func TestLifecycleInvariants(t *testing.T) {
	f, ctx, round := newFixture(t), t.Context(), 0
	hurry(f.Store)
	rapid.Check(t, func(t *rapid.T) {
		round++
		name := fmt.Sprint("c", round)
		requests, states := map[string]domain.RequestStatus{}, map[string]domain.AllocationState{}
		var ids []string
		current := func(t *rapid.T) (domain.Cluster, *domain.Request) {
			c, err := f.LiveCluster(ctx, name)
			if err != nil {
				t.Skip("no cluster")
			}
			order, err := f.TakeOrder(ctx, c.ID)
			require.NoError(t, err)
			return c, order
		}
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				kind := rapid.SampledFrom([]domain.RequestName{domain.RequestLaunch, domain.RequestExec, domain.RequestStop, domain.RequestDown}).Draw(t, "order")
				r, err := f.AdmitOrder(ctx, f.admission(kind, name), anyone)
				if err != nil {
					require.Equal(t, domain.ErrNoCluster, domain.KindOf(err))
					return
				}
				requests[r.ID], ids = r.Status, append(ids, r.ID)
			},
			"interrupt": func(t *rapid.T) {
				if len(ids) == 0 {
					t.Skip("no request")
				}
				require.NoError(t, f.Interrupt(ctx, ids[rapid.IntRange(0, len(ids)-1).Draw(t, "request")]))
			},
			"observe": func(t *rapid.T) {
				c, order := current(t)
				if order != nil && order.Name == domain.RequestLaunch {
					a, err := f.Allocate(ctx, *order, domain.Placement{Kind: "local", Nodes: 1})
					require.NoError(t, err)
					require.True(t, c.Allocation == nil || c.Allocation.ID == a.ID, "a second allocation")
					c.Allocation = &a
				}
				if c.Allocation != nil {
					require.NoError(t, f.Observe(ctx, c.Allocation.ID, domain.Observation{State: rapid.SampledFrom(allocationOrder[:4]).Draw(t, "state")}))
					states[c.Allocation.ID] = c.Allocation.State
				}
			},
			"conclude": func(t *rapid.T) {
				c, order := current(t)
				if order == nil {
					return
				}
				var failure *domain.Error
				if order.Interrupted || !order.Name.Releases() && c.Status != domain.ClusterUp {
					failure = ErrInterrupted
				}
				if c.Allocation != nil && (order.Name.Releases() || failure != nil) {
					require.NoError(t, f.Released(ctx, c.Allocation.ID, domain.JobCancelled, ""))
					require.NoError(t, f.Vacate(ctx, c.ID, domain.ClusterInit, ""))
				}
				if status, ok := map[domain.RequestName]domain.ClusterStatus{
					domain.RequestStop: domain.ClusterStopped, domain.RequestDown: domain.ClusterTerminated,
				}[order.Name]; ok && failure == nil {
					require.NoError(t, f.Vacate(ctx, c.ID, status, ""))
				}
				require.NoError(t, f.Finish(ctx, order.ID, nil, failure))
			},
			"": func(t *rapid.T) {
				for id, was := range requests {
					r, err := f.Request(ctx, id)
					require.NoError(t, err)
					require.True(t, !was.Finished() || r.Status == was, "%s became %s", was, r.Status)
					requests[id] = r.Status
				}
				for id, was := range states {
					a, err := f.Allocation(ctx, id)
					require.NoError(t, err)
					require.GreaterOrEqual(t, slices.Index(allocationOrder, a.State), slices.Index(allocationOrder, was))
					states[id] = a.State
				}
				c, err := f.LastCluster(ctx, name)
				if err != nil {
					return
				}
				orders, err := f.OpenOrders(ctx, c.ID)
				require.NoError(t, err)
				require.False(t, c.Status == domain.ClusterTerminated && c.Allocation != nil, "a terminated cluster holds nodes")
				require.False(t, c.Status == domain.ClusterInit && !c.EverUp && c.Allocation == nil && len(orders) == 0, "a cluster that nobody will bring up")
			},
		})
	})
}
