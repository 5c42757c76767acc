package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Pooler is a [Provider] whose sites are lists of hosts that an admin deploys.
type Pooler interface {
	Provider
	// Pools returns the named definitions, or all, once it has found them sound.
	Pools(ctx context.Context, names []string) ([]domain.Pool, error)
	// Enrol logs in to a host that the store lists, places the agent and takes stock.
	Enrol(ctx context.Context, hostID string) error
	// Retire removes a host that is leaving, and all that Aloft has put on it. One that still has
	// clusters stays until they have gone, and so does one that does not answer, unless it is forced.
	Retire(ctx context.Context, hostID string, force bool) error
	// Sites is like Check, from what is known already.
	Sites(ctx context.Context) ([]domain.Site, error)
}

// Pooler returns the provider that has pools.
func (f *Fleet) Pooler() (Pooler, error) {
	for _, p := range f.providers {
		if pooler, ok := p.(Pooler); ok {
			return pooler, nil
		}
	}
	return nil, domain.Errorf(domain.ErrNotSupported, "this server has no node pools")
}

// NodeGate is like [Gate] for a [Site] with a login on each node.
type NodeGate interface {
	EnterNode(ctx context.Context, a domain.Allocation, rank int) error
}

// enter makes sure of the login through which a node is reached.
func (f *Fleet) enter(ctx context.Context, a domain.Allocation, rank int) error {
	site, _ := f.Site(a.Owner, a.Placement) // Login has the same error
	if gate, ok := site.(NodeGate); ok {
		return gate.EnterNode(ctx, a, rank)
	}
	return f.Login(ctx, LoginOf(a))
}
