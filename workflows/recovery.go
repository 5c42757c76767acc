package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
)

// RecoveryInput names the attempt that has ended, and the pause before the next.
type RecoveryInput struct {
	activities.TaskRef
	Attempt int           `json:"attempt"`
	Pause   time.Duration `json:"pause,omitempty"`
}

// Recovery makes sure that an attempt is over, and then launches the next. The task's strategy decides where that looks first.
func Recovery(ctx workflow.Context, in RecoveryInput) error {
	w := listen(ctx)
	if err := w.step(ctx, "end the last attempt", nil, steps.Retire, in.TaskRef, in.Attempt); err != nil {
		return err
	}
	if err := workflow.Sleep(ctx, in.Pause); err != nil {
		return err
	}
	var request string
	if err := local(ctx, &request, steps.OpenAttempt, in.TaskRef, in.Attempt); err != nil || request == "" {
		return err
	}
	return launch{request, w}.run(ctx)
}
