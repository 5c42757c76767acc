package usage

import (
	"cmp"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// Phases divides a launch at its milestones. The last phase is the one that is under way, or in which it ended.
func Phases(m domain.Milestones, now time.Time) []rest.LaunchPhase {
	type phase struct {
		name string
		end  time.Time
	}
	order := []phase{{"plan", m.Placed}, {"nodes", m.Up}, {"files", m.Submitted}, {"start", m.Started}, {"setup", m.Running}}
	switch {
	case m.Submitted.IsZero(): // it has no job, or none yet
		order = order[:3]
		order[2].end = m.Returned
	case m.Up.IsZero() || m.Submitted.Before(m.Up):
		order[1], order[2] = order[2], order[1]
	}
	if !m.Started.IsZero() && m.Running.Equal(m.Started) { // it has no setup
		order = order[:len(order)-1]
	}
	start := m.Requested
	if start.IsZero() { // the request has expired
		start, order = m.Placed, order[1:]
	}
	phases := []rest.LaunchPhase{}
	for _, p := range order {
		if start.IsZero() {
			break
		}
		end := cmp.Or(p.end, m.Ended, now)
		if end.Before(start) { // the later milestones are by a node's clock
			end = start
		}
		phases = append(phases, rest.LaunchPhase{Name: p.name, Start: rest.Seconds(start), Seconds: end.Sub(start).Seconds(), Open: p.end.IsZero() && m.Ended.IsZero()})
		if p.end.IsZero() {
			break
		}
		start = end
	}
	return phases
}
