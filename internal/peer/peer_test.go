package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

const patience, glance = time.Minute, 5 * time.Millisecond

type rig struct {
	*testing.T
	key    *seal.Key
	db     *store.Store
	client *Client
}

func newKey(t *testing.T) *seal.Key {
	key, err := seal.LoadKey(filepath.Join(t.TempDir(), "key"))
	require.NoError(t, err)
	return key
}

func newRig(t *testing.T) rig {
	key := newKey(t)
	db := storetest.Open(t)
	client, err := NewClient(key, db)
	require.NoError(t, err)
	return rig{t, key, db, client}
}

// lead starts a worker whose nodes echo, and gives it the lease.
func (r rig) lead(key *seal.Key) (desk *prompt.Desk, address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r, err)
	r.Cleanup(func() { _ = listener.Close() })
	server, err := NewServer(key, zap.NewNop())
	require.NoError(r, err)
	desk = new(prompt.Desk)
	server.Offer(r.Context(), Offer{Prompts: desk, Dial: func(_ context.Context, id string, _ int) (net.Conn, error) {
		if id != "up" {
			return nil, domain.Errorf(domain.ErrNeedsLogin, "log in")
		}
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(theirs, theirs) }()
		return ours, nil
	}})
	go server.Serve(listener)
	seen, err := r.db.Lease(r.Context())
	require.NoError(r, err)
	_, taken, err := r.db.TakeLease(r.Context(), seen, "w", listener.Addr().String())
	require.NoError(r, err)
	require.True(r, taken)
	return desk, listener.Addr().String()
}

func exchange(t *testing.T, from io.Writer, to io.Reader) {
	go func() { _, _ = from.Write([]byte("a\nb")) }()
	got := make([]byte, 3)
	_, err := io.ReadFull(to, got)
	require.NoError(t, err)
	require.Equal(t, "a\nb", string(got))
}

func TestAStreamLastsAsLongAsItsWorkersLease(t *testing.T) {
	r := newRig(t)
	_, err := r.client.Dial(t.Context(), domain.Allocation{ID: "up"}, 0)
	require.ErrorContains(t, err, "no worker is running")

	r.lead(r.key)
	_, err = r.client.Dial(t.Context(), domain.Allocation{ID: "down"}, 0)
	require.Equal(t, domain.ErrNeedsLogin, domain.KindOf(err))
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := r.client.Dial(ctx, domain.Allocation{ID: "up"}, 0)
	require.NoError(t, err)
	cancel()
	exchange(t, conn, conn)

	r.lead(r.key) // and the first worker says nothing
	_, err = conn.Read(make([]byte, 1))
	require.Error(t, err)
}

func TestALoginReachesItsOwnerAfterAChangeOfWorker(t *testing.T) {
	r := newRig(t)
	request := domain.Request{ID: "r", Owner: domain.User{ID: "ann"}}
	first, _ := r.lead(r.key)
	leave := r.client.Attend(request.ID)
	require.Eventually(t, func() bool { return first.Attended(request) }, patience, glance)
	desk, _ := r.lead(r.key)
	require.Eventually(t, func() bool { return desk.Attended(request) }, patience, glance)

	var user net.Conn
	terminal, err := desk.Open(t.Context(), request, func(session string) {
		_, err := r.client.Join(session, domain.User{ID: "eve"})
		require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
		user, err = r.client.Join(session, request.Owner)
		require.NoError(t, err)
	})
	require.NoError(t, err)
	exchange(t, terminal, user)
	exchange(t, user, terminal)
	require.NoError(t, terminal.Close())
	_, err = user.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	_, err = desk.Open(t.Context(), request, func(session string) { require.NoError(t, r.client.Decline(session, request.Owner)) })
	require.ErrorIs(t, err, prompt.ErrNobody)
	leave()
	require.Eventually(t, func() bool { return !desk.Attended(request) }, patience, glance)
}

func TestEachEndWantsTheSecretKey(t *testing.T) {
	r := newRig(t)
	r.lead(newKey(t))
	_, err := r.client.Dial(t.Context(), domain.Allocation{ID: "up"}, 0)
	require.ErrorIs(t, err, errStranger)

	_, address := r.lead(r.key)
	other, err := secure(newKey(t))
	require.NoError(t, err)
	other.VerifyConnection = nil // so it is the worker that refuses
	conn, err := tls.Dial("tcp", address, other)
	require.NoError(t, err)
	defer conn.Close()
	_ = json.NewEncoder(conn).Encode(call{Verb: dial, ID: "up"}) // the refusal may come first
	_, err = readLine[reply](conn)
	require.Error(t, err)
}
