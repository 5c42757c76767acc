package workflows

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/domain"
)

// world stands in for the activities, and notes the story that a workflow tells with them.
type world struct {
	*testsuite.TestWorkflowEnvironment
	story []string
	plan  activities.Plan
	// These hold the outcomes of the next calls. When they run out, a call succeeds.
	provision map[string][]error // by site; errQueued is an allocation that must wait
	deliver   []error
	arrived   []bool
}

var errQueued = errors.New("queued")

func final(kind domain.ErrorKind) error {
	return temporal.NewNonRetryableApplicationError(string(kind), string(kind), nil)
}

func next[T any](outcomes *[]T, otherwise T) T {
	if len(*outcomes) > 0 {
		otherwise, *outcomes = (*outcomes)[0], (*outcomes)[1:]
	}
	return otherwise
}

func newWorld(sites ...string) *world {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	w := &world{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), provision: map[string][]error{}}
	w.plan.HasNodes = len(sites) == 0
	for _, site := range sites {
		w.plan.Offers = append(w.plan.Offers, domain.Placement{Kind: "k", Site: site})
	}
	tell := func(format string, args ...any) { w.story = append(w.story, fmt.Sprintf(format, args...)) }
	some := mock.Anything
	w.RegisterActivity(new(activities.Activities))
	w.OnActivity(steps.Plan, some, some).Return(func(context.Context, string) (activities.Plan, error) { return w.plan, nil })
	w.OnActivity(steps.Provision, some, some, some).Return(func(_ context.Context, _ string, p domain.Placement) (bool, error) {
		tell("provision %s", p.Site)
		outcomes := w.provision[p.Site]
		err := next(&outcomes, nil)
		if w.provision[p.Site] = outcomes; errors.Is(err, errQueued) {
			return false, nil
		}
		return err == nil, err
	})
	w.OnActivity(steps.Arrived, some, some).Return(func(context.Context, string) (bool, error) {
		tell("look")
		return next(&w.arrived, true), nil
	})
	w.OnActivity(steps.Retreat, some, some, some).Return(func(context.Context, string, string) error { tell("retreat"); return nil })
	w.OnActivity(steps.BackOff, some, some, some).Return(func(_ context.Context, _ string, pause time.Duration) (time.Duration, error) {
		tell("Trying again in %s.", pause)
		return pause, nil
	})
	w.OnActivity(steps.Deliver, some, some).Return(func(context.Context, string) (int, error) { tell("deliver"); return 1, next(&w.deliver, nil) })
	w.OnActivity(steps.Undo, some, some, some).Return(func(context.Context, string, domain.Error) error { tell("undo"); return nil })
	w.OnActivity(steps.Finish, some, some, some).Return(func(_ context.Context, _ string, failure *domain.Error) error {
		if failure != nil {
			tell("fail %s", failure.Kind)
		} else {
			tell("succeed")
		}
		return nil
	})
	return w
}

func (w *world) wakeAt(times ...time.Duration) {
	for _, at := range times {
		w.RegisterDelayedCallback(func() {
			w.story = append(w.story, "wake")
			w.SignalWorkflow(WakeSignal, nil)
		}, at)
	}
}

func (w *world) launch(t *testing.T) string {
	w.ExecuteWorkflow(Launch, "request")
	require.True(t, w.IsWorkflowCompleted())
	return strings.Join(w.story, ", ")
}

func TestLaunchFailsOverInOrder(t *testing.T) {
	w := newWorld("a", "b", "c", "d")
	w.provision["a"], w.provision["b"] = []error{final(domain.ErrUnavailable)}, []error{final(domain.ErrInvalid)}
	require.Equal(t, "provision a, retreat, provision b, retreat, provision c, deliver, succeed", w.launch(t))
}

func TestLaunchRetriesABusyPlaceButNotARefusal(t *testing.T) {
	w := newWorld("a")
	w.plan.RetryUntilUp = true
	w.provision["a"] = []error{final(domain.ErrUnavailable), final(domain.ErrUnavailable), final(domain.ErrInvalid)}
	require.Equal(t, "provision a, retreat, Trying again in 2s., provision a, retreat, Trying again in 4s., provision a, retreat, undo, fail ResourcesUnavailableError", w.launch(t))
}

func TestLaunchAsksNoSiteForALoginTwice(t *testing.T) {
	w := newWorld("a", "a", "b")
	w.provision["a"] = []error{final(domain.ErrForbidden)}
	require.Equal(t, "provision a, retreat, provision b, deliver, succeed", w.launch(t))
}

func TestLaunchWaitsForSignalsAndNeverPolls(t *testing.T) {
	w := newWorld("a")
	w.provision["a"], w.arrived = []error{final(domain.ErrNeedsLogin), errQueued}, []bool{false}
	w.wakeAt(time.Hour, 48*time.Hour)
	// The first look is for the login's signal, which might have been about the nodes too.
	require.Equal(t, "provision a, wake, provision a, look, wake, look, deliver, succeed", w.launch(t))
}

func TestACancelledLaunchUndoesItself(t *testing.T) {
	w := newWorld("a", "b")
	w.provision["a"] = []error{errQueued}
	w.RegisterDelayedCallback(w.CancelWorkflow, time.Hour)
	require.Equal(t, "provision a, undo, fail RequestCancelled", w.launch(t))
}

func TestAPassingFaultDecidesNothing(t *testing.T) {
	w := newWorld("a")
	w.deliver = []error{errors.New("connection reset"), errors.New("connection reset")}
	require.Equal(t, "provision a, deliver, deliver, deliver, succeed", w.launch(t))
}

func TestALaunchOnAClusterThatJustEndedStaysOpen(t *testing.T) {
	w := newWorld()
	w.deliver = []error{final(domain.ErrNotUp)}
	require.Equal(t, "deliver", w.launch(t))
	require.NoError(t, w.GetWorkflowError())
}

func TestClusterInterruptsItsLaunchAndGoesOn(t *testing.T) {
	w, some := newWorld("a"), mock.Anything
	w.RegisterWorkflow(Launch)
	w.provision["a"], w.arrived = []error{errQueued}, []bool{false, false}
	orders := []activities.Order{{Request: "1", Name: domain.RequestLaunch}, {Request: "2", Name: domain.RequestExec}, {}, {Settle: true}}
	interrupted := []bool{false, true}
	w.OnActivity(steps.NextOrder, some, some).Return(func(context.Context, string) (activities.Order, error) {
		return next(&orders, activities.Order{Over: true}), nil
	})
	// It takes a while, or it would race with the look that the same signal sets off in the child.
	w.OnActivity(steps.Interrupted, some, some, some).After(time.Minute).Return(func(context.Context, string, activities.Order) (bool, error) {
		return next(&interrupted, false), nil
	})
	w.OnActivity(steps.Settle, some, some).Return(func(context.Context, string) error { w.story = append(w.story, "settle"); return nil })
	w.wakeAt(time.Hour, 2*time.Hour, 3*time.Hour)
	w.ExecuteWorkflow(Cluster, ClusterInput{ID: "id", Name: "dev"})
	require.NoError(t, w.GetWorkflowError())
	require.Equal(t, "provision a, wake, look, wake, look, undo, fail RequestCancelled, deliver, succeed, wake, settle", strings.Join(w.story, ", "))
}

func TestACancelOutlastsAnOutageOfTheStore(t *testing.T) {
	w, some := newWorld("a"), mock.Anything
	w.RegisterWorkflow(Launch)
	w.provision["a"], w.arrived = []error{errQueued}, []bool{false}
	orders := []activities.Order{{Request: "1", Name: domain.RequestLaunch}}
	w.OnActivity(steps.NextOrder, some, some).Return(func(context.Context, string) (activities.Order, error) {
		return next(&orders, activities.Order{Over: true}), nil
	})
	outage := []error{final("timed out"), final("timed out")}
	w.OnActivity(steps.Interrupted, some, some, some).After(time.Minute).Return(func(context.Context, string, activities.Order) (bool, error) {
		err := next(&outage, nil)
		return err == nil, err
	})
	w.wakeAt(time.Hour)
	w.ExecuteWorkflow(Cluster, ClusterInput{ID: "id", Name: "dev"})
	require.NoError(t, w.GetWorkflowError())
	require.Equal(t, "provision a, wake, look, undo, fail RequestCancelled", strings.Join(w.story, ", "))
}

func TestALongHistoryContinuesAsNew(t *testing.T) {
	w := newWorld("a")
	w.plan.RetryUntilUp, w.provision["a"] = true, []error{final(domain.ErrUnavailable)}
	w.SetContinueAsNewSuggested(true)
	require.Equal(t, "provision a, retreat, Trying again in 2s.", w.launch(t))
	require.True(t, workflow.IsContinueAsNewError(w.GetWorkflowError()))
}
