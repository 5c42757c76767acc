package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// settleTimeout is how long a refresh waits for a lost cluster's workflow to give it its new status.
const settleTimeout = 10 * time.Second

// Inquire answers a request that asks the sites something, or makes or deletes volumes there.
func (a *Activities) Inquire(ctx context.Context, requestID string) error {
	return a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		if err := a.Store.Begin(ctx, w.ID); err != nil {
			return err
		}
		asking, stop := a.untilCancelled(ctx, w.ID)
		defer stop()
		result, err := a.answer(asking, w)
		if err != nil && domain.KindOf(err) == "" && asking.Err() == nil && w.Name != domain.RequestJobsLaunch && !store.IsUnreachable(err) {
			return domain.Errorf(domain.ErrUnavailable, "%v", err) // whoever asks would rather hear this than wait
		} else if err != nil {
			return err
		}
		return a.Store.Finish(ctx, w.ID, result, nil)
	})
}

// untilCancelled returns a context that ends if a request is cancelled. It is for those with nothing to undo, which the store ends at once.
func (a *Activities) untilCancelled(ctx context.Context, requestID string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = a.Store.Await(ctx, store.WorkTopic, func() (bool, error) {
			r, _ := a.Store.Request(ctx, requestID)
			return r.Status == domain.RequestCancelled, nil
		})
	}()
	return ctx, cancel
}

func (a *Activities) answer(ctx context.Context, w *work) (json.RawMessage, error) {
	switch w.Name {
	case domain.RequestCheck:
		return encode(a.check(ctx, w))
	case domain.RequestRefresh:
		return encode(a.refresh(ctx, w))
	case domain.RequestJobsLaunch:
		if w.Params.Sweep != 0 {
			return encode(a.precheckMembers(ctx, w))
		}
		return encode(a.precheck(ctx, w))
	case domain.RequestWorkerPoolApply:
		return encode(a.applyWorkerPool(ctx, w))
	case domain.RequestWorkerPoolDown:
		return nil, a.awaitWorkerPools(ctx, w)
	case domain.RequestInspect:
		return json.Marshal(inspect(ctx, w))
	case domain.RequestLogin:
		return nil, a.login(ctx, w)
	case domain.RequestCapacity:
		return encode(a.capacity(ctx, w))
	case domain.RequestSlurmNodes:
		return encode(a.slurmNodes(ctx, w))
	case domain.RequestSlurmGPUs, domain.RequestKubernetesGPUs:
		return encode(a.siteGPUs(ctx, w))
	case domain.RequestKubernetesNodes:
		return encode(a.kubernetesNodes(ctx, w))
	case domain.RequestEndpoints:
		return encode(a.endpoints(link.WithTerminal(ctx, nil), w)) // the cluster may be another's
	case domain.RequestVolumeApply:
		return nil, a.applyVolume(ctx, w)
	case domain.RequestVolumeDelete:
		return nil, a.deleteVolumes(ctx, w)
	case domain.RequestStorageDelete:
		return nil, a.Buckets.Delete(ctx, w.Owner, w.Params.Names[0], w.Params.Purge)
	case domain.RequestOptimize:
		return encode(a.optimize(ctx, w, domain.Cluster{}))
	default:
		return encode(a.dryRun(ctx, w))
	}
}

func encode[T any](result T, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

func (a *Activities) check(ctx context.Context, w *work) (rest.Checked, error) {
	sites, err := a.Fleet.Check(ctx, a.Store, w.Owner, w.space, w.Params.Names...)
	enabled := map[string][]string{}
	for _, site := range sites {
		if site.Enabled {
			enabled[a.Fleet.Traits(site.Kind).Title] = []string{"compute"}
		}
	}
	return rest.Checked{w.Workspace: enabled}, err
}

// refresh asks the sites about the clusters that a status names, and then lists them.
func (a *Activities) refresh(ctx context.Context, w *work) ([]rest.Cluster, error) {
	filter := store.ClusterFilter{Names: w.Params.Names, Hidden: w.Params.Hidden}
	if !w.Params.AllUsers {
		filter.Owner = w.Owner.ID
	}
	clusters, err := a.Store.Clusters(ctx, filter)
	if err != nil {
		return nil, err
	}
	var held []domain.Allocation
	for _, c := range clusters {
		if c.Allocation != nil && c.Allocation.State.Live() && c.Allocation.State != domain.AllocationCreating {
			held = append(held, *c.Allocation)
		}
	}
	for login, allocations := range infra.ByLogin(held) {
		asking := ctx
		if login.Owner != w.Owner.ID {
			if site, _ := a.Fleet.Site(login.Owner, allocations[0].Placement); is[infra.Gate](site) {
				continue // only its watcher uses that login
			}
			asking = link.WithTerminal(ctx, nil)
		}
		if err := a.Fleet.Observe(asking, a.Store, allocations); err != nil {
			progress.Warn(ctx, "Could not ask %s: %v", login.Infra(), err)
		}
	}
	wait, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	_ = a.Store.Await(wait, store.AllocationsTopic, func() (bool, error) {
		clusters, err = a.Store.Clusters(ctx, filter)
		return !slices.ContainsFunc(clusters, func(c domain.Cluster) bool { return c.Allocation != nil && !c.Allocation.State.Live() }), err
	})
	rows := rest.Clusters(clusters, a.Fleet.Title)
	if w.Params.Discreet {
		rows = rest.Discreet(rows, w.Owner.ID)
	}
	return rows, err
}

func (a *Activities) dryRun(ctx context.Context, w *work) (rest.Launched, error) {
	result := rest.Launched{ClusterName: w.ClusterName}
	c, err := a.Store.LiveCluster(ctx, w.ClusterName)
	switch {
	case w.Name == domain.RequestLaunch && domain.KindOf(err) == domain.ErrNoCluster:
		err = nil
	case err == nil && c.Owner.ID != w.Owner.ID:
		err = domain.Errorf(domain.ErrForbidden, "someone else has taken the name %s; use another", c.Name)
	case err == nil && w.Name == domain.RequestExec:
		_, err = running(c)
	}
	if err != nil {
		return result, err
	}
	if result.Plan, err = a.optimize(ctx, w, c); err == nil {
		progress.Say(ctx, "This was a dry run: nothing was started.")
	}
	return result, err
}

// optimize logs and returns the places that would be tried for a task on a cluster, which may be the zero one.
func (a *Activities) optimize(ctx context.Context, w *work, c domain.Cluster) (*rest.Plan, error) {
	var offers []domain.Placement
	var err error
	if w.Name == domain.RequestExec {
		offers = []domain.Placement{*c.Placement}
		_, err = fit(c, w.task(), true)
	} else {
		offers, err = a.offers(ctx, w, c)
	}
	if err != nil {
		return nil, err
	}
	var plan rest.Plan
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "TRY\tINFRA\tNODES\tCPUS\tMEMORY\tGPUS")
	for i, p := range offers {
		plan.Offers = append(plan.Offers, rest.Offer{Infra: p.Infra(), Nodes: p.Nodes, CPUs: p.CPUs, MemoryGB: p.MemoryGB, Accelerators: p.Accelerators()})
		if w.Name == domain.RequestLaunch && !c.EverUp {
			if plan.Offers[i].Manifest, err = a.Fleet.Preview(ctx, w.ClusterName, w.task(), p); err != nil {
				return nil, err
			}
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%s GB\t%s\n", i+1, p.Infra(), p.Nodes, domain.Number(p.CPUs), domain.Number(p.MemoryGB), cmp.Or(p.Accelerators(), "-"))
	}
	_ = table.Flush() // a strings.Builder never fails
	progress.Say(ctx, "%s", text.String())
	return &plan, nil
}
