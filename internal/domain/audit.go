package domain

import "time"

// AuditEntry says who did what to which object. It holds no secret.
type AuditEntry struct {
	ID   int64 // grows with each entry
	Time time.Time
	// User is as they were then. It is zero if nobody was identified.
	User User
	// Credential says how they were identified, such as "token ci".
	Credential string
	Address    string // that the call came from
	Action     string // such as "cluster.down"
	Object     string // such as "cluster dev"
	Detail     string
	Outcome    AuditOutcome
	RequestID  string
}

// AuditOutcome is how the API answered. What came of an accepted request is in that request.
type AuditOutcome string

// The outcomes.
const (
	AuditAccepted AuditOutcome = "accepted"
	AuditDenied   AuditOutcome = "denied" // the caller was not allowed
	AuditFailed   AuditOutcome = "failed"
)
