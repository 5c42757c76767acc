package activities

import (
	"context"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/progress"
)

// Deliver sends a request's files to its cluster and queues its job there, with
// the autostop setting. It returns the job's id, or 0 if there is nothing to run.
// It fails with ErrNotUp only if the job has not run and never will.
func (a *Activities) Deliver(ctx context.Context, requestID string) (jobID int, err error) {
	err = a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		start := time.Now()
		job, err := a.Store.JobOfRequest(ctx, w.ID)
		if err != nil {
			return err
		}
		if job == nil || job.Status == domain.JobInit {
			if job, err = a.deliver(ctx, w, job); err != nil {
				return err
			}
		}
		if job != nil {
			jobID = job.ID
		}
		if job != nil && w.managed == nil {
			progress.Done(ctx, start, "Job %d submitted to %s", job.ID, w.ClusterName)
		}
		return a.noteAutostop(ctx, w)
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
	if load.Job != nil && load.Job.Buckets != nil {
		if err := head.KnowsBuckets(ctx); err != nil {
			return nil, err
		}
	}
	if job == nil && !a.staged(w, held) {
		if err := a.syncNodes(ctx, w, load.mounts, held); err != nil {
			return nil, err
		}
	}
	if job, err = a.record(ctx, w, held, load.Job); err != nil {
		return nil, err
	}
	start := time.Now()
	err = head.Submit(ctx, load.Submission)
	if load.Job != nil {
		metrics.PhaseSubmit.Ended(held.Placement.Kind, start, err)
	}
	if domain.KindOf(err) == domain.ErrNotUp {
		return nil, passing(err) // the watcher is about to see the end
	}
	return job, err
}

// stage puts a launch's files on a site that has no nodes for it yet, and returns what its head agent is to run.
func (a *Activities) stage(ctx context.Context, w *work, held domain.Allocation, site infra.Stager) (agentapi.Submission, error) {
	load, err := a.cargo(w)
	if err != nil {
		return agentapi.Submission{}, err
	}
	job, err := a.Store.JobOfRequest(ctx, w.ID)
	if job == nil && err == nil {
		err = a.sync(ctx, w, load.mounts, 1, func(ctx context.Context, _ int) (infra.Disk, error) { return site.Stage(ctx, held) })
	}
	if err == nil {
		_, err = a.record(ctx, w, held, load.Job)
	}
	return load.Submission, err
}

func (a *Activities) staged(w *work, held domain.Allocation) bool {
	site, _ := a.Fleet.Site(held.Owner, held.Placement) // if there is none, it is no Stager
	_, stages := site.(infra.Stager)
	return stages && held.RequestID == w.ID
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

// noteAutostop records the setting that went to the head agent with a request, if one did.
func (a *Activities) noteAutostop(ctx context.Context, w *work) error {
	if w.cluster.Allocation == nil || w.managed != nil || w.cluster.Pool.ID != "" {
		return nil
	}
	load, err := a.cargo(w)
	if err != nil || load.Autostop == nil {
		return err
	}
	progress.Say(ctx, "  %s", load.Autostop)
	return a.Store.SetAutostop(ctx, w.ClusterID, *load.Autostop)
}
