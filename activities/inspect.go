package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/recentlog"
	"github.com/aloft-run/aloft/internal/rest"
)

// inspect asks Temporal about the workflows that a request names, and their children.
func inspect(ctx context.Context, w *work) rest.Inspection {
	found := rest.Inspection{Workflows: []rest.Workflow{}}
	for ids := w.Params.Names; len(ids) > 0 && ctx.Err() == nil; {
		state := describe(ctx, ids[0])
		found.Workflows, ids = append(found.Workflows, state), append(ids[1:], state.Children...)
	}
	if w.Params.All && w.Owner.Role == domain.RoleAdmin {
		found.Log = recentlog.Process.String()
	}
	return found
}

func describe(ctx context.Context, id string) rest.Workflow {
	reply, err := activity.GetClient(ctx).DescribeWorkflowExecution(ctx, id, "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return rest.Workflow{ID: id, Error: "Temporal has no such workflow: it has not begun, was not needed, or has expired"}
	} else if err != nil {
		return rest.Workflow{ID: id, Error: err.Error()}
	}
	run := reply.GetWorkflowExecutionInfo()
	state := rest.Workflow{
		ID: id, RunID: run.GetExecution().GetRunId(), Type: run.GetType().GetName(), Status: run.GetStatus().String(),
		StartedAt: timeOf(run.GetStartTime()), ClosedAt: timeOf(run.GetCloseTime()),
		HistoryLength: run.GetHistoryLength(), TaskAttempt: reply.GetPendingWorkflowTask().GetAttempt(),
	}
	for _, step := range reply.GetPendingActivities() {
		state.Steps = append(state.Steps, rest.WorkflowStep{
			Type: step.GetActivityType().GetName(), State: step.GetState().String(), Attempt: step.GetAttempt(), LastFailure: step.GetLastFailure().GetMessage(),
		})
	}
	for _, child := range reply.GetPendingChildren() {
		state.Children = append(state.Children, child.GetWorkflowId())
	}
	return state
}

func timeOf(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}
