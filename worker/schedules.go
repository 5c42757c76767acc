package worker

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/waits"
	"github.com/aloft-run/aloft/workflows"
)

const (
	retentionSchedule = "JobRetention"
	// scheduleAfter keeps this work out of the way of the command that started the server.
	scheduleAfter = 5 * time.Second
	// leastCatchup is the least that Temporal takes.
	leastCatchup = 10 * time.Second
)

// schedule makes sure that JobRetention runs at the given interval.
func schedule(ctx context.Context, schedules client.ScheduleClient, every time.Duration, log *zap.Logger) {
	for pause := min(scheduleAfter, every); waits.Sleep(ctx, pause); pause = scheduleAfter {
		err := scheduleRetention(ctx, schedules, every)
		if err == nil || ctx.Err() != nil {
			return
		}
		log.Warn("cannot schedule the expiry of old records; trying again", zap.Error(err))
	}
}

// scheduleRetention creates the Schedule, or changes its interval. One that an admin has paused stays paused.
func scheduleRetention(ctx context.Context, schedules client.ScheduleClient, every time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: every}}}
	action := &client.ScheduleWorkflowAction{
		ID: "retention", Workflow: workflows.JobRetention, TaskQueue: taskQueue,
		WorkflowTaskTimeout: workflows.TaskTimeout, StaticSummary: "Sweep orphans and expire old records",
	}
	catchup := max(every, leastCatchup) // so a server that was off makes up for one run, not for all
	_, err := schedules.Create(ctx, client.ScheduleOptions{
		ID: retentionSchedule, Spec: spec, Action: action, Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: catchup,
	})
	if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	return schedules.GetHandle(ctx, retentionSchedule).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			s := in.Description.Schedule
			if len(s.Spec.Intervals) == 1 && s.Spec.Intervals[0].Every == every {
				return nil, temporal.ErrSkipScheduleUpdate
			}
			s.Spec, s.Action, s.Policy.CatchupWindow = &spec, action, catchup
			return &client.ScheduleUpdate{Schedule: &s}, nil
		},
	})
}
