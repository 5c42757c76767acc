package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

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

// Remote is a [Provider] whose sites are reached through a login of the user's.
// Any call that needs the login may ask for it, if the context has a terminal,
// and otherwise fails with ErrNeedsLogin.
type Remote interface {
	// Login makes sure that the user is logged in to the site.
	Login(ctx context.Context, user domain.User, site string) error
	// Lacks reports whether the owner's settings do not offer the site, so that Login would refuse its name. It contacts nothing.
	Lacks(owner, site string) bool
}

// Gate is a [Site] of a [Remote].
type Gate interface {
	// Enter makes sure that its user is logged in. That costs nothing if they are.
	Enter(ctx context.Context) error
}

// NodeGate is like [Gate] for a [Site] with a login on each node.
type NodeGate interface {
	EnterNode(ctx context.Context, a domain.Allocation, rank int) error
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

// Removed reports whether a site on record has since been taken out of its owner's settings.
func (f *Fleet) Removed(owner string, site domain.Site) bool {
	provider, err := f.provider(site.Kind)
	if err != nil || site.Name == "" { // a row without a name says why its kind has no sites
		return false
	}
	remote, ok := provider.(Remote)
	return ok && remote.Lacks(owner, site.Name)
}

// enter makes sure of the login through which a node is reached.
func (f *Fleet) enter(ctx context.Context, a domain.Allocation, rank int) error {
	site, _ := f.Site(a.Owner, a.Placement) // Login has the same error
	if gate, ok := site.(NodeGate); ok {
		return gate.EnterNode(ctx, a, rank)
	}
	return f.Login(ctx, LoginOf(a))
}
