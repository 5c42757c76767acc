package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/activities"
)

// ManagedJob sees a job's tasks through to their end: in turn or, in a job group, side by side.
func ManagedJob(ctx workflow.Context, id int) error {
	j := managedJob{id: id, waker: listen(ctx)}
	var outline activities.Outline
	if err := local(ctx, &outline, steps.Outline, id); err != nil {
		return err
	}
	j.request = outline.Request
	if outline.Parallel {
		return j.runGroup(ctx, outline.Tasks)
	}
	for task := range outline.Tasks { // a failure cancels the tasks after it, which are then done at once
		if err := j.runTask(ctx, task); err != nil {
			return err
		}
	}
	return nil
}

type managedJob struct {
	id      int
	request string // that submitted it
	*waker
}

// runTask launches a task, waits, recovers it as often as need be, and clears up after it.
func (j managedJob) runTask(ctx workflow.Context, task int) error {
	ref := activities.TaskRef{Job: j.id, Task: task}
	cancelling := func() (yes bool, err error) {
		err = local(ctx, &yes, steps.Cancelling, ref)
		return yes, err
	}
	for ctx.Err() == nil {
		seen := j.wakes
		var move activities.Move
		if err := local(ctx, &move, steps.NextMove, ref); err != nil {
			return err
		}
		workflow.SetCurrentDetails(ctx, fmt.Sprintf("Task %d, attempt %d: %s", task, move.Attempt, move.Kind))
		if move.Kind != activities.MoveWait {
			note(ctx, j.request, "a managed task moves on", "task", task, "attempt", move.Attempt, "move", string(move.Kind))
		}
		switch move.Kind {
		case activities.MoveLaunch:
			j.supervise(ctx, seen, cancelling, func(ctx workflow.Context) error {
				// Launch's steps, but not as a child, which would make a short job cost a quarter more.
				return accidentOf(ctx, launch{move.Request, j.waker}.run(ctx))
			})
		case activities.MoveWait:
			j.awaitFor(ctx, seen, move.Pause)
		case activities.MoveRecover:
			j.supervise(ctx, seen, cancelling, func(ctx workflow.Context) error {
				id := fmt.Sprintf("%s/task-%d/recovery-%d", workflow.GetInfo(ctx).WorkflowExecution.ID, task, move.Attempt)
				return j.child(ctx, id, fmt.Sprintf("Recovery of job %d", j.id), Recovery, RecoveryInput{ref, move.Attempt, move.Pause})
			})
		case activities.MoveRetire:
			if err := j.step(ctx, "collect and release", nil, steps.Retire, ref, move.Attempt); err != nil {
				return err
			}
		default:
			return nil
		}
		if workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return workflow.NewContinueAsNewError(ctx, ManagedJob, j.id) // the next run adopts what is under way
		}
	}
	return ctx.Err()
}

// runGroup runs all tasks at once. Those that are not primary may linger for a while after the rest.
func (j managedJob) runGroup(ctx workflow.Context, lingers []*time.Duration) (err error) {
	running, primaries := len(lingers), 0
	for task, linger := range lingers {
		if linger == nil {
			primaries++
		} else {
			workflow.Go(ctx, func(ctx workflow.Context) {
				if workflow.Await(ctx, func() bool { return primaries == 0 }) == nil && workflow.Sleep(ctx, *linger) == nil {
					for local(ctx, nil, steps.Dismiss, activities.TaskRef{Job: j.id, Task: task}) != nil {
						continue // nothing else would ever end the task
					}
				}
			})
		}
		workflow.Go(ctx, func(ctx workflow.Context) {
			if failure := j.runTask(ctx, task); failure != nil {
				err = failure
			} else if running--; linger == nil {
				primaries--
			}
		})
	}
	if cancelled := workflow.Await(ctx, func() bool { return running == 0 || err != nil }); cancelled != nil {
		return cancelled
	}
	return err
}
