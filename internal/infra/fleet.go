package infra

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const connectTimeout = 30 * time.Second

// Fleet is every kind of infrastructure, and the connections to the agents on them.
type Fleet struct {
	providers []Provider
	seed      func(ctx context.Context, clusterID string) ([]byte, error)

	mu    sync.Mutex
	lines map[string]map[int]*line // by allocation, then rank
}

// line is the connection to one agent, which everyone shares.
type line struct {
	turn   *semaphore.Weighted // held while client is read or replaced
	client *agentapi.Client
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

// Dial opens a stream of its own to the agent on a node.
func (f *Fleet) Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error) {
	site, err := f.Site(a.Owner, a.Placement)
	if err != nil {
		return nil, err
	}
	return site.Dial(ctx, a, rank)
}

// Agent returns a connection to the agent on a node. It is shared: do not close it.
func (f *Fleet) Agent(ctx context.Context, a domain.Allocation, rank int) (*agentapi.Client, error) {
	if err := f.enter(ctx, a, rank); err != nil {
		return nil, err
	}
	l := f.line(a.ID, rank)
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	if l.client != nil {
		select {
		case <-l.client.Done():
		default:
			return l.client, nil
		}
	}
	client, err := f.connect(ctx, a, rank)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the agent on node %d: %w", rank, err)
	}
	l.client = client
	return client, nil
}

func (f *Fleet) line(allocationID string, rank int) *line {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lines[allocationID] == nil {
		f.lines[allocationID] = map[int]*line{}
	}
	if f.lines[allocationID][rank] == nil {
		f.lines[allocationID][rank] = &line{turn: semaphore.NewWeighted(1)}
	}
	return f.lines[allocationID][rank]
}

func (f *Fleet) connect(ctx context.Context, a domain.Allocation, rank int) (*agentapi.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	seed, err := f.seed(ctx, a.ClusterID)
	if err != nil {
		return nil, err
	}
	conn, err := f.Dial(ctx, a, rank)
	if err != nil {
		return nil, err
	}
	return agentapi.Connect(ctx, conn, seed)
}

func (f *Fleet) hangUpAll() {
	f.mu.Lock()
	allocations := slices.Collect(maps.Keys(f.lines))
	f.mu.Unlock()
	for _, id := range allocations {
		f.HangUp(id)
	}
}

// HangUp closes the connections to an allocation's agents.
func (f *Fleet) HangUp(allocationID string) {
	f.mu.Lock()
	lines := f.lines[allocationID]
	delete(f.lines, allocationID)
	f.mu.Unlock()
	for _, l := range lines {
		go func() { // a dial may be under way
			_ = l.turn.Acquire(context.Background(), 1) // only a context could fail it
			defer l.turn.Release(1)
			if l.client != nil {
				_ = l.client.Close()
			}
		}()
	}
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
