package workflows

import (
	"cmp"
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
	return launch{request, listen(ctx)}.run(ctx)
}

func (l launch) run(ctx workflow.Context) error {
	reused, err := l.acquire(ctx)
	if err == nil {
		err = l.deliver(ctx)
		if reused && failedWith(ctx, err, domain.ErrNotUp) {
			// The cluster lost its nodes just now. The request stays open, and comes round again.
			return nil
		}
	}
	return cmp.Or(l.conclude(ctx, l.request, err), err)
}

type launch struct {
	request string
	*waker
}

// acquire returns once the cluster has nodes, and reports whether it had them already.
func (l launch) acquire(ctx workflow.Context) (reused bool, err error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var plan activities.Plan
		if err := l.step(ctx, "find places", &plan, steps.Plan, l.request); err != nil || plan.HasNodes {
			return true, err
		}
		if len(plan.Offers) > 0 {
			if busy, err := l.failOver(ctx, plan.Offers); !busy || !plan.RetryUntilUp {
				return false, err
			}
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
	var shut domain.Placement // its site would not let the user in, and is not to ask again
	for _, offer := range offers {
		if offer.Kind == shut.Kind && offer.Site == shut.Site {
			continue
		}
		err := l.provision(ctx, offer)
		failure := failureOf(ctx, err)
		if failure == nil || failure.Kind == domain.ErrCancelled {
			return false, err
		}
		if failure.Kind == domain.ErrForbidden {
			shut = offer
		}
		busy = busy || failure.Kind == domain.ErrUnavailable || failure.Kind == domain.ErrDiskFull
		reasons = append(reasons, fmt.Sprintf("%s %s: %s", offer.Infra(), offer.Size(), failure.Message))
		if err := l.step(ctx, "leave "+offer.Infra(), nil, steps.Retreat, l.request, failure.Message); err != nil {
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
	seen := l.wakes
	err := l.step(ctx, offer.Size()+" on "+offer.Infra(), &ready, steps.Provision, l.request, offer)
	for err == nil && !ready {
		if err := l.await(ctx, seen); err != nil {
			return err
		}
		seen = l.wakes
		err = l.step(ctx, "look for the nodes", &ready, steps.Arrived, l.request)
	}
	return err
}

// rest pauses between two rounds. A managed job cuts that short when it is offered nodes that have come free.
func (l launch) rest(ctx workflow.Context, pause time.Duration) error {
	workflow.SetCurrentDetails(ctx, "No place has nodes")
	if err := local(ctx, &pause, steps.BackOff, l.request, pause); err != nil {
		return err
	}
	if !managed(ctx) {
		return workflow.Sleep(ctx, pause)
	}
	for until := workflow.Now(ctx).Add(pause); pause > 0 && ctx.Err() == nil; pause = until.Sub(workflow.Now(ctx)) {
		seen, turn := l.wakes, false
		if err := local(ctx, &turn, steps.TakeTurn, l.request); err != nil || turn {
			return err
		}
		l.awaitFor(ctx, seen, pause)
	}
	return ctx.Err()
}

// managed reports whether a launch that has delivered nothing yet is a managed job's.
func managed(ctx workflow.Context) bool {
	return workflow.GetTypedSearchAttributes(ctx).ContainsKey(temporalconfig.JobKey)
}

func (l launch) deliver(ctx workflow.Context) error {
	workflow.SetCurrentDetails(ctx, "Delivering the task")
	var job int
	if err := l.step(ctx, "sync files and submit", &job, steps.Deliver, l.request); err != nil || job == 0 {
		return err
	}
	if managed(ctx) {
		return nil
	}
	return workflow.UpsertTypedSearchAttributes(ctx, temporalconfig.JobKey.ValueSet(strconv.Itoa(job)))
}
