package activities

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/redact"
)

// origin is the id of the request that a user made. For the launch of an attempt, that is the job's submission.
func (w *work) origin() string {
	if w.managed != nil {
		return cmp.Or(w.managed.job.RequestID, w.ID)
	}
	return w.ID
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
