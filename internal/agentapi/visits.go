package agentapi

import (
	"context"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
)

// Visits is what a node says of the connections made to it with the user key.
type Visits struct {
	Open int `json:"open"`
	// Ended counts those that are over, so that a short one is not missed between two calls.
	Ended int `json:"ended"`
}

// VisitWatch is the head's standing question to each node.
type VisitWatch struct {
	// Env is what the node's SSH sessions are to know of the cluster.
	Env map[string]string `json:"env"`
	// Known is the last answer. If it is nil, the node answers at once.
	Known *Visits `json:"known,omitempty"`
}

// WatchVisits gives the node its sessions' variables, and waits until its visits are not the known ones.
func (c *Client) WatchVisits(ctx context.Context, watch VisitWatch) (Visits, error) {
	return call[Visits](ctx, c, wire.PathVisits, watch, nil)
}
