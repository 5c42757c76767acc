package agentapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

const handshakeTimeout = 30 * time.Second

// Client is one connection to one agent. It is safe for concurrent use and does
// not reconnect. Every call may be repeated. An error that repeating will not
// mend is a *domain.Error.
type Client struct {
	conn      net.Conn
	transport http.RoundTripper
	done      chan struct{}
}

var _ Records = (*Client)(nil)

// Connect logs in to the agent at the other end of conn, which must prove that
// it has the same seed. The client owns conn, and closes it on failure too. The
// context governs only the login.
func Connect(ctx context.Context, conn net.Conn, seed []byte) (*Client, error) {
	watched := &wire.WatchedConn{Conn: conn}
	session, requests, err := logIn(ctx, watched, seed)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("log in to the agent: %w", err)
	}
	c := &Client{conn: conn, done: make(chan struct{}), transport: &carrier{session: session}}
	go func() {
		watched.Tend(session, requests, wire.Patience)
		close(c.done)
	}()
	return c, nil
}

func logIn(ctx context.Context, conn net.Conn, seed []byte) (ssh.Conn, <-chan *ssh.Request, error) {
	keys, err := DeriveKeys(seed)
	if err != nil {
		return nil, nil, err
	}
	control, controlErr := ssh.NewSignerFromKey(keys.Control)
	host, hostErr := ssh.NewPublicKey(keys.Host.Public())
	if err := errors.Join(controlErr, hostErr); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	// Not a deadline: conn may be a stream through a relay, which has none.
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	session, _, requests, err := ssh.NewClientConn(conn, "agent", &ssh.ClientConfig{ // an agent opens no channel
		User:            "aloft",
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(control)},
		HostKeyCallback: ssh.FixedHostKey(host),
	})
	if !stop() {
		return nil, nil, ctx.Err()
	}
	return session, requests, err
}

// Close ends the connection, and with it the calls in progress. The agent goes on.
func (c *Client) Close() error { return c.conn.Close() }

// Done is closed when the connection has ended, or the agent has been silent for 30 to 40 seconds.
func (c *Client) Done() <-chan struct{} { return c.done }

// Join tells the head its cluster's nodes, by rank, itself included. No job starts before it.
func (c *Client) Join(ctx context.Context, nodes []Node) error {
	return send(ctx, c, wire.PathJoin, nodes)
}

// Submit hands the head a job, an autostop setting or both, and returns once the
// job is in the journal. A submission whose job id is known changes nothing. It
// is refused with ErrMismatch if the job can never fit, with ErrDiskFull if the
// journal cannot be written, and with ErrNotUp if the cluster is ending.
func (c *Client) Submit(ctx context.Context, s Submission) error {
	return send(ctx, c, wire.PathSubmit, s)
}

// Cancel ends jobs, and returns once they have ended. It passes over ids that are unknown or finished.
func (c *Client) Cancel(ctx context.Context, ids []int) error {
	return send(ctx, c, wire.PathCancel, ids)
}

// Shutdown makes the agent cancel every job for the given reason, end its peers
// and exit, after the hooks of the given kind of release; an empty kind has none.
// It returns once the agent has let go of its state directory.
func (c *Client) Shutdown(ctx context.Context, how domain.Release, reason string) error {
	if err := send(ctx, c, wire.PathShutdown+"?"+url.Values{wire.QueryRelease: {string(how)}}.Encode(), reason); err != nil {
		return err
	}
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Farewell is [Client.Shutdown] for a head. It gives up once that has spent
// patience on other things than hooks and callbacks, which have timeouts of their own.
func (c *Client) Farewell(ctx context.Context, how domain.Release, reason string, patience time.Duration) error {
	const answerWait = 5 * time.Second
	for over := 0; ; {
		try, cancel := context.WithTimeout(ctx, patience)
		err := c.Shutdown(try, how, reason)
		late := try.Err() != nil
		cancel()
		if err == nil || !late {
			return err
		}
		ask, cancel := context.WithTimeout(ctx, answerWait)
		chores, unanswered := call[Chores](ask, c, wire.PathChores, struct{}{}, nil)
		cancel()
		if unanswered != nil || chores == (Chores{Over: over}) {
			return err
		}
		over = chores.Over
	}
}

// Expire tells the head that its allocation is about to reach its time limit.
// Managed jobs get their signal at once, and are ended after grace.
func (c *Client) Expire(ctx context.Context, e Expiry) error {
	return send(ctx, c, wire.PathExpire, e)
}

// PollRequest is the body of a poll.
type PollRequest struct {
	Cursor Cursor        `json:"cursor"`
	Wait   time.Duration `json:"wait_ns"`
}

// Poll implements [Records].
func (c *Client) Poll(ctx context.Context, cursor Cursor, wait time.Duration) (Changes, error) {
	return call[Changes](ctx, c, wire.PathPoll, PollRequest{Cursor: cursor, Wait: wait}, nil)
}

// ReadLog implements [Records]. If the connection breaks, reading fails; it never just ends.
func (c *Client) ReadLog(ctx context.Context, job int, offset, length int64) (io.ReadCloser, error) {
	resp, err := post(ctx, c, wire.PathLog, wire.LogRange{Job: job, Offset: offset, Length: length}, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func send[In any](ctx context.Context, c *Client, path string, in In) error {
	_, err := call[struct{}](ctx, c, path, in, nil)
	return err
}

func call[Out, In any](ctx context.Context, c *Client, path string, in In, rest io.Reader) (Out, error) {
	var out Out
	resp, err := post(ctx, c, path, in, rest)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil {
		err = json.Unmarshal(body, &out)
	}
	if err != nil {
		return out, fmt.Errorf("read the agent's reply to %s: %w", path, err)
	}
	return out, nil
}

// post sends in as JSON, followed by rest if that is not nil.
func post[In any](ctx context.Context, c *Client, path string, in In, rest io.Reader) (*http.Response, error) {
	head, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	var body io.Reader = bytes.NewReader(head)
	if rest != nil {
		body = io.MultiReader(body, rest)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent"+path, body)
	if err != nil {
		return nil, err
	}
	if id, ok := ctx.Value(requestKey{}).(string); ok {
		req.Header.Set(wire.HeaderRequest, id)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("call the agent's %s: %w", path, err)
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, wire.ReadError(resp)
	}
	return resp, nil
}
