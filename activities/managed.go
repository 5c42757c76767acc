package activities

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	// siteSilence is how long a job that its scheduler signalled waits to hear why.
	siteSilence = 20 * time.Second
	// holdSlack lets the head agent end a hold itself.
	holdSlack = 5 * time.Second
)

// TaskRef names one task of a managed job.
type TaskRef struct {
	Job  int `json:"job"`
	Task int `json:"task"`
}

// MoveKind is a step in a managed task's life.
type MoveKind string

// The kinds of move.
const (
	MoveLaunch  MoveKind = "launch"  // see an attempt's launch through
	MoveWait    MoveKind = "wait"    // for news, or for the pause to pass if there is one
	MoveRetire  MoveKind = "retire"  // collect an attempt's records and remove its cluster
	MoveRecover MoveKind = "recover" // make the next attempt, after the pause
	MoveDone    MoveKind = "done"
)

// Move is what a managed job's workflow should do next for one task.
type Move struct {
	Kind    MoveKind      `json:"kind"`
	Attempt int           `json:"attempt,omitempty"`
	Request string        `json:"request,omitempty"`
	Pause   time.Duration `json:"pause,omitempty"`
}

// Outline is the shape of a managed job.
type Outline struct {
	Parallel bool `json:"parallel,omitempty"`
	// Tasks holds, for each, how long it may outlive the primary tasks; nil for one that is primary.
	Tasks []*time.Duration `json:"tasks"`
	// Request is the id of its submission, for the log.
	Request string `json:"request,omitempty"`
}

// Outline returns the shape of a managed job.
func (a *Activities) Outline(ctx context.Context, id int) (Outline, error) {
	job, err := a.Store.ManagedJob(ctx, id)
	outline := Outline{Request: job.RequestID, Parallel: job.Parallel, Tasks: make([]*time.Duration, len(job.Tasks))}
	for i, t := range job.Tasks {
		if !t.Primary {
			outline.Tasks[i] = &t.Linger
		}
	}
	return outline, err
}

// NextMove says what a task needs now. Whatever takes only the store, such as a verdict, it does on the way.
func (a *Activities) NextMove(ctx context.Context, ref TaskRef) (Move, error) {
	for {
		s, err := a.standing(ctx, ref)
		if err != nil {
			return Move{}, err
		}
		if move, err := a.move(ctx, s); move.Kind != "" || err != nil {
			move.Attempt = s.task.Attempt
			return move, err
		}
	}
}

// move returns the zero Move if it has changed the rows, so that they must be read again.
func (a *Activities) move(ctx context.Context, s standing) (Move, error) {
	gone := s.cluster.Status == domain.ClusterTerminated
	switch {
	case s.over():
		return Move{Kind: MoveDone}, nil
	case s.task.Attempt == 0 && s.spec.Task.Run == "":
		return Move{}, a.Store.Judge(ctx, s.job.ID, s.task.Index, 0, store.Verdict{Status: domain.TaskSucceeded, Reason: "It has nothing to run."})
	case s.task.Attempt == 0:
		launch, err := a.open(ctx, s, 0)
		if launch != "" && err == nil && s.task.Index == 0 {
			metrics.PhaseAdmission.Ended("", s.job.SubmittedAt, nil)
		}
		return Move{}, err
	case !s.launch.Status.Finished():
		return Move{Kind: MoveLaunch, Request: s.launch.ID}, nil
	case s.task.Status.Finished():
		if left := time.Until(s.task.EndedAt.Add(s.job.HoldOnFailure)); left > 0 && s.hasNodes() {
			return Move{Kind: MoveWait, Pause: left + holdSlack}, nil
		}
		return Move{Kind: MoveRetire}, nil
	case s.task.Status == domain.TaskRecovering && s.attempt.Judged:
		pause, err := a.backoff(ctx, s)
		return Move{Kind: MoveRecover, Pause: pause}, err
	case gone:
	case s.task.Status == domain.TaskCancelling || s.run == nil:
		return Move{Kind: MoveRetire}, nil
	case !s.run.Status.Finished() && s.hasNodes():
		return Move{Kind: MoveWait}, a.rest(ctx, s.job)
	case !s.run.Status.Finished():
		return Move{Kind: MoveRetire}, nil // its journal may say how it ended
	case s.run.Cause == domain.CauseTerminated && s.hasNodes() && time.Since(s.run.EndedAt) < siteSilence:
		return Move{Kind: MoveWait, Pause: min(time.Until(s.run.EndedAt.Add(siteSilence)), siteSilence) + time.Millisecond}, nil
	}
	v, err := a.verdictOn(ctx, s)
	if err != nil {
		return Move{}, err
	}
	// A final status is to mean that nothing is left, unless the nodes are held for a look.
	held := s.job.HoldOnFailure > 0 && v.Status.ExitCode() == domain.ExitFailed && s.hasNodes()
	if !gone && v.Status != domain.TaskRecovering && !held {
		return Move{Kind: MoveRetire}, nil
	}
	err = a.Store.Judge(ctx, s.job.ID, s.task.Index, s.task.Attempt, v)
	if err == nil && v.Status == domain.TaskRecovering {
		metrics.Recovered(cmp.Or(v.Code, metrics.CauseLaunch))
	}
	return Move{}, err
}

// rest spares a job the dispatcher's sweep while all that its workflow does is wait for signals.
func (a *Activities) rest(ctx context.Context, job domain.ManagedJob) error {
	restless := func(t domain.ManagedTask) bool {
		return t.Status != domain.TaskRunning && (t.ClusterName != "" || job.Parallel && !t.Status.Finished())
	}
	lingering := !slices.ContainsFunc(job.Tasks, func(t domain.ManagedTask) bool { return t.Primary && !t.Status.Finished() })
	if lingering || job.Parallel && slices.ContainsFunc(job.Tasks, restless) {
		return nil
	}
	return a.Store.Rest(ctx, job)
}

// OpenAttempt records the attempt after the given one, and returns its launch; or "" if there is to be none.
func (a *Activities) OpenAttempt(ctx context.Context, ref TaskRef, after int) (request string, err error) {
	s, err := a.standing(ctx, ref)
	if err != nil || s.over() {
		return "", err
	}
	return a.open(ctx, s, after)
}

func (a *Activities) open(ctx context.Context, s standing, after int) (string, error) {
	return a.Store.OpenAttempt(ctx, s.job.ID, s.task.Index, after, domain.Params{
		RetryUntilUp: true, Previous: s.task.Placement, StayPut: s.recovery().Strategy == task.Failover,
		// So the nodes go back when the job ends, with or without us.
		Autostop: &domain.Autostop{Enabled: true, Down: true, WaitFor: domain.WaitForJobs},
	})
}

// Cancelling reports whether a task has been told to stop.
func (a *Activities) Cancelling(ctx context.Context, ref TaskRef) (bool, error) {
	job, err := a.Store.ManagedJob(ctx, ref.Job)
	return err == nil && job.Tasks[ref.Task].Status == domain.TaskCancelling, err
}

// Dismiss tells a task of a job group to stop, since the primary tasks have ended.
func (a *Activities) Dismiss(ctx context.Context, ref TaskRef) error {
	return a.Store.CancelTask(ctx, ref.Job, ref.Task, "The group's primary tasks have ended.")
}

// Retire makes sure that an attempt is over: nothing of it runs, its records are collected and its cluster is gone.
func (a *Activities) Retire(ctx context.Context, ref TaskRef, attempt int) error {
	defer heartbeat(ctx)()
	s, err := a.standing(ctx, ref)
	if err == nil && s.task.Attempt == attempt && s.task.ClusterName != "" {
		e := ending{domain.ReleaseDown, domain.ClusterTerminated, "Its managed job has no more use for it.", domain.JobCancelled, "the job was cancelled"}
		if held := s.cluster.Allocation; s.task.Status != domain.TaskCancelling && held != nil {
			e.jobs, e.reason = domain.JobFailedDriver, "its nodes were lost: "+held.Reason
		}
		err = a.endOrPurge(store.Witness(ctx), s.cluster, e, s.job.Purged)
	}
	return verdict(ctx, passing(err), redact.New(nil))
}
