package head

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agent/sched"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// overtimeGrace is the most that a job has to exit once its max_duration is up.
	overtimeGrace   = 10 * time.Second
	callbackTimeout = time.Minute
	tidyWait        = 2 * time.Second
)

// attempt takes a managed job from the fence to its last callback. It also returns how long the nodes are to be kept.
func (e *execution) attempt(slots []sched.Slot) (result agentapi.Event, hold time.Duration) {
	m := e.job.Managed
	folder := lasting.Open(e.config, m.AttemptID())
	var greeted <-chan struct{}
	result, ready := e.prepare(folder, slots)
	if ready {
		greeting := "STARTED"
		if m.Attempt > 1 {
			greeting = "RECOVERED"
		}
		greeted = e.callback(greeting, slots, nil)
		result = e.flush(e.stagesInTime(slots))
	}
	if result.Cause == domain.CauseSuperseded {
		return result, 0 // the task is the later attempt's to speak for
	}

	next, _ := m.Policy.Judge(domain.JobChange{Status: result.Status, ExitCode: result.ExitCode, ExitCodes: result.ExitCodes, Cause: result.Cause})
	if next == domain.TaskRecovering && e.job.cancelled.Err() != nil {
		next = domain.TaskCancelled
	}
	status := next
	if next.ExitCode() == domain.ExitFailed { // SkyPilot tells a callback of no kinds of failure
		status = domain.TaskFailed
	}
	if told := e.callback(string(status), slots, greeted); told != nil {
		select {
		case <-told:
		case <-e.doomed:
		}
	}

	if len(e.job.Slots) > 0 { // its processes are gone, and the worker may go on for months
		if next.Finished() {
			ctx, cancel := context.WithTimeout(e.life, tidyWait)
			defer cancel()
			folder.Tidy(ctx)
		}
		return result, 0
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if next.Finished() {
		e.spent = append(e.spent, folder)
	}
	if next.ExitCode() == domain.ExitFailed && m.Hold > 0 && !e.closing && e.job.cancelled.Err() == nil {
		e.log.Note("the job has failed, and keeps its nodes for %v; to look around, run `aloft jobs ssh %d`", m.Hold, m.JobID)
		hold = m.Hold
	}
	return result, hold
}

// prepare waits until the attempt may start. If it may not, it returns the job's result.
func (e *execution) prepare(folder lasting.Attempt, slots []sched.Slot) (result agentapi.Event, ready bool) {
	ctx, cancel := context.WithCancel(e.job.cancelled)
	defer cancel()
	defer context.AfterFunc(e.job.interrupted, cancel)()

	group := e.job.Managed.Group
	if e.config.Lasting == "" {
		if group != nil {
			return e.fault("the tasks of a job group find one another through shared storage, and this site has none; run the group elsewhere"), false
		}
		if b := e.job.Buckets; b == nil || b.Checkpoints == nil {
			e.log.Note("this site has no lasting storage, so $ALOFT_CHECKPOINT_DIR will not survive a recovery")
		}
	}
	var err error
	if len(e.job.Slots) == 0 || e.job.Managed.Attempt > 1 { // a first attempt has none to stop, and its nodes look for later ones
		err = folder.Claim(ctx, func() { e.log.Note("waiting for an earlier attempt to stop") })
	}
	if err == nil && group != nil {
		err = e.meet(ctx, folder, slots)
	}
	if errors.Is(err, lasting.ErrSuperseded) {
		e.befell(0, domain.CauseSuperseded, e.job)
	}
	if result, ended := e.endedFromOutside(); ended {
		return result, false
	}
	if err != nil {
		return e.fault("cannot prepare %s: %v", folder.Checkpoints(), err), false
	}
	return result, true
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]`)

// meet waits for the other tasks of the group, and adds their addresses to the job's variables.
func (e *execution) meet(ctx context.Context, folder lasting.Attempt, slots []sched.Slot) error {
	m := e.job.Managed
	ips := make([]string, len(slots))
	for rank, slot := range slots {
		ips[rank] = e.nodes[slot.Node].IP
	}
	found, err := folder.Meet(ctx, m.Group.Tasks[m.TaskIndex], ips, m.Group.Tasks, func(missing []string) {
		e.log.Note("waiting for the rest of the job group: %s", strings.Join(missing, ", "))
	})
	if err != nil {
		return err
	}
	env := map[string]string{}
	maps.Copy(env, e.job.Envs)
	env["SKYPILOT_JOBGROUP_NAME"], env["ALOFT_GROUP_DIR"] = m.Group.Name, folder.Group()
	for _, name := range m.Group.Tasks {
		env["ALOFT_TASK_"+notInVariable.ReplaceAllString(strings.ToUpper(name), "_")+"_IPS"] = strings.Join(found[name], "\n")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.job.Envs = env; e.hooks.job.ID == e.job.ID {
		e.hooks.job.Envs = env
	}
	return nil
}

// stagesInTime runs the job's stages under its max_duration.
func (e *execution) stagesInTime(slots []sched.Slot) agentapi.Event {
	if m := e.job.Managed; m.MaxDuration > 0 {
		defer time.AfterFunc(m.MaxDuration, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			alone := len(e.job.Slots) == 0 // or else the steps may be its neighbours'
			e.warn(e.job, domain.CauseMaxDuration, "the task has used up its max_duration", min(m.Grace, overtimeGrace), alone)
		}).Stop()
	}
	return e.stages(slots)
}

// callback starts the task's event_callback, once after is closed, unless that is nil.
// What it returns is closed when the callback is over, and is nil if the task has none.
func (e *execution) callback(status string, slots []sched.Slot, after <-chan struct{}) <-chan struct{} {
	m := e.job.Managed
	if m.Callback == "" {
		return nil
	}
	spec := e.rankSpec(e.job.Job, agentapi.StageRun, slots, 0)
	spec.ID.Stage, spec.Script = agentapi.Stage("callback-"+status), m.Callback
	maps.Copy(spec.Env, map[string]string{
		"JOB_ID": strconv.Itoa(m.JobID), "JOB_STATUS": status, "CLUSTER_NAME": e.config.ClusterName,
		"TASK_NAME": m.TaskName, "TASK_ID": strconv.Itoa(m.TaskIndex), "EVENT_TYPE": "Spot",
	})
	done := make(chan struct{})
	e.mu.Lock()
	e.chores = append(e.chores, done)
	e.mu.Unlock()
	go func() {
		defer close(done)
		if after != nil {
			<-after
		}
		e.chore("event_callback", 0, spec, callbackTimeout, e.log)
	}()
	return done
}

// Tidy removes what finished attempts have no use for in lasting storage. It is for when no process of the cluster is left.
func (h *Head) Tidy() {
	ctx, cancel := context.WithTimeout(context.Background(), tidyWait)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, folder := range h.spent {
		folder.Tidy(ctx)
	}
}
