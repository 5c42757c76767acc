package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Traces returns a subject's traces, or for "" all those of the scope.
func (s *Store) Traces(ctx context.Context, scope, subject string) ([]domain.Trace, error) {
	f := where("scope = ?", scope)
	if subject != "" {
		f.and("subject = ?", subject)
	}
	return all(s.read(ctx), func(t *domain.Trace) []any { return []any{&t.Scope, &t.Subject, &t.Name, &t.Value} },
		`SELECT scope, subject, name, value FROM traces`+f.String(), f.args...)
}

// AddTrace records a trace, and reports whether it did: one with the same scope, subject and name stays as it is.
func (s *Store) AddTrace(ctx context.Context, trace domain.Trace) (added bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		added = t.exec(`INSERT INTO traces (scope, subject, name, value) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			trace.Scope, trace.Subject, trace.Name, trace.Value)
		return nil
	})
	return added, err
}

// DropTraces deletes a subject's traces.
func (s *Store) DropTraces(ctx context.Context, scope, subject string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM traces WHERE scope = $1 AND subject = $2`, scope, subject)
		return nil
	})
}
