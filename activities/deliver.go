package activities

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

// Deliver sends a request's files to its cluster and queues its job there, with
// the autostop setting. It returns the job's id, or 0 if there is nothing to run.
// It fails with ErrNotUp only if the job has not run and never will.
func (a *Activities) Deliver(ctx context.Context, requestID string) (jobID int, err error) {
	err = a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		job, err := a.Store.JobOfRequest(ctx, w.ID)
		if err == nil && (job == nil || job.Status == domain.JobInit) {
			job, err = a.deliver(ctx, w, job)
		}
		if job != nil {
			jobID = job.ID
		}
		return err
	})
	return jobID, err
}

// deliver takes up from the job that an earlier attempt recorded, if there is one: then the files are there.
func (a *Activities) deliver(ctx context.Context, w *work, job *domain.Job) (*domain.Job, error) {
	held, err := running(w.cluster)
	if err != nil && job != nil {
		return a.fate(ctx, *job, err)
	} else if err != nil {
		return nil, err
	}
	load, err := a.cargo(w)
	if err != nil {
		return nil, err
	}
	head, err := a.head(ctx, held)
	if err != nil {
		return nil, err
	}
	if job == nil {
		if err := a.sync(ctx, w, load.mounts, held.Placement.Nodes, func(ctx context.Context, rank int) (infra.Disk, error) {
			return a.Fleet.Agent(ctx, held, rank)
		}); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	if job, err = a.record(ctx, w, held, load.Job); err != nil {
		return nil, err
	}
	if err := head.Submit(ctx, load.Submission); domain.KindOf(err) == domain.ErrNotUp {
		return nil, passing(err) // the watcher is about to see the end
	} else if err != nil {
		return nil, err
	}
	if job != nil {
		progress.Done(ctx, start, "Job %d submitted to %s", job.ID, w.ClusterName)
	}
	return job, a.noteAutostop(ctx, w.ClusterID, load.Autostop)
}

// running returns the allocation of a cluster that is up.
func running(c domain.Cluster) (domain.Allocation, error) {
	if err := exists(c); err != nil {
		return domain.Allocation{}, err
	}
	if c.Allocation == nil || c.Allocation.State != domain.AllocationRunning {
		return domain.Allocation{}, c.NotUp()
	}
	return *c.Allocation, nil
}

// head connects to an allocation's head agent and makes sure that it knows its peers.
func (a *Activities) head(ctx context.Context, held domain.Allocation) (*agentapi.Client, error) {
	head, err := a.Fleet.Agent(ctx, held, 0)
	if err != nil {
		return nil, err
	}
	nodes := make([]agentapi.Node, len(held.Nodes))
	for i, n := range held.Nodes {
		nodes[i] = agentapi.Node{Addr: n.Addr, IP: n.IP, CPUs: held.Placement.CPUs, GPUs: n.GPUs}
	}
	return head, passing(head.Join(ctx, nodes))
}

// fate finds out, from the journal of an allocation that has ended, whether a job reached it.
func (a *Activities) fate(ctx context.Context, job domain.Job, notUp error) (*domain.Job, error) {
	held, err := a.Store.Allocation(ctx, job.AllocationID)
	if err != nil {
		return nil, err
	}
	if err := a.collectRemains(ctx, held); err != nil {
		return nil, err
	}
	if dropped, err := a.Store.DropJob(ctx, job); err != nil || !dropped {
		return &job, err
	}
	return nil, notUp
}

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

func (a *Activities) noteAutostop(ctx context.Context, clusterID string, setting *domain.Autostop) error {
	if setting == nil {
		return nil
	}
	progress.Say(ctx, "  %s", setting)
	return a.Store.SetAutostop(ctx, clusterID, *setting)
}
