package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/seal"
)

const (
	nodeDialTime = 30 * time.Second
	acceptPause  = 100 * time.Millisecond
)

// Offer is what a worker has while it holds the lease.
type Offer struct {
	Dial    func(ctx context.Context, allocationID string, rank int) (net.Conn, error)
	Logout  func(ctx context.Context, owner, site string) error
	Prompts *prompt.Desk
}

// Server is the worker's end.
type Server struct {
	tls  *tls.Config
	log  *zap.Logger
	term atomic.Pointer[term]
}

type term struct {
	Offer
	ctx context.Context
}

// NewServer returns a server that has nothing to offer yet.
func NewServer(key *seal.Key, log *zap.Logger) (*Server, error) {
	config, err := secure(key)
	return &Server{tls: config, log: log}, err
}

// Offer answers calls until the context ends, which also ends their streams.
func (s *Server) Offer(ctx context.Context, o Offer) { s.term.Store(&term{o, ctx}) }

// Serve returns once the listener is closed.
func (s *Server) Serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.log.Warn("cannot accept a connection from the API", zap.Error(err))
			time.Sleep(acceptPause)
			continue
		}
		go s.answer(tls.Server(conn, s.tls))
	}
}

func (s *Server) answer(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(greetingTime))
	c, err := readLine[call](conn)
	if err != nil {
		s.log.Debug("turned a connection away", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
		return
	}
	_ = conn.SetDeadline(time.Time{})
	say := func(err error) { _ = json.NewEncoder(conn).Encode(replyOf(err)) } // the caller may have gone
	t := s.term.Load()
	if t == nil || t.ctx.Err() != nil {
		say(errors.New("the workers are changing over; try again in a few seconds"))
		return
	}
	defer context.AfterFunc(t.ctx, func() { _ = conn.Close() })()

	var stream net.Conn
	switch user := (domain.User{ID: c.User}); c.Verb {
	case attend:
		defer t.Prompts.Attend(c.ID)()
		say(nil)
		_, _ = io.Copy(io.Discard, conn) // until the API hangs up
		return
	case logout:
		err = t.Logout(t.ctx, c.User, c.ID)
	case decline:
		err = t.Prompts.Decline(c.ID, user)
	case join:
		stream, err = t.Prompts.Join(c.ID, user)
	case dial:
		ctx, cancel := context.WithTimeout(t.ctx, nodeDialTime)
		stream, err = t.Dial(ctx, c.ID, c.Rank)
		cancel()
	default:
		err = fmt.Errorf("the worker is too old for %q; upgrade it", c.Verb)
	}
	if say(err); err == nil && stream != nil {
		splice(conn, stream)
	}
}

// splice copies both ways until either ends.
func splice(a, b net.Conn) {
	defer b.Close()
	go func() {
		_, _ = io.Copy(b, a)
		_ = b.Close()
	}()
	_, _ = io.Copy(a, b)
}
