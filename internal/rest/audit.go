package rest

import "github.com/aloft-run/aloft/internal/domain"

// PathAudit lists the audit log.
const PathAudit = "/audit"

// AuditEntry is a row of the audit log.
type AuditEntry struct {
	ID         int64               `json:"id"`
	Time       float64             `json:"time"`
	UserID     string              `json:"user_id"`
	UserName   string              `json:"user_name"`
	Role       domain.Role         `json:"role"`
	Credential string              `json:"credential"`
	Address    string              `json:"address"`
	Action     string              `json:"action"`
	Object     string              `json:"object"`
	Detail     string              `json:"detail"`
	Outcome    domain.AuditOutcome `json:"outcome"`
	RequestID  string              `json:"request_id"`
}

// NewAuditEntry returns the row for an entry.
func NewAuditEntry(e domain.AuditEntry) AuditEntry {
	return AuditEntry{
		ID: e.ID, Time: Seconds(e.Time), UserID: e.User.ID, UserName: e.User.Name, Role: e.User.Role, Credential: e.Credential,
		Address: e.Address, Action: e.Action, Object: e.Object, Detail: e.Detail, Outcome: e.Outcome, RequestID: e.RequestID,
	}
}
