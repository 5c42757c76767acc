package store

import (
	"context"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Audit adds an entry to the audit log, with the next id and the present time.
func (s *Store) Audit(ctx context.Context, e domain.AuditEntry) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE installation SET audit_count = audit_count + 1`)
		t.exec(`INSERT INTO audit_log (id, created_at, user_id, user_name, user_role, credential, address, action, object, detail, outcome, request_id)
			VALUES ((SELECT audit_count FROM installation), $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
			at(t.now), e.User.ID, e.User.Name, e.User.Role, e.Credential, e.Address, e.Action, e.Object, e.Detail, e.Outcome, e.RequestID)
		return nil
	})
}

// AuditFilter selects entries. Zero values select all.
type AuditFilter struct {
	User string // by name
	// Action is one, or the part before the dot of several. Object is matched in part.
	Action, Object string
	Outcome        domain.AuditOutcome
	Since          time.Time
	Before         int64 // an id
	Limit          int
}

// AuditLog lists entries, the newest first.
func (s *Store) AuditLog(ctx context.Context, only AuditFilter) ([]domain.AuditEntry, error) {
	f := where("created_at >= ?", at(only.Since))
	if only.User != "" {
		f.and("user_name = ?", only.User)
	}
	if only.Action != "" {
		f.and("action = ? OR substr(action, 1, ?) = ?", only.Action, len(only.Action)+1, only.Action+".")
	}
	if only.Object != "" {
		f.and(contains("object"), only.Object)
	}
	if only.Outcome != "" {
		f.and("outcome = ?", only.Outcome)
	}
	if only.Before > 0 {
		f.and("id < ?", only.Before)
	}
	return all(s.read(ctx), func(e *domain.AuditEntry) []any {
		return []any{&e.ID, micros{&e.Time}, &e.User.ID, &e.User.Name, &e.User.Role, &e.Credential, &e.Address, &e.Action, &e.Object, &e.Detail, &e.Outcome, &e.RequestID}
	}, `SELECT id, created_at, user_id, user_name, user_role, credential, address, action, object, detail, outcome, request_id
		FROM audit_log`+f.String()+` ORDER BY id DESC`+atMost(only.Limit), f.args...)
}
