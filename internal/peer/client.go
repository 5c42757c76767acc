package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

// attendAgain is the pause before a lost attendance is made good.
const attendAgain = 250 * time.Millisecond

var errNoWorker = errors.New("no worker is running; start `aloftd worker`")

// Directory says which worker to call.
type Directory interface {
	Lease(ctx context.Context) (store.Lease, error)
	Watch(topic store.Topic) (changed <-chan struct{}, stop func())
}

// Client is the API's end. Its methods are those of a fleet and a prompt desk in the same process.
type Client struct {
	directory Directory
	dialer    tls.Dialer
}

// NewClient returns a client that has contacted nothing yet.
func NewClient(key *seal.Key, directory Directory) (*Client, error) {
	config, err := secure(key)
	return &Client{directory, tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: greetingTime}}}, err
}

// Dial connects to the agent on a node.
func (c *Client) Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error) {
	return c.open(ctx, call{Verb: dial, ID: a.ID, Rank: rank})
}

// Join returns the user's end of a login's session.
func (c *Client) Join(sessionID string, user domain.User) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*greetingTime)
	defer cancel()
	return c.open(ctx, call{Verb: join, ID: sessionID, User: user.ID})
}

// Decline tells a session's login that the user's client has no terminal.
func (c *Client) Decline(sessionID string, user domain.User) error {
	return c.tell(context.Background(), call{Verb: decline, ID: sessionID, User: user.ID})
}

// Logout drops a person's link to a site or, given "", to every site.
func (c *Client) Logout(ctx context.Context, owner, site string) error {
	if err := c.tell(ctx, call{Verb: logout, ID: site, User: owner}); !errors.Is(err, errNoWorker) {
		return err
	}
	return nil // and so no link
}

// tell makes a call that has no stream.
func (c *Client) tell(ctx context.Context, what call) error {
	ctx, cancel := context.WithTimeout(ctx, 2*greetingTime)
	defer cancel()
	conn, err := c.open(ctx, what)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// Attend tells whichever worker has the lease that a request's owner follows its log, until leave is called.
func (c *Client) Attend(requestID string) (leave func()) {
	ctx, leave := context.WithCancel(context.Background())
	go func() {
		for ctx.Err() == nil {
			if conn, err := c.open(ctx, call{Verb: attend, ID: requestID}); err == nil {
				stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
				_, _ = io.Copy(io.Discard, conn)
				stop()
				_ = conn.Close()
			}
			waits.Sleep(ctx, attendAgain)
		}
	}()
	return leave
}

// open makes a call. The context bounds only that, and not the stream.
func (c *Client) open(ctx context.Context, what call) (net.Conn, error) {
	changed, stop := c.directory.Watch(store.LeaseTopic)
	lease, err := c.directory.Lease(ctx)
	if err == nil && lease.Holder == "" {
		err = errNoWorker
	}
	if err != nil {
		stop()
		return nil, err
	}
	conn, err := c.dialer.DialContext(ctx, "tcp", lease.Address)
	if err != nil {
		stop()
		return nil, fmt.Errorf("no answer from worker %s; if that lasts, check worker.advertise: %w", lease.Holder, err)
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	s := &stream{conn, end}
	go func() {
		defer stop()
		c.outlast(life, lease.Epoch, changed)
		_ = s.Close()
	}()

	defer context.AfterFunc(ctx, end)()
	var answer reply
	if err = json.NewEncoder(s).Encode(what); err == nil {
		answer, err = readLine[reply](s)
	}
	if err != nil {
		err = fmt.Errorf("worker %s hung up: %w", lease.Holder, err)
	} else {
		err = answer.err()
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// outlast returns when an epoch is over or the context ends. A worker that is paused or cut off closes nothing itself.
func (c *Client) outlast(ctx context.Context, epoch int64, changed <-chan struct{}) {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		if now, err := c.directory.Lease(ctx); err == nil && now.Epoch != epoch {
			return
		}
	}
}

type stream struct {
	net.Conn
	end context.CancelFunc
}

func (s *stream) Close() error {
	s.end()
	return s.Conn.Close()
}
