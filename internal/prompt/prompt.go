// Package prompt connects a login that has questions to the terminal of the user
// whose request needs it. What is typed passes through memory and is kept nowhere.
//
//	the user's client follows the request's log   [Desk.Attend]
//	the login has a question                      [Desk.Open] announces a session in that log
//	the client connects to the session            [Desk.Join] or [Desk.Decline]
package prompt

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// arrivalTime is how long after a request was made its client may take to follow the log.
	arrivalTime = 2 * time.Second
	// joinTime is how long a client has to connect to a session. It is SkyPilot's.
	joinTime = time.Minute
)

// ErrNobody means that nobody is there to answer.
var ErrNobody = errors.New("nobody is at a terminal")

// Desk is where the two meet. The zero Desk is ready for use.
type Desk struct {
	mu        sync.Mutex
	followers map[string]int // by request
	sessions  map[string]session
}

type session struct {
	owner string
	// joined gets the login's end of the connection, or nil if the client has no terminal.
	joined chan net.Conn
}

// Attend notes that a request's owner follows its log, until leave is called.
func (d *Desk) Attend(requestID string) (leave func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.followers == nil {
		d.followers = map[string]int{}
	}
	d.followers[requestID]++
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.followers[requestID]--; d.followers[requestID] == 0 {
			delete(d.followers, requestID)
		}
	}
}

// Attended reports whether a request's owner follows its log, or may be about to.
func (d *Desk) Attended(r domain.Request) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.followers[r.ID] > 0 || time.Since(r.CreatedAt) < arrivalTime
}

// Open has a new session announced, and returns the terminal of the request's owner once they join it.
func (d *Desk) Open(ctx context.Context, r domain.Request, announce func(sessionID string)) (io.ReadWriteCloser, error) {
	id, s := uuid.NewString(), session{owner: r.Owner.ID, joined: make(chan net.Conn, 1)}
	d.mu.Lock()
	if d.sessions == nil {
		d.sessions = map[string]session{}
	}
	d.sessions[id] = s
	d.mu.Unlock()
	announce(id)

	glance := time.NewTicker(arrivalTime / 10)
	defer glance.Stop()
	for deadline := time.Now().Add(joinTime); d.Attended(r) && time.Now().Before(deadline) && ctx.Err() == nil && len(s.joined) == 0; {
		select {
		case conn := <-s.joined:
			return orNobody(conn)
		case <-glance.C:
		case <-ctx.Done():
		}
	}
	if _, err := d.take(id, s.owner); err != nil { // a client was just in time
		return orNobody(<-s.joined)
	}
	return nil, ErrNobody
}

func orNobody(conn net.Conn) (io.ReadWriteCloser, error) {
	if conn == nil {
		return nil, ErrNobody
	}
	return terminal{conn}, nil
}

// take removes a session, so that it is joined once. Someone else's looks like none: not even an admin may answer.
func (d *Desk) take(id, user string) (session, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, ok := d.sessions[id]
	if !ok || s.owner != user {
		return s, domain.Errorf(domain.ErrNotFound, "no login is waiting for an answer in that session; run `aloft login SITE`")
	}
	delete(d.sessions, id)
	return s, nil
}

// Join returns the user's end of a session. It ends when the login is over. What is read from it is for [Split].
func (d *Desk) Join(sessionID string, user domain.User) (net.Conn, error) {
	s, err := d.take(sessionID, user.ID)
	if err != nil {
		return nil, err
	}
	theirs, ours := net.Pipe()
	s.joined <- ours
	return theirs, nil
}

// Decline tells a session's login that the user's client has no terminal.
func (d *Desk) Decline(sessionID string, user domain.User) error {
	s, err := d.take(sessionID, user.ID)
	if err == nil {
		s.joined <- nil
	}
	return err
}
