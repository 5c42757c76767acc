package api

import (
	"context"
	"net"

	"github.com/aloft-run/aloft/internal/domain"
)

// Dialer opens streams to the agents on nodes.
type Dialer interface {
	Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error)
}

// Desk is the users' side of the place where logins put their questions.
type Desk interface {
	// Attend notes that a request's owner follows its log, until leave is called.
	Attend(requestID string) (leave func())
	// Join returns the user's end of a session.
	Join(sessionID string, user domain.User) (net.Conn, error)
	// Decline tells a session's login that the user's client has no terminal.
	Decline(sessionID string, user domain.User) error
}
