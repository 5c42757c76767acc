package activities

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

// The pause before a recovery grows with each recent attempt.
const (
	firstBackoff   = time.Second
	longestBackoff = 5 * time.Minute
	backoffFactor  = 1.6
	backoffJitter  = 0.4
	backoffMemory  = 30 * time.Minute
	// freeInterruptions is how many recent attempts a site may end before there is any pause.
	freeInterruptions = 5
)

// verdictOn says what follows from an attempt whose launch has failed, whose job has finished, or that was cancelled.
func (a *Activities) verdictOn(ctx context.Context, s standing) (store.Verdict, error) {
	var v store.Verdict
	if s.run != nil {
		if v.ExitCode = s.run.ExitCode; !s.run.StartedAt.IsZero() {
			v.Ran = max(0, s.run.EndedAt.Sub(s.run.StartedAt))
		}
	}
	switch {
	case s.run != nil && s.run.Status == domain.JobSucceeded: // even if a cancel came just after
		v.Status, v.Reason = domain.TaskSucceeded, "Every rank exited with 0."
	case s.task.Status == domain.TaskCancelling:
		v.Status, v.Reason = domain.TaskCancelled, s.task.Details
	case s.run == nil:
		v.Status, v.Reason = launchVerdict(s)
	default:
		return a.runVerdict(ctx, s, v)
	}
	return v, nil
}

// launchVerdict is for a launch that gave up, which one with no end of tries does only on a refusal or a mishap.
func launchVerdict(s standing) (domain.TaskStatus, string) {
	failure := cmp.Or(s.launch.Error, store.ErrInterrupted)
	switch failure.Kind {
	case domain.ErrNotUp, domain.ErrCancelled, domain.ErrDiskFull, domain.ErrInternal:
		return domain.TaskRecovering, "The launch did not get through: " + failure.Message
	}
	if s.task.StartedAt.IsZero() {
		return domain.TaskFailedPrechecks, failure.Message
	}
	return domain.TaskFailedNoResource, failure.Message
}

func (a *Activities) runVerdict(ctx context.Context, s standing, v store.Verdict) (store.Verdict, error) {
	run := s.run
	v.Status, v.Spends = s.policy().Judge(domain.JobChange{Status: run.Status, ExitCode: run.ExitCode, ExitCodes: run.ExitCodes, Cause: run.Cause})
	v.Code, v.Reason = string(run.Cause), run.Reason
	switch run.Cause {
	case domain.CauseTerminated, domain.CauseLost:
		held, err := a.Store.Allocation(ctx, run.AllocationID)
		if err != nil {
			return v, err
		}
		if held.Reason != "" && (run.Cause == domain.CauseLost || held.Handle != "") {
			v.Reason = held.Reason // the site's own words
		}
	case "":
		if run.ExitCode != nil {
			v.Code = "exit_code"
		}
	}
	v.Reason = fmt.Sprintf("Attempt %d ended: %s", s.attempt.Number, strings.TrimSuffix(cmp.Or(v.Reason, string(run.Status)), "."))
	limit := time.Duration(s.spec.Task.MaxDurationSeconds) * time.Second
	switch {
	case v.Status == domain.TaskRecovering && limit > 0 && s.task.Ran+v.Ran >= limit:
		v.Status, v.Code = domain.TaskFailed, string(domain.CauseMaxDuration)
		v.Reason += fmt.Sprintf("; its max_duration of %s is used up", limit)
	case v.Spends:
		v.Reason += fmt.Sprintf("; restart %d of %d", s.task.Restarts+1, s.recovery().MaxRestartsOnErrors)
	case v.Status == domain.TaskRecovering && run.ExitCode != nil:
		v.Reason += "; recover_on_exit_codes lists that"
	}
	v.Reason += "."
	return v, nil
}

// backoff returns the pause before the next attempt. A task that a site took its nodes from goes on at once.
func (a *Activities) backoff(ctx context.Context, s standing) (time.Duration, error) {
	const enough = 20 // to reach the longest
	attempts, err := a.Store.Attempts(ctx, s.job.ID, s.task.Index, s.task.Attempt-enough)
	recent := 0
	for _, attempt := range attempts {
		if time.Since(attempt.CreatedAt) < backoffMemory {
			recent++
		}
	}
	if s.run != nil && s.run.Cause != "" {
		recent -= freeInterruptions
	}
	if recent <= 0 {
		return 0, err
	}
	return jitter(min(time.Duration(float64(firstBackoff)*math.Pow(backoffFactor, float64(recent-1))), longestBackoff)), err
}

// jitter keeps jobs that failed together from trying again together.
func jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (1 + backoffJitter*(2*rand.Float64()-1))).Round(100 * time.Millisecond)
}
