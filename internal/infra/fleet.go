package infra

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/aloft-run/aloft/internal/domain"
)

// Fleet is every kind of infrastructure, and the connections to the agents on them.
type Fleet struct {
	providers []Provider
	seed      func(ctx context.Context, clusterID string) ([]byte, error)

	mu    sync.Mutex
	lines map[string]map[int]*line // by allocation, then rank
}

// NewFleet returns a fleet of the providers, in the order in which a task that names none tries them.
func NewFleet(seed func(ctx context.Context, clusterID string) ([]byte, error), providers ...Provider) *Fleet {
	return &Fleet{providers: providers, seed: seed, lines: map[string]map[int]*line{}}
}

// Providers returns those of the given kinds, or all if none is given.
func (f *Fleet) Providers(kinds ...string) ([]Provider, error) {
	var known []string
	var found []Provider
	for _, p := range f.providers {
		known = append(known, p.Traits().Kind)
		if len(kinds) == 0 || slices.Contains(kinds, p.Traits().Kind) {
			found = append(found, p)
		}
	}
	for _, kind := range kinds {
		if !slices.Contains(known, kind) {
			return nil, domain.Errorf(domain.ErrNotSupported, "Aloft cannot run on %q; use one of: %s", kind, strings.Join(known, ", "))
		}
	}
	return found, nil
}

// provider returns the one of a kind.
func (f *Fleet) provider(kind string) (Provider, error) {
	found, err := f.Providers(kind)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// Traits describes a kind of infrastructure that a placement names.
func (f *Fleet) Traits(kind string) Traits {
	if p, err := f.provider(kind); err == nil {
		return p.Traits()
	}
	return Traits{Kind: kind, Title: kind}
}

// CanStop fails for a place where a stop would not keep the cluster's files.
func (f *Fleet) CanStop(p domain.Placement) error {
	if traits := f.Traits(p.Kind); traits.Fleeting {
		return domain.Errorf(domain.ErrNotSupported, "a cluster on %s cannot be stopped, since its files would go with its nodes; "+
			"use `aloft down`, or autostop with --down", traits.Title)
	}
	return nil
}

// Site returns a user's access to the site of a placement.
func (f *Fleet) Site(owner string, p domain.Placement) (Site, error) {
	provider, err := f.provider(p.Kind)
	if err != nil {
		return nil, err
	}
	return provider.Site(owner, p.Site), nil
}

// Tend begins the work that needs no request. Until then a fleet contacts nothing unless it is asked to.
func (f *Fleet) Tend(ctx context.Context) error {
	for _, p := range f.providers {
		if tender, ok := p.(Tender); ok {
			if err := tender.Tend(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close closes each provider that has a Close method, and every connection to an agent. Jobs go on.
func (f *Fleet) Close() {
	for _, p := range slices.Backward(f.providers) {
		switch p := p.(type) {
		case interface{ Close() }:
			p.Close()
		case io.Closer:
			_ = p.Close() // a link that is dropped has nothing to save
		}
	}
	f.hangUpAll()
}

// Title is how SkyPilot would show a kind of infrastructure.
func (f *Fleet) Title(kind string) string { return f.Traits(kind).Title }
