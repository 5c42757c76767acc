package activities

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// cargo is what a request has for its cluster.
type cargo struct {
	agentapi.Submission
	mounts []mount
}

func (a *Activities) cargo(w *work) (cargo, error) {
	load := cargo{Submission: agentapi.Submission{Autostop: w.Params.Autostop}}
	t, c := w.task(), w.cluster
	if t == nil {
		return load, nil
	}
	exec := w.Name == domain.RequestExec
	var want task.Resources
	var err error
	if c.TaskID == w.TaskID {
		want = t.Candidates[c.Placement.Candidate]
	} else if want, err = fit(c, t, exec); err != nil {
		return load, err
	}
	if !exec {
		load.Autostop = cmp.Or(load.Autostop, want.Autostop)
		if err := a.Fleet.CanStop(*c.Placement); err != nil && load.Autostop.Stops() {
			return load, err
		}
		load.Hooks = []agentapi.Hook{}
		for _, h := range t.AllHooks(want) {
			load.Hooks = append(load.Hooks, agentapi.Hook{Run: h.Run, Events: h.Events, Timeout: time.Duration(h.TimeoutSeconds) * time.Second})
		}
	}
	if !exec && c.Pool.ID != "" {
		load.Grace = new(graceOf(want.JobRecovery))
	}
	brief := exec || w.Params.Fast && c.Allocation.RequestID != w.ID
	load.mounts = mountsOf(t, brief)

	job := &agentapi.Job{
		Name: t.Name, User: w.Owner.Name, Request: w.origin(), NumNodes: t.NumNodes, Run: t.Run, Envs: t.Envs, Secrets: t.Secrets,
		CPUs: min(a.Fleet.Traits(c.Placement.Kind).JobCPUs, c.Placement.CPUs),
	}
	fetched, buckets, err := bucketsOf(w, brief)
	if err != nil {
		return load, err
	}
	load.mounts, job.Buckets = append(load.mounts, fetched...), buckets
	if !brief && !w.Params.NoSetup {
		job.Setup = t.Setup
	}
	if want.Accelerator != nil {
		if job.GPUs = want.Accelerator.Count; job.GPUs > 1 {
			job.GPUs = math.Ceil(job.GPUs)
		}
	}
	if w.managed != nil {
		job.Managed = a.manage(*w.managed)
	}
	if job.Prepares() || job.Run != "" {
		load.Job = job
	}
	return load, nil
}

// How a managed task is warned of a time limit, unless it says.
const (
	defaultSignal = "TERM"
	defaultGrace  = time.Minute
)

func graceOf(r *task.JobRecovery) time.Duration {
	if r == nil || r.GraceSeconds == nil {
		return defaultGrace
	}
	return time.Duration(*r.GraceSeconds) * time.Second
}

// manage returns what the agents must know of an attempt.
func (a *Activities) manage(s standing) *agentapi.Managed {
	m := &agentapi.Managed{
		JobID: s.job.ID, TaskIndex: s.task.Index, TaskName: s.task.Name, Attempt: s.task.Attempt,
		Key:    s.job.Key(),
		Signal: cmp.Or(s.recovery().WarningSignal, defaultSignal), Grace: graceOf(new(s.recovery())), Policy: s.policy(), Hold: s.job.HoldOnFailure,
	}
	if limit := time.Duration(s.spec.Task.MaxDurationSeconds) * time.Second; limit > 0 {
		m.MaxDuration = max(limit-s.task.Ran, time.Millisecond)
	}
	if !a.CallbackOnServer || s.job.Owner.Role != domain.RoleAdmin {
		m.Callback = s.spec.Task.EventCallback
	}
	if s.job.Parallel {
		m.Group = &agentapi.Group{Name: s.job.Name}
	}
	for _, t := range s.job.Tasks {
		m.TaskIDs = append(m.TaskIDs, s.job.TaskID(t.Index))
		if m.Group != nil {
			m.Group.Tasks = append(m.Group.Tasks, t.Name)
		}
	}
	return m
}

// record gives a job, if there is one, its row and the ids that come from that.
func (a *Activities) record(ctx context.Context, w *work, held domain.Allocation, job *agentapi.Job) (*domain.Job, error) {
	if job == nil {
		return nil, nil
	}
	row, err := a.Store.AddJob(ctx, w.Request, held.ID, job.Name, domain.JobSize(domain.Need{Nodes: job.NumNodes, CPUs: job.CPUs, GPUs: job.GPUs}, held.Placement.GPU))
	if err != nil {
		return nil, err
	}
	job.ID, job.TaskID = row.ID, fmt.Sprintf("sky-%s_%s_%d", domain.Stamp(row.SubmittedAt), w.ClusterName, row.ID)
	if m := job.Managed; m != nil {
		job.TaskID = m.TaskIDs[m.TaskIndex]
	}
	return row, nil
}
