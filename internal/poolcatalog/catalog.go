// Package poolcatalog says what each SSH node pool is defined as.
package poolcatalog

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

// Catalog is the definitions of the pools, and the uploaded keys.
type Catalog struct {
	Store    *store.Store
	UserHome string
}

// Pools returns the definitions that are in effect, by name.
func (c Catalog) Pools(context.Context) (pools []domain.Pool, warnings []string, err error) {
	return nil, nil, nil
}

// CheckKeys makes sure that each key which a pool names exists and is a key.
func (c Catalog) CheckKeys(context.Context, domain.Pool) error { return nil }

// Key returns the uploaded key that identityFile names, or nil.
func (c Catalog) Key(context.Context, string) ([]byte, error) { return nil, nil }
