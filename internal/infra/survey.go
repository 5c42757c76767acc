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

// Removed reports whether a site on record has since been taken out of its owner's settings.
func (f *Fleet) Removed(owner string, site domain.Site) bool {
	provider, err := f.provider(site.Kind)
	if err != nil || site.Name == "" { // a row without a name says why its kind has no sites
		return false
	}
	remote, ok := provider.(Remote)
	return ok && remote.Lacks(owner, site.Name)
}

// Login is one user's way into one site. All that was allocated through it is observed together.
type Login struct{ Owner, Kind, Site string }

// Infra is the site as --infra spells it.
func (l Login) Infra() string { return domain.Site{Kind: l.Kind, Name: l.Site}.Infra() }

// LoginOf returns the login through which an allocation was made.
func LoginOf(a domain.Allocation) Login { return Login{a.Owner, a.Placement.Kind, a.Placement.Site} }

// ByLogin sorts allocations by their login.
func ByLogin(allocations []domain.Allocation) map[Login][]domain.Allocation {
	groups := map[Login][]domain.Allocation{}
	for _, a := range allocations {
		groups[LoginOf(a)] = append(groups[LoginOf(a)], a)
	}
	return groups
}

// Login makes sure that a user is logged in to a site, if it is one that takes a login.
// It is bounded only by the context, since someone may have to find their phone.
func (f *Fleet) Login(ctx context.Context, l Login) error {
	site, err := f.Site(l.Owner, domain.Placement{Kind: l.Kind, Site: l.Site})
	if gate, ok := site.(Gate); ok {
		return gate.Enter(ctx)
	}
	return err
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

// Title is how SkyPilot would show a kind of infrastructure.
func (f *Fleet) Title(kind string) string { return f.Traits(kind).Title }
