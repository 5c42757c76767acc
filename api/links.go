package api

import (
	"context"
	"net"

	"github.com/aloft-run/aloft/internal/domain"
)

// Links is what the API asks of the worker that has the links.
type Links interface {
	// Dial opens a stream to the agent on a node.
	Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error)
	// Logout drops a person's link to a site or, given "", to every site.
	Logout(ctx context.Context, owner, site string) error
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
