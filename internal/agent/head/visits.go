package head

import (
	"context"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// visitMemory is how long the users on a node that cannot be reached are taken to be still there.
const visitMemory = 5 * time.Minute

// Lobby is where users connect to one node. Its errors are those of a [Runner].
type Lobby interface {
	WatchVisits(ctx context.Context, watch agentapi.VisitWatch) (agentapi.Visits, error)
}

// watchVisits tells a node what its sessions are to know, and keeps autostop informed of them.
func (h *Head) watchVisits(rank int, lobby Lobby) {
	env := h.placeVariables("SKYPILOT_", h.everywhere(), rank, len(h.nodes[rank].GPUs))
	var known agentapi.Visits
	for h.life.Err() == nil {
		visits, err := lobby.WatchVisits(h.life, agentapi.VisitWatch{Env: env, Known: &known})
		if err != nil {
			remembered, forget := context.WithTimeout(h.life, visitMemory)
			err = retry(remembered, func() (err error) {
				visits, err = lobby.WatchVisits(remembered, agentapi.VisitWatch{Env: env})
				return err
			})
			forget()
		}
		if err != nil {
			visits = agentapi.Visits{Ended: known.Ended}
		}
		if visits != known {
			known = visits
			h.mu.Lock()
			h.idle.visited[rank], h.idle.lastVisit = visits.Open > 0, time.Now()
			h.advance()
			h.mu.Unlock()
		}
		if domain.KindOf(err) != "" {
			return
		}
	}
}
