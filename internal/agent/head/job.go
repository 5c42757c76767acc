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
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// cancelWait is how long a cancelled job waits for a node to confirm the end of its rank.
	cancelWait = proc.Grace + 7*time.Second
	// quietOutage is how long a node may be out of reach before the log says so.
	quietOutage = 15 * time.Second
)

// cancellation is the cause of a job's cancelled context: the reason, which may be empty.
type cancellation string

func (c cancellation) Error() string { return string(c) }

type job struct {
	agentapi.Job
	started   bool // guarded by the head's mu
	cancelled context.Context
	cancel    context.CancelCauseFunc
	done      chan struct{} // closed once the result is journalled
}

func newJob(spec agentapi.Job) *job {
	j := &job{Job: spec, done: make(chan struct{})}
	j.cancelled, j.cancel = context.WithCancelCause(context.Background())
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
	e := &execution{Head: h, job: j, log: joblog.New(statedir.LogPath(h.config.StateDir, j.ID), h.journal.Wake)}
	result := e.stages(slots)
	size, loss := e.log.Close()
	result.LogSize, result.Reason = size, joinReasons(result.Reason, loss)

	h.mu.Lock()
	h.finish(j, result)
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
	if j.Setup != "" {
		if result = e.stage(agentapi.StageSetup, e.everywhere()); result.Status != domain.JobSucceeded || j.Run == "" {
			return result
		}
		if j.cancelled.Err() != nil {
			return agentapi.Event{Status: domain.JobCancelled, Reason: context.Cause(j.cancelled).Error()}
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

// exit is how one rank ended. With an error, the node could not run it.
type exit struct {
	rank, code int
	err        error
}

// stage runs one script in every slot. The first failure decides the result and ends the other ranks.
func (e *execution) stage(stage agentapi.Stage, slots []sched.Slot) agentapi.Event {
	cancelled := e.job.cancelled
	stopped, stop := context.WithCancel(cancelled)
	defer stop()
	exits := make(chan exit, len(slots))
	waiting := make([]string, len(slots)) // by rank: the node's name, until it has reported
	for rank, slot := range slots {
		waiting[rank] = nodeName(slot.Node)
		e.ranks.Go(func() {
			code, err := e.rank(stopped, e.rankSpec(e.job.Job, stage, slots, rank), slot.Node, rank)
			exits <- exit{rank, code, err}
		})
	}

	result := agentapi.Event{Status: domain.JobSucceeded, ExitCodes: slices.Repeat([]int{agentapi.ExitKilled}, len(slots))}
	fail := func(x exit) {
		switch {
		case result.Status != domain.JobSucceeded:
			return
		case cancelled.Err() != nil:
			result.Status, result.Reason = domain.JobCancelled, context.Cause(cancelled).Error()
		case x.err != nil:
			result.Status, result.Reason = domain.JobFailedDriver, fmt.Sprintf("%s could not run the job: %v", waiting[x.rank], x.err)
			e.log.Note("%s", result.Reason)
		default:
			result.Status, result.ExitCode = domain.JobFailed, &x.code
			result.Reason = fmt.Sprintf("%s exited with code %d on %s", stage, x.code, waiting[x.rank])
			if stage == agentapi.StageSetup {
				result.Status = domain.JobFailedSetup
			}
		}
		stop()
	}
	var giveUp <-chan time.Time
	for left, onCancel := len(slots), cancelled.Done(); left > 0; {
		select {
		case x := <-exits:
			if x.err == nil {
				result.ExitCodes[x.rank] = x.code
			}
			if x.err != nil || x.code != 0 {
				fail(x)
			}
			waiting[x.rank] = ""
			left--
		case <-onCancel:
			onCancel, giveUp = nil, time.After(cancelWait)
		case <-giveUp:
			fail(exit{})
			silent := strings.Join(strings.Fields(strings.Join(waiting, " ")), ", ")
			note := silent + " did not confirm the end of the job, which may still be running there"
			e.log.Note("%s", note)
			result.Reason = joinReasons(result.Reason, note)
			return result
		}
	}
	if result.Status == domain.JobSucceeded {
		result.ExitCode = new(0)
	}
	return result
}

// rank runs spec on a node and copies its output to the log. It outlasts any
// outage, and returns only when the rank has ended or the head has.
func (e *execution) rank(stopped context.Context, spec agentapi.RankSpec, node, rank int) (int, error) {
	ctx, runner := e.life, e.local
	if node > 0 {
		runner = e.peers[node-1]
	}
	defer context.AfterFunc(stopped, func() {
		_ = retry(ctx, func() error { return runner.StopRank(ctx, spec.ID) })
	})()

	var pid int
	err := e.persist(node, func() (err error) {
		// After an outage the stop must arrive first, or a cancelled script would run for a moment.
		if stopped.Err() != nil {
			if err := runner.StopRank(ctx, spec.ID); err != nil {
				return err
			}
		}
		pid, err = runner.StartRank(ctx, spec)
		return err
	})
	if err != nil {
		return 0, err
	}

	stream := e.log.Stream(e.prefix(e.job.Job, spec.ID.Stage, node, rank, pid))
	buf := make([]byte, agentapi.MaxPull)
	for pull := (agentapi.RankPull{ID: spec.ID}); ; {
		var out agentapi.RankOutput
		err := e.persist(node, func() (err error) {
			out, err = runner.PullRank(ctx, pull, buf)
			return err
		})
		if err != nil {
			return 0, err
		}
		if out.ExitCode != nil {
			return *out.ExitCode, nil
		}
		stream.Add(out.Data)
		pull.Offset += int64(len(out.Data))
	}
}

// persist retries a call to a node for as long as the head lives, and tells the log of a long outage.
func (e *execution) persist(node int, call func() error) error {
	var since time.Time
	told := false
	return retry(e.life, func() error {
		err := call()
		switch {
		case err == nil || told:
		case since.IsZero():
			since = time.Now()
		case time.Since(since) >= quietOutage:
			told = true
			e.log.Note("no contact with %s since %s (%v); the job waits for it", nodeName(node), since.UTC().Format(time.RFC3339), err)
		}
		return err
	})
}
