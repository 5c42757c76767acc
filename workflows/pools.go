package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
)

// hostsAtOnce keeps a large pool from crowding out all other work. A dead host holds one place for half a minute.
const hostsAtOnce = 128

// NodePoolDeploy enrols the hosts that pools list and retires those that they no longer do, side by side.
func NodePoolDeploy(ctx workflow.Context, request string) error {
	note(ctx, request, "deploying pools")
	var todo activities.HostWork
	err := workflow.ExecuteActivity(slow(ctx, "read the pools"), steps.PlanDeploy, request).Get(ctx, &todo)
	if err == nil {
		err = visitHosts(ctx, request, todo)
	}
	if err == nil {
		err = workflow.ExecuteActivity(slow(ctx, "sum up"), steps.ConcludeDeploy, request, todo.Pools).Get(ctx, nil)
	}
	return finishIfFailed(ctx, request, err)
}

// NodePoolTeardown removes hosts from their pools, side by side, and leaves nothing on them.
func NodePoolTeardown(ctx workflow.Context, request string) error {
	note(ctx, request, "tearing pools down")
	var todo activities.HostWork
	err := workflow.ExecuteActivity(slow(ctx, "close the hosts"), steps.PlanTeardown, request).Get(ctx, &todo)
	if err == nil {
		err = visitHosts(ctx, request, todo)
	}
	if err == nil {
		err = workflow.ExecuteActivity(slow(ctx, "sum up"), steps.ConcludeTeardown, request, todo.Retire).Get(ctx, nil)
	}
	return finishIfFailed(ctx, request, err)
}

// visitHosts takes one step for each host. A host's own trouble is no error.
func visitHosts(ctx workflow.Context, request string, todo activities.HostWork) (err error) {
	underWay, done := 0, workflow.NewSelector(ctx)
	visit := func(verb string, step any, hosts []activities.HostRef) {
		for _, host := range hosts {
			if underWay == hostsAtOnce {
				done.Select(ctx)
			}
			underWay++
			done.AddFuture(workflow.ExecuteActivity(slow(ctx, verb+" "+host.Name), step, request, host), func(f workflow.Future) {
				underWay--
				err = cmp.Or(err, f.Get(ctx, nil))
			})
		}
	}
	visit("enrol", steps.EnrolHost, todo.Enrol)
	visit("retire", steps.RetireHost, todo.Retire)
	for underWay > 0 {
		done.Select(ctx)
	}
	return err
}
