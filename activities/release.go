package activities

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// farewellTimeout bounds the head agent's chance to end its jobs in good order. Hooks have their own time.
	farewellTimeout = 20 * time.Second
	// purgeTimeout is how long a purge tries to clean up before it forgets the cluster.
	purgeTimeout = 30 * time.Second
)

// ending is how and why a cluster loses its nodes.
type ending struct {
	how    domain.Release
	status domain.ClusterStatus
	event  string
	jobs   domain.JobStatus // for those that have not finished
	reason string           // for them too
}

// Release carries out a stop or a down.
func (a *Activities) Release(ctx context.Context, requestID string) error {
	return a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		e := ending{domain.ReleaseDown, domain.ClusterTerminated, "Taken down by " + w.Owner.Name + ".", domain.JobCancelled, "the cluster was taken down"}
		doing, done := "Taking down %s", "Cluster %s is down"
		if w.Name == domain.RequestStop {
			if err := exists(w.cluster); err != nil {
				return err
			}
			e = ending{domain.ReleaseStop, domain.ClusterStopped, "Stopped by " + w.Owner.Name + ".", domain.JobCancelled, "the cluster was stopped"}
			doing, done = "Stopping %s", "Cluster %s is stopped"
		}
		start := progress.Phase(ctx, doing, w.ClusterName)
		if err := a.endOrPurge(ctx, w.cluster, e, w.Params.Purge); domain.KindOf(err) == domain.ErrForbidden {
			return err // a wrong code, say
		} else if err != nil {
			return passing(err)
		}
		progress.Done(ctx, start, done, w.ClusterName)
		return nil
	})
}

// endOrPurge ends a cluster. With purge it tries once, and forgets the cluster whatever comes of that.
func (a *Activities) endOrPurge(ctx context.Context, c domain.Cluster, e ending, purge bool) error {
	if !purge {
		return a.end(ctx, c, e)
	}
	try, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	err := a.end(try, c, e)
	if err == nil || store.Faltered(ctx) {
		return err
	}
	progress.Warn(ctx, "Forgetting %s, though something of it may be left: %v", c.Name, err)
	if c.Allocation != nil {
		a.Fleet.HangUp(c.Allocation.ID)
		if err := a.Store.Released(ctx, c.Allocation.ID, e.jobs, e.reason); err != nil {
			return err
		}
	}
	return a.Store.Vacate(ctx, c.ID, e.status, e.event+" Purged without cleaning up.")
}

// Settle clears away an allocation that ended by itself, and gives its cluster the status that follows.
func (a *Activities) Settle(ctx context.Context, clusterID string) error {
	defer heartbeat(ctx)()
	return verdict(ctx, passing(a.settle(ctx, clusterID)), redact.New(nil))
}

func (a *Activities) settle(ctx context.Context, clusterID string) error {
	c, err := a.Store.Cluster(ctx, clusterID)
	if err != nil || c.Allocation == nil || c.Allocation.State.Live() {
		return err
	}
	// Only the journal tells an autostop from a loss.
	if err := a.vacate(ctx, *c.Allocation, domain.JobFailedDriver, "its nodes were lost: "+c.Allocation.Reason); err != nil {
		return err
	}
	held, err := a.Store.Allocation(ctx, c.Allocation.ID)
	if err != nil {
		return err
	}
	files := "Its files are kept"
	if a.Fleet.Traits(held.Placement.Kind).Fleeting {
		files = "Its files went with them"
	}
	e := ending{how: domain.ReleaseStop, status: domain.ClusterInit, event: fmt.Sprintf("Lost its nodes: %s. %s.", held.Reason, files)}
	switch held.SelfRelease {
	case domain.ReleaseDown:
		e = ending{how: domain.ReleaseDown, status: domain.ClusterTerminated, event: "Taken down by autostop."}
	case domain.ReleaseStop:
		e = ending{how: domain.ReleaseStop, status: domain.ClusterStopped, event: "Stopped by autostop."}
	}
	return a.clear(ctx, c, e)
}

// Undo takes back what an order that failed or was cancelled has done: the nodes that it got, or the job that it queued.
func (a *Activities) Undo(ctx context.Context, requestID string, failure domain.Error) error {
	return a.with(ctx, requestID, func(ctx context.Context, w *work) error {
		held := w.cluster.Allocation
		if leaving, err := a.leaving(ctx, w.ClusterID); err != nil || leaving || held == nil || w.managed != nil && w.managed.job.Purged {
			return err // what comes next gives the nodes back
		}
		if held.RequestID == w.ID {
			return a.abandon(ctx, w.cluster, "The launch was undone: "+failure.Message)
		}
		job, err := a.Store.JobOfRequest(ctx, w.ID)
		if job == nil || held.State != domain.AllocationRunning {
			return err
		}
		if err := a.cancel(ctx, *held, []int{job.ID}); err != nil {
			return passing(err)
		}
		_, err = a.Store.DropJob(ctx, *job) // if the agent never had it
		return err
	})
}

// abandon gives back the nodes of a launch that did not succeed. Files from before it are kept.
func (a *Activities) abandon(ctx context.Context, c domain.Cluster, why string) error {
	e := ending{domain.ReleaseDown, domain.ClusterInit, why, domain.JobCancelled, "its launch was undone"}
	if c.EverUp {
		e.how, e.status = domain.ReleaseStop, domain.ClusterStopped
	}
	return passing(a.end(ctx, c, e)) // or they would leak
}

// end gives a cluster's nodes back.
func (a *Activities) end(ctx context.Context, c domain.Cluster, e ending) error {
	if held := c.Allocation; held != nil {
		if held.State == domain.AllocationRunning {
			if err := a.farewell(ctx, *held, e); err != nil {
				return err
			}
		}
		if err := a.vacate(ctx, *held, e.jobs, e.reason); err != nil {
			return err
		}
	}
	return a.clear(ctx, c, e)
}

// farewell lets the head agent end its jobs and its peers. If it cannot, the site
// will, so this fails only on what would stop that too: the login.
func (a *Activities) farewell(ctx context.Context, held domain.Allocation, e ending) error {
	if err := a.Fleet.Login(ctx, infra.LoginOf(held)); err != nil {
		return err
	}
	dial, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	head, err := a.Fleet.Agent(dial, held, 0)
	if err == nil {
		err = head.Farewell(ctx, e.how, e.reason, farewellTimeout)
	}
	if err != nil {
		a.Log.Info("the head agent did not shut down by itself", zap.String("cluster", held.ClusterName), zap.Error(err))
	}
	return nil
}

// vacate ends all that runs of an allocation, and collects its records.
func (a *Activities) vacate(ctx context.Context, held domain.Allocation, jobs domain.JobStatus, reason string) error {
	if held.State == domain.AllocationReleased {
		return nil
	}
	site, err := a.Fleet.Site(held.Owner, held.Placement)
	if err != nil {
		return err
	}
	if err := site.Release(ctx, held); err != nil {
		return err
	}
	if err := a.collectRemains(ctx, held); err != nil {
		return err
	}
	defer a.Fleet.HangUp(held.ID)
	return a.Store.Released(ctx, held.ID, jobs, reason)
}

func (a *Activities) collectRemains(ctx context.Context, held domain.Allocation) error {
	site, err := a.Fleet.Site(held.Owner, held.Placement)
	if err != nil {
		return err
	}
	remains, err := site.Remains(ctx, held)
	if err != nil {
		return passing(err)
	}
	return passing(a.Collector.Drain(ctx, held.ID, remains))
}

// clear deletes what an ending leaves no use for, and records the cluster's new status.
func (a *Activities) clear(ctx context.Context, c domain.Cluster, e ending) error {
	if c.Placement != nil {
		site, err := a.Fleet.Site(c.Owner.ID, *c.Placement)
		if err != nil {
			return err
		}
		// After a pause, another worker may have cleared it and launched into the same folder.
		if err := a.Store.CheckLease(ctx); err != nil {
			return err
		}
		if err := site.Clear(ctx, c, e.how); err != nil {
			return err
		}
	}
	return a.Store.Vacate(ctx, c.ID, e.status, e.event)
}
