package workflows

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/domain"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// With --retry-until-up, the pause between rounds doubles from the first to the longest.
const (
	firstPause   = 2 * time.Second
	longestPause = 30 * time.Second
)

// Launch gets nodes for a cluster unless it has them, failing over from place
// to place, and delivers the task. If that fails or is cancelled, it undoes what it did.
func Launch(ctx workflow.Context, request string) error {
	l := launch{request: request, wake: workflow.GetSignalChannel(ctx, WakeSignal)}
	reused, err := l.acquire(ctx)
	if workflow.IsContinueAsNewError(err) {
		return err
	}
	if err == nil {
		err = l.deliver(ctx)
		if reused && err != nil && failureOf(err).Kind == domain.ErrNotUp {
			// The cluster lost its nodes just now. The request stays open, and comes round again.
			return nil
		}
	}
	if err := conclude(ctx, request, err); err != nil {
		return err
	}
	return err
}

type launch struct {
	request string
	wake    workflow.ReceiveChannel
}

// acquire returns once the cluster has nodes, and reports whether it had them already.
func (l launch) acquire(ctx workflow.Context) (reused bool, err error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var plan activities.Plan
		if err := workflow.ExecuteActivity(slow(ctx, "find places"), steps.Plan, l.request).Get(ctx, &plan); err != nil || len(plan.Offers) == 0 {
			return true, err
		}
		busy, err := l.failOver(ctx, plan.Offers)
		if !busy || !plan.RetryUntilUp {
			return false, err
		}
		if err := l.rest(ctx, pause); err != nil {
			return false, err
		}
		if workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return false, workflow.NewContinueAsNewError(ctx, Launch, l.request)
		}
	}
}

// failOver tries each place in turn. If none has nodes, it reports whether one might later.
func (l launch) failOver(ctx workflow.Context, offers []domain.Placement) (busy bool, err error) {
	var reasons []string
	for _, offer := range offers {
		err := l.provision(ctx, offer)
		if err == nil || failureOf(err).Kind == domain.ErrCancelled {
			return false, err
		}
		failure := failureOf(err)
		busy = busy || failure.Kind == domain.ErrUnavailable
		reasons = append(reasons, fmt.Sprintf("%s %s: %s", offer.Infra(), offer.Size(), failure.Message))
		if err := workflow.ExecuteActivity(slow(ctx, "leave "+offer.Infra()), steps.Retreat, l.request, failure.Message).Get(ctx, nil); err != nil {
			return false, err
		}
	}
	message := "could not get nodes:\n  " + strings.Join(reasons, "\n  ")
	if busy {
		message += "\nTo keep trying, launch with --retry-until-up."
	}
	return busy, temporal.NewNonRetryableApplicationError(message, string(domain.ErrUnavailable), nil)
}

// provision asks one place for nodes, and waits for them for as long as that place keeps us in its queue.
func (l launch) provision(ctx workflow.Context, offer domain.Placement) error {
	workflow.SetCurrentDetails(ctx, "Provisioning on "+offer.Infra())
	if err := workflow.UpsertTypedSearchAttributes(ctx, temporalconfig.InfraKey.ValueSet(offer.Infra())); err != nil {
		return err
	}
	var ready bool
	err := workflow.ExecuteActivity(slow(ctx, offer.Size()+" on "+offer.Infra()), steps.Provision, l.request, offer).Get(ctx, &ready)
	for err == nil && !ready {
		if err := workflow.Await(ctx, func() bool { return l.wake.Len() > 0 }); err != nil {
			return err
		}
		drain(l.wake)
		err = workflow.ExecuteLocalActivity(quick(ctx), steps.Arrived, l.request).Get(ctx, &ready)
	}
	return err
}

func (l launch) rest(ctx workflow.Context, pause time.Duration) error {
	line := fmt.Sprintf("  Trying again in %s.", pause)
	workflow.SetCurrentDetails(ctx, "No place has nodes."+line)
	if err := workflow.ExecuteLocalActivity(quick(ctx), steps.Announce, l.request, line).Get(ctx, nil); err != nil {
		return err
	}
	return workflow.Sleep(ctx, pause)
}

func (l launch) deliver(ctx workflow.Context) error {
	workflow.SetCurrentDetails(ctx, "Delivering the task")
	var job int
	if err := workflow.ExecuteActivity(slow(ctx, "sync files and submit"), steps.Deliver, l.request).Get(ctx, &job); err != nil || job == 0 {
		return err
	}
	return workflow.UpsertTypedSearchAttributes(ctx, temporalconfig.JobKey.ValueSet(strconv.Itoa(job)))
}
