package store

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

func (t *tx) addEvent(clusterID string, kind domain.EventType, reason string) {
	t.exec(`UPDATE clusters SET event_count = event_count + 1 WHERE id = $1`, clusterID)
	if kind == domain.EventStatusChange {
		t.exec(`UPDATE clusters SET last_event = $1 WHERE id = $2`, reason, clusterID)
	}
	t.exec(`INSERT INTO cluster_events (cluster_id, number, type, status, reason, created_at)
		SELECT id, event_count, $2, status, $3, $4 FROM clusters WHERE id = $1`, clusterID, kind, reason, at(t.now))
	t.nudgePool(clusterID)
}

// Events returns a cluster's newest events of the given types, oldest first.
func (s *Store) Events(ctx context.Context, clusterID string, types []domain.EventType, limit int) ([]domain.ClusterEvent, error) {
	f := where("cluster_id = ?", clusterID)
	andIn(f, "type", types)
	found, err := all(s.read(ctx), func(e *domain.ClusterEvent) []any { return []any{micros{&e.Time}, &e.Type, &e.Status, &e.Reason} },
		`SELECT created_at, type, status, reason FROM cluster_events`+f.String()+` ORDER BY number DESC`+atMost(limit), f.args...)
	slices.Reverse(found)
	return found, err
}
