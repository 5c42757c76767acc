package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Sweeper is a [Site] that can find what this installation has left on it by accident:
// after a purge, say, or when a step's twin came very late.
type Sweeper interface {
	// Sweep removes what the census shows to be over, and tells removed of each thing. It asks
	// the user nothing, and leaves alone checkpoints and all that the census does not know.
	Sweep(ctx context.Context, census Census, removed func(what string)) error
}

// Census tells a [Sweeper] what is over for good. Sites know things by a cluster's name, where
// empty is any, and the beginning of an id. The answer is nil for what is live, unknown or ambiguous.
type Census interface {
	ReleasedAllocation(ctx context.Context, cluster, idPrefix string) (*domain.Allocation, error)
	TerminatedCluster(ctx context.Context, name, idPrefix string) (*domain.Cluster, error)
}
