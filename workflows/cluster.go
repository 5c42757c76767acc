package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/domain"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// ClusterInput names a cluster.
type ClusterInput struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Cluster lives as long as its cluster. It carries out the cluster's orders one
// at a time, and clears up when its nodes are lost or given back. In between it sleeps.
func Cluster(ctx workflow.Context, in ClusterInput) error {
	c := cluster{ClusterInput: in, waker: listen(ctx)}
	for !workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
		seen := c.wakes
		order, err := c.nextOrder(ctx)
		switch {
		case err != nil || order.Over:
			return err
		case order.Request == "" && !order.Settle:
			workflow.SetCurrentDetails(ctx, "Waiting for an order")
			_ = c.await(ctx, seen) // ctx.Err has it
		default:
			c.supervise(ctx, seen, func() (interrupted bool, err error) {
				err = local(ctx, &interrupted, steps.Interrupted, c.ID, order)
				return interrupted, err
			}, func(ctx workflow.Context) error { return c.carryOut(ctx, order) })
		}
		if ctx.Err() != nil {
			return ctx.Err() // the next order starts a new run
		}
	}
	// Unread signals may be lost: the next run begins by reading the store.
	return workflow.NewContinueAsNewError(ctx, Cluster, in)
}

type cluster struct {
	ClusterInput
	*waker
	infra string
}

func (c *cluster) nextOrder(ctx workflow.Context) (activities.Order, error) {
	var order activities.Order
	if err := local(ctx, &order, steps.NextOrder, c.ID); err != nil || order.Infra == c.infra {
		return order, err
	}
	c.infra = order.Infra
	return order, workflow.UpsertTypedSearchAttributes(ctx, temporalconfig.InfraKey.ValueSet(c.infra))
}

func (c *cluster) carryOut(ctx workflow.Context, order activities.Order) error {
	if order.Settle {
		workflow.SetCurrentDetails(ctx, "Clearing up after its nodes")
		return c.step(ctx, "collect and release", nil, steps.Settle, c.ID)
	}
	workflow.SetCurrentDetails(ctx, "Carrying out "+string(order.Name))
	note(ctx, order.Request, "carrying out an order", "name", string(order.Name))
	var err error
	switch order.Name {
	case domain.RequestLaunch, domain.RequestStart:
		return c.child(ctx, "launch/"+c.Name+"/"+order.Request, "Launch on "+c.Name, Launch, order.Request)
	case domain.RequestCancel:
		err = c.step(ctx, "cancel jobs", nil, steps.CancelJobs, order.Request)
	case domain.RequestStop, domain.RequestDown:
		err = c.step(ctx, "give the nodes back", nil, steps.Release, order.Request)
	default: // an exec, or an autostop, which is a delivery without a job
		err = c.step(ctx, "sync files and submit", nil, steps.Deliver, order.Request)
	}
	return c.conclude(ctx, order.Request, err)
}
