package infra

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const connectTimeout = 30 * time.Second

// line is the connection to one agent, which everyone shares.
type line struct {
	turn   *semaphore.Weighted // held while client is read or replaced
	client *agentapi.Client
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
