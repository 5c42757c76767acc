package head

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/joblog"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agent/sched"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// cancelWait is how long a cancelled job waits for a node to confirm the end of its rank.
	cancelWait = proc.Grace + 7*time.Second
	// quietOutage is how long a node may be out of reach before the log says so.
	quietOutage = 15 * time.Second
	// hurryWait is how long the result of an interrupted job waits for a node
	// that is out of reach, or after SIGTERM for hooks and callbacks.
	hurryWait = 2 * time.Second
)

// cancellation is the cause of a job's cancelled context: the reason, which may be empty.
type cancellation string

func (c cancellation) Error() string { return string(c) }

type job struct {
	agentapi.Job
	log       *joblog.Log // nil until it leaves the queue; set under the head's mu
	cancelled context.Context
	cancel    context.CancelCauseFunc
	// interrupted ends, with an *interruption as its cause, when the job is told to end from outside.
	interrupted context.Context
	interrupt   context.CancelCauseFunc
	done        chan struct{} // closed once the result is journalled
}

func newJob(spec agentapi.Job) *job {
	j := &job{Job: spec, done: make(chan struct{})}
	j.cancelled, j.cancel = context.WithCancelCause(context.Background())
	j.interrupted, j.interrupt = context.WithCancelCause(context.Background())
	return j
}

// execution is a job that has left the queue.
type execution struct {
	*Head
	job   *job
	log   *joblog.Log
	ranks sync.WaitGroup // these may outlast the job, on a node that is out of reach
}

// execute takes a job from its start to its end.
func (h *Head) execute(j *job, slots []sched.Slot) {
	e := &execution{Head: h, job: j, log: j.log}
	var result agentapi.Event
	var hold time.Duration
	if j.Managed != nil {
		result, hold = e.attempt(slots)
	} else {
		result = e.flush(e.stages(slots))
	}
	if h.Terminated() { // so that what hooks and callbacks print is in the log, if they are quick
		hurried, cancel := context.WithTimeout(h.life, hurryWait)
		h.awaitChores(hurried)
		cancel()
	}
	size, loss := e.log.Close()
	result.LogSize, result.Reason = size, joinReasons(result.Reason, loss)

	h.mu.Lock()
	h.finish(j, result)
	if j.Managed != nil {
		h.idle.due = time.Now().Add(hold)
	}
	h.queue.SetupDone(j.ID)
	h.advance()
	h.mu.Unlock()

	// Its room is free only when every rank is known to be over.
	e.ranks.Wait()
	h.mu.Lock()
	h.queue.Remove(j.ID)
	h.advance()
	h.mu.Unlock()
}

func joinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(s string) bool { return s == "" }), "; ")
}

func (e *execution) stages(slots []sched.Slot) agentapi.Event {
	j := e.job
	result := agentapi.Event{Status: domain.JobSucceeded, ExitCode: new(0)}
	if j.Prepares() {
		if result = e.preparation(); result.Status != domain.JobSucceeded || j.Run == "" {
			return result
		}
		if result, ended := e.endedFromOutside(); ended {
			return result
		}
		e.mu.Lock()
		e.record(j, domain.JobRunning)
		e.queue.SetupDone(j.ID)
		e.advance()
		e.mu.Unlock()
	}
	if j.Run != "" {
		result = e.stage(agentapi.StageRun, slots)
	}
	return result
}

// endedFromOutside returns the result of a job that has been interrupted or cancelled.
func (e *execution) endedFromOutside() (agentapi.Event, bool) {
	if i := e.job.interruption(); i != nil {
		return i.result(), true
	}
	if cancelled := e.job.cancelled; cancelled.Err() != nil {
		return agentapi.Event{Status: domain.JobCancelled, Reason: context.Cause(cancelled).Error()}, true
	}
	return agentapi.Event{}, false
}

// stage runs one script in every slot. The first failure decides the result and ends the other
// ranks. An interruption overrides it, and leaves every rank its grace.
func (e *execution) stage(stage agentapi.Stage, slots []sched.Slot) agentapi.Event {
	j := e.job
	stopped, stop := context.WithCancel(j.cancelled)
	defer stop()
	type report struct {
		rank int
		exit
	}
	reports := make(chan report, len(slots))
	waiting := make([]string, len(slots)) // by rank: the node's name, until it has reported
	for rank, slot := range slots {
		waiting[rank] = nodeName(slot.Node)
		e.ranks.Go(func() { reports <- report{rank, e.rank(stopped, stage, slots, rank)} })
	}

	result, codes := agentapi.Event{Status: domain.JobSucceeded, ExitCode: new(0)}, slices.Repeat([]int{agentapi.ExitKilled}, len(slots))
	var giveUp <-chan time.Time
	for left, onCancel, onInterrupt := len(slots), j.cancelled.Done(), j.interrupted.Done(); left > 0; {
		select {
		case x := <-reports:
			left--
			if x.unreachable() {
				continue
			}
			if x.err == nil {
				codes[x.rank] = x.code
			}
			if (x.err != nil || x.code != 0) && result.Status == domain.JobSucceeded && j.interruption() == nil {
				result = e.failure(stage, waiting[x.rank], x.exit)
				stop()
			}
			waiting[x.rank] = ""
		case <-onInterrupt:
			if onInterrupt = nil; giveUp == nil && j.interruption().cause != domain.CauseTerminated {
				giveUp = time.After(j.interruption().grace + cancelWait)
			}
		case <-onCancel:
			onCancel, giveUp = nil, time.After(cancelWait)
		case <-giveUp:
			left = 0
		}
	}

	// While a node is silent, a failure elsewhere may be only the echo of its loss.
	silent := strings.Join(strings.Fields(strings.Join(waiting, " ")), ", ")
	if outside, ended := e.endedFromOutside(); ended && (silent != "" || outside.Cause != "") {
		result = outside
	}
	if silent != "" {
		note := silent + " did not confirm the end of the job, which may still be running there"
		e.log.Note("%s", note)
		result.Reason = joinReasons(result.Reason, note)
	}
	result.ExitCodes = codes
	return result
}

// failure is the result that follows from a stage's first bad exit.
func (e *execution) failure(stage agentapi.Stage, node string, x exit) agentapi.Event {
	if result, ended := e.endedFromOutside(); ended {
		return result
	}
	if x.err != nil {
		return e.fault("%s could not run the job: %v", node, x.err)
	}
	result := agentapi.Event{Status: domain.JobFailed, ExitCode: &x.code, Reason: fmt.Sprintf("%s exited with code %d on %s", stage, x.code, node)}
	if x.oom {
		result.Reason = "OOMKilled: " + result.Reason + ", which ran out of memory; ask for more, or use less"
		e.log.Note("%s", result.Reason)
	}
	if stage == agentapi.StageFetch {
		result.Reason = node + " could not copy or mount a bucket; the log says why"
	}
	if stage != agentapi.StageRun {
		result.Status = domain.JobFailedSetup
	}
	return result
}

// fault is the result of a job that could not be run. The log gets the reason too.
func (e *execution) fault(format string, args ...any) agentapi.Event {
	e.log.Note(format, args...)
	return agentapi.Event{Status: domain.JobFailedDriver, Reason: fmt.Sprintf(format, args...)}
}

// rank runs one rank of a stage and copies its output to the log. Unless the job is
// interrupted it outlasts any outage, and returns only when the rank has ended or the head has.
func (e *execution) rank(stopped context.Context, stage agentapi.Stage, slots []sched.Slot, rank int) exit {
	j, node := e.job, slots[rank].Node
	spec, runner := e.rankSpec(j.Job, stage, slots, rank), e.runner(node)
	defer context.AfterFunc(j.interrupted, func() {
		warning := agentapi.RankWarning{ID: spec.ID, Signal: j.interruption().signal, Grace: j.interruption().grace}
		_ = retry(e.life, func() error { return runner.WarnRank(e.life, warning) })
	})()
	told := false
	x := script{
		spec: spec, runner: runner, stopped: stopped,
		output: func(pid int) func([]byte) bool { return e.log.Stream(e.prefix(j.Job, stage, node, rank, pid)).Add },
		persist: func(since time.Time, err error) bool {
			if !told && time.Since(since) >= quietOutage {
				told = true
				e.log.Note("no contact with %s since %s (%v); the job waits for it", nodeName(node), since.UTC().Format(time.RFC3339), err)
			}
			return j.interruption() == nil || time.Since(since) < hurryWait
		},
	}.run(e.life)
	if x.cause != "" {
		e.befell(node, x.cause, j)
	}
	return x
}
