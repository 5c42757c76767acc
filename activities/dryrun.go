package activities

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/rest"
)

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
