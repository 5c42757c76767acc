package agentapi

import (
	"context"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

// Usage is what a head remembers of its cluster's use.
type Usage struct {
	domain.Samples
	Now int64 `json:"now"` // Unix seconds, by the clock that timed the samples
}

// Usage returns the head's samples whose number is above after. An older agent answers ErrNotSupported.
func (c *Client) Usage(ctx context.Context, after int64) (Usage, error) {
	return call[Usage](ctx, c, wire.PathUsage, after, nil)
}

// Measure returns a node's use since the last call, or nil if it cannot tell. gpus are its device ids.
func (c *Client) Measure(ctx context.Context, gpus []string) (*domain.Reading, error) {
	return call[*domain.Reading](ctx, c, wire.PathMeasure, gpus, nil)
}
