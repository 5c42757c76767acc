package activities

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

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
	}
	brief := exec || w.Params.Fast && c.Allocation.RequestID != w.ID
	load.mounts = mountsOf(t, brief)

	job := &agentapi.Job{
		Name: t.Name, User: w.Owner.Name, NumNodes: t.NumNodes, Run: t.Run, Envs: t.Envs, Secrets: t.Secrets,
		CPUs: min(a.Fleet.Traits(c.Placement.Kind).JobCPUs, c.Placement.CPUs),
	}
	if !brief && !w.Params.NoSetup {
		job.Setup = t.Setup
	}
	if want.Accelerator != nil {
		if job.GPUs = want.Accelerator.Count; job.GPUs > 1 {
			job.GPUs = math.Ceil(job.GPUs)
		}
	}
	if job.Setup != "" || job.Run != "" {
		load.Job = job
	}
	return load, nil
}

// record gives a job, if there is one, its row and the ids that come from that.
func (a *Activities) record(ctx context.Context, w *work, held domain.Allocation, job *agentapi.Job) (*domain.Job, error) {
	if job == nil {
		return nil, nil
	}
	each := "CPU:" + domain.Number(job.CPUs)
	if job.GPUs > 0 {
		each = held.Placement.GPU + ":" + domain.Number(job.GPUs)
	}
	row, err := a.Store.AddJob(ctx, w.Request, held.ID, job.Name, fmt.Sprintf("%dx[%s]", job.NumNodes, each))
	if err != nil {
		return nil, err
	}
	stamp := strings.Replace(row.SubmittedAt.UTC().Format("2006-01-02-15-04-05.000000"), ".", "-", 1)
	job.ID, job.TaskID = row.ID, fmt.Sprintf("sky-%s_%s_%d", stamp, w.ClusterName, row.ID)
	return row, nil
}
