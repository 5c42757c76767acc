package head

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// bystanderGrace is the least time that a rank has after another node's SIGTERM or end. No site will kill it for us.
const bystanderGrace = 30 * time.Second

// interruption is an end that comes from outside a job: a signal for its ranks, and SIGKILL after a grace.
type interruption struct {
	cause  domain.EndCause
	reason string
	signal agentapi.Signal
	grace  time.Duration
}

func (i *interruption) Error() string { return i.reason }

func (i *interruption) result() agentapi.Event {
	if i.cause == domain.CauseMaxDuration {
		return agentapi.Event{Status: domain.JobFailed, Cause: i.cause, Reason: i.reason}
	}
	return agentapi.Event{Status: domain.JobFailedDriver, Cause: i.cause, Reason: i.reason}
}

// interruption returns the first that the job has had, or nil.
func (j *job) interruption() *interruption {
	i, _ := errors.AsType[*interruption](context.Cause(j.interrupted))
	return i
}

// interrupt begins to end a job, under mu, unless something else has. It reports whether it did.
func (h *Head) interrupt(j *job, i interruption) bool {
	switch {
	case h.active[j.ID] == nil || j.cancelled.Err() != nil || j.interrupted.Err() != nil:
		return false
	case j.log == nil:
		if h.queue != nil {
			h.queue.Remove(j.ID)
		}
		h.finish(j, i.result())
		return false
	}
	j.interrupt(&i)
	if i.cause == domain.CauseTimeLimit || i.cause == domain.CauseMaxDuration {
		j.log.Note("%s; the job gets SIG%s, and %v to exit", i.reason, i.signal, i.grace)
	} else {
		j.log.Note("%s; the job is interrupted", i.reason)
	}
	return true
}

// warn is [Head.interrupt] for an end of our own making, of which the scheduler tells nobody.
// With steps, those that any task has started through the scheduler get the signal too.
func (h *Head) warn(j *job, cause domain.EndCause, reason string, grace time.Duration, steps bool) {
	signal := j.Managed.Warning()
	if h.interrupt(j, interruption{cause, reason, signal, grace}) && steps && h.steps != nil {
		go h.steps(signal)
	}
}

// Expire is [agentapi.Client.Expire].
func (h *Head) Expire(_ context.Context, e agentapi.Expiry) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expiry = cmp.Or(e.Reason, "the allocation is about to reach its time limit")
	first := true // of a worker's many jobs
	for _, id := range h.unfinished() {
		if j := h.active[id]; j.Managed != nil {
			h.warn(j, domain.CauseTimeLimit, h.expiry, max(e.Grace, 0), first)
			first = false
		}
	}
	h.advance()
	return nil
}

// watchFate waits for a node to be terminated or superseded.
func (h *Head) watchFate(node int, runner Runner) {
	var cause domain.EndCause
	err := retry(h.life, func() (err error) {
		cause, err = runner.AwaitFate(h.life)
		return err
	})
	if err == nil {
		h.befell(node, cause, nil)
	}
}

// befell acts on what has happened to a node. SIGTERM and a later attempt end the
// cluster. That its agent has ended concerns only the job that heard of it.
func (h *Head) befell(node int, cause domain.EndCause, heard *job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := interruption{cause: cause, signal: agentapi.SignalTerm}
	var last *agentapi.Event
	switch cause {
	case domain.CauseTerminated:
		i.reason = nodeName(node) + " was sent SIGTERM"
		h.startHooks(eventPreemption)
	case domain.CauseSuperseded:
		i.reason = lasting.ErrSuperseded.Error()
		last = &agentapi.Event{Kind: agentapi.EventReleased, Reason: i.reason, Down: h.idle.setting.Down}
	default:
		if i.reason, i.grace = fmt.Sprintf("the agent on %s has ended", nodeName(node)), bystanderGrace; heard != nil {
			h.interrupt(heard, i)
		}
		return
	}
	for _, id := range h.unfinished() {
		j := h.active[id]
		if cause == domain.CauseTerminated {
			if i.grace = bystanderGrace; j.Managed != nil {
				i.grace = max(i.grace, j.Managed.Grace)
			}
		}
		h.interrupt(j, i)
	}
	if h.fate == "" {
		h.fate = cause
		close(h.doomed)
	}
	h.close("", i.reason, last)
}

// Terminated reports whether the cluster is ending because a node was sent SIGTERM.
func (h *Head) Terminated() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fate == domain.CauseTerminated
}
