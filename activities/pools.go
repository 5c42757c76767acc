package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/store"
)

// HostWork is what a deploy or a teardown has to do.
type HostWork struct {
	Pools  []string  `json:"pools,omitempty"`
	Enrol  []HostRef `json:"enrol,omitempty"`
	Retire []HostRef `json:"retire,omitempty"`
}

// HostRef names a host of a pool.
type HostRef struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (w *HostWork) add(h domain.Host, leaving bool) {
	if !slices.Contains(w.Pools, h.Pool) {
		w.Pools = append(w.Pools, h.Pool)
	}
	if leaving {
		w.Retire = append(w.Retire, HostRef{h.ID, h.Name})
	} else {
		w.Enrol = append(w.Enrol, HostRef{h.ID, h.Name})
	}
}

// poolStep runs do for a deploy or a teardown, until that is cancelled.
func (a *Activities) poolStep(ctx context.Context, requestID string, do func(context.Context, *work, infra.Pooler) error) error {
	return a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		pooler, err := a.Fleet.Pooler()
		if err != nil {
			return err
		}
		ctx, stop := a.untilCancelled(ctx, w.ID)
		defer stop()
		return do(ctx, w, pooler)
	})
}

// PlanDeploy brings the store's hosts into line with the pools' definitions.
func (a *Activities) PlanDeploy(ctx context.Context, requestID string) (todo HostWork, err error) {
	err = a.poolStep(ctx, requestID, func(ctx context.Context, w *work, pooler infra.Pooler) error {
		if err := a.Store.Begin(ctx, w.ID); err != nil {
			return err
		}
		pools, err := pooler.Pools(ctx, w.Params.Names)
		if err != nil {
			return err
		}
		if err := a.Store.DeployPools(ctx, w.Request, pools); err != nil {
			return err
		}
		for _, pool := range pools {
			hosts, err := a.Store.Hosts(ctx, pool.Name)
			if err != nil {
				return err
			}
			for _, h := range hosts {
				todo.add(h, h.Leaving)
			}
		}
		progress.Phase(ctx, "Deploying %s", strings.Join(todo.Pools, ", "))
		return nil
	})
	return todo, err
}

// PlanTeardown closes the hosts to new clusters and, if it is forced, begins to end those that they have.
func (a *Activities) PlanTeardown(ctx context.Context, requestID string) (todo HostWork, err error) {
	err = a.poolStep(ctx, requestID, func(ctx context.Context, w *work, _ infra.Pooler) error {
		if err := a.Store.Begin(ctx, w.ID); err != nil {
			return err
		}
		hosts, err := a.Store.CondemnHosts(ctx, w.Params)
		if err != nil {
			return err
		}
		for _, h := range hosts {
			todo.add(h, true)
			for _, seat := range h.Tenants() {
				if err := a.evict(ctx, w.Request, h, seat); err != nil {
					return err
				}
			}
		}
		if len(hosts) == 0 {
			progress.Say(ctx, "No host is deployed there, so there is nothing to take down.")
		}
		return nil
	})
	return todo, err
}

// evict has a cluster taken down, or a managed job go elsewhere.
func (a *Activities) evict(ctx context.Context, teardown domain.Request, h domain.Host, seat domain.Seat) error {
	if seat.Rank == 0 {
		progress.Say(ctx, "  Ending %s on %s", seat, h.Name)
	}
	if seat.JobID != 0 {
		if seat.Released {
			return nil
		}
		return a.Store.Observe(ctx, seat.AllocationID, domain.Observation{
			State: domain.AllocationEnded, Reason: fmt.Sprintf("%s took %s out of its pool", teardown.Owner.Name, h.Name),
		})
	}
	gone := errors.New("another cluster has its name by now")
	_, err := a.Store.AdmitOrder(ctx, store.Admission{Request: domain.Request{
		ID:   uuid.NewSHA1(uuid.Nil, []byte(teardown.ID+seat.ClusterID)).String(), // the same at each try, and for each node
		Name: domain.RequestDown, Owner: teardown.Owner, Workspace: teardown.Workspace, ClusterName: seat.ClusterName,
	}}, func(c domain.Cluster) error {
		if c.ID != seat.ClusterID {
			return gone
		}
		return nil
	})
	if errors.Is(err, gone) || domain.KindOf(err) == domain.ErrNoCluster {
		return nil
	}
	return err
}

// EnrolHost makes one host ready. If it cannot, it says so and succeeds: the others go on.
func (a *Activities) EnrolHost(ctx context.Context, requestID string, host HostRef) error {
	return a.poolStep(ctx, requestID, func(ctx context.Context, _ *work, pooler infra.Pooler) error {
		return hostOutcome(ctx, host, pooler.Enrol(ctx, host.ID))
	})
}

// RetireHost is like [Activities.EnrolHost] for one that is leaving.
func (a *Activities) RetireHost(ctx context.Context, requestID string, host HostRef) error {
	return a.poolStep(ctx, requestID, func(ctx context.Context, w *work, pooler infra.Pooler) error {
		return hostOutcome(ctx, host, pooler.Retire(ctx, host.ID, w.Params.Force))
	})
}

func hostOutcome(ctx context.Context, host HostRef, err error) error {
	if err != nil && store.Faltered(ctx) {
		return err
	} else if err != nil && ctx.Err() == nil {
		progress.Fail(ctx, "%s: %v", host.Name, err)
	}
	return ctx.Err()
}

// ConcludeDeploy says what the pools have. It fails if one is left with no host to use.
func (a *Activities) ConcludeDeploy(ctx context.Context, requestID string, pools []string) error {
	return a.poolStep(ctx, requestID, func(ctx context.Context, w *work, pooler infra.Pooler) error {
		sites, err := a.recordPools(ctx, w, pooler)
		if err != nil {
			return err
		}
		var failures []string
		for _, site := range slices.DeleteFunc(sites, func(s domain.Site) bool { return !slices.Contains(pools, s.Name) }) {
			hosts, err := a.Store.Hosts(ctx, site.Name)
			if err != nil {
				return err
			}
			hosts = slices.DeleteFunc(hosts, func(h domain.Host) bool { return h.Leaving })
			if troubled := troubles(hosts); len(troubled) == len(hosts) {
				failures = append(failures, fmt.Sprintf("no host of %s can be used:\n  %s", site.Name, domain.Some(troubled, "\n  ")))
				continue
			} else if len(troubled) > 0 {
				progress.Warn(ctx, "%d of the hosts of %s cannot be used; mend that, and run `aloft ssh up` again", len(troubled), site.Name)
			}
			progress.Done(ctx, w.CreatedAt, "%s: %s", site.Infra(), site.Detail)
		}
		if len(failures) > 0 {
			return domain.Errorf(domain.ErrUnavailable, "%s\nMend that, and run `aloft ssh up` again.", strings.Join(failures, "\n"))
		}
		return a.Store.Finish(ctx, w.ID, nil, nil)
	})
}

// ConcludeTeardown fails if a host that was to go is still there.
func (a *Activities) ConcludeTeardown(ctx context.Context, requestID string, retired []HostRef) error {
	return a.poolStep(ctx, requestID, func(ctx context.Context, w *work, pooler infra.Pooler) error {
		if _, err := a.recordPools(ctx, w, pooler); err != nil {
			return err
		}
		hosts, err := a.Store.Hosts(ctx, "")
		if err != nil {
			return err
		}
		var left []string
		for _, h := range hosts {
			if h.Leaving && slices.Contains(retired, HostRef{h.ID, h.Name}) {
				left = append(left, h.Name)
			}
		}
		if len(left) > 0 {
			return domain.Errorf(domain.ErrUnavailable, "%s could not be cleaned, and will be as soon as that is possible; to forget them as they are, pass --force",
				domain.Some(left, ", "))
		}
		return a.Store.Finish(ctx, w.ID, nil, nil)
	})
}

// recordPools brings the list of a user's sites up to date, as a check would.
func (a *Activities) recordPools(ctx context.Context, w *work, pooler infra.Pooler) ([]domain.Site, error) {
	sites, err := pooler.Sites(ctx)
	if err != nil {
		return nil, err
	}
	return sites, a.Store.SetSites(ctx, w.Owner.ID, pooler.Traits().Kind, sites)
}

// troubles lists the hosts that are not enrolled or do not answer, each with the cause.
func troubles(hosts []domain.Host) (lines []string) {
	for _, h := range hosts {
		if h.Trouble != "" {
			lines = append(lines, h.Name+": "+h.Trouble)
		} else if h.Stock == nil {
			lines = append(lines, h.Name+": it is not enrolled")
		}
	}
	return lines
}
