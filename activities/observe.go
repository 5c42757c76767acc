package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/recentlog"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/rest"
)

// origin is the id of the request that a user made. For the launch of an attempt, that is the job's submission.
func (w *work) origin() string {
	if w.managed != nil {
		return cmp.Or(w.managed.job.RequestID, w.ID)
	}
	return w.ID
}

// kindOf is that of the infrastructure on which a cluster is placed, or empty.
func kindOf(c domain.Cluster) string {
	if c.Placement == nil {
		return ""
	}
	return c.Placement.Kind
}

// logStep gives a step its line in the server's log. Those that come round for as long as a launch waits for nodes show only at debug level.
func (a *Activities) logStep(ctx context.Context, w *work, start time.Time, err error, hide *redact.Redactor) {
	info, outcome, level, message := activity.GetInfo(ctx), metrics.OutcomeOf(err), zap.InfoLevel, "a step has ended"
	switch step := info.ActivityType.Name; {
	case outcome == metrics.Failed && ctx.Err() == nil:
		level, message = zap.WarnLevel, "a step has failed, and will be tried again"
	case domain.KindOf(err) == domain.ErrUnavailable, err == nil && (step == "Plan" || step == "Arrived" || step == "Retreat"):
		level = zap.DebugLevel
	}
	line := a.Log.Named("activity").Check(level, message)
	if line == nil {
		return
	}
	fields := []zap.Field{
		zap.String("request", w.origin()), zap.String("step", info.ActivityType.Name), zap.String("workflow", info.WorkflowExecution.ID),
		zap.Int32("try", info.Attempt), zap.String("outcome", string(outcome)), zap.Duration("took", time.Since(start)),
	}
	if err != nil {
		fields = append(fields, zap.String("error", hide.String(err.Error())))
	}
	line.Write(fields...)
}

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
