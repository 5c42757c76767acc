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
