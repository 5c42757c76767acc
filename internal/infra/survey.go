package infra

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
)

// Ledger is where a fleet writes down what the sites say.
type Ledger interface {
	SetSites(ctx context.Context, owner, kind string, sites []domain.Site) error
	Observe(ctx context.Context, allocationID string, seen domain.Observation) error
}

// Check checks a user's sites of the given kinds, or of all, and logs and records what it finds.
// It shows and returns only those that the workspace allows.
func (f *Fleet) Check(ctx context.Context, ledger Ledger, user domain.User, w domain.Workspace, kinds ...string) ([]domain.Site, error) {
	providers, err := f.Providers(kinds...)
	if err != nil {
		return nil, err
	}
	var all []domain.Site
	for _, p := range providers {
		start := progress.Phase(ctx, "Checking %s", p.Traits().Kind)
		if err := w.CheckPlace(p.Traits().Kind, ""); err != nil {
			progress.Fail(ctx, "%s: %v", p.Traits().Kind, err)
			continue
		}
		sites, err := p.Check(ctx, user)
		if err != nil {
			return nil, err
		}
		allowed := slices.DeleteFunc(slices.Clone(sites), func(site domain.Site) bool { return !w.Allows(site.Kind, site.Name) })
		if len(allowed) == 0 && len(sites) > 0 {
			progress.Fail(ctx, "%s: workspace %s allows none of the sites that the server has", p.Traits().Kind, w.Name)
		}
		for _, site := range allowed {
			if site.Enabled {
				progress.Done(ctx, start, "%s: %s", site.Infra(), site.Detail)
			} else {
				progress.Fail(ctx, "%s: %s", site.Infra(), site.Detail)
			}
		}
		if err := ledger.SetSites(ctx, user.ID, p.Traits().Kind, sites); err != nil {
			return nil, err
		}
		all = append(all, allowed...)
	}
	return all, nil
}

// Observe asks a site about one or more allocations of one login, and records where it differs from them.
func (f *Fleet) Observe(ctx context.Context, ledger Ledger, allocations []domain.Allocation) error {
	site, err := f.Site(allocations[0].Owner, allocations[0].Placement)
	if err != nil {
		return err
	}
	seen, err := site.Observe(ctx, allocations)
	if err != nil {
		return err
	}
	for i, a := range allocations {
		if seen[i].State != a.State || seen[i].Reason != a.Reason {
			if err := ledger.Observe(ctx, a.ID, seen[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
