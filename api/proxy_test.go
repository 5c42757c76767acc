package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
	"github.com/aloft-run/aloft/internal/task"
)

// The end-to-end tests cover the proxy on local clusters. These need what those lack: a second user, and a site that fails.

// nodes is a kind of infrastructure at SkyPilot's Slurm path. Its head echoes, and its workers fail in their own ways.
type nodes struct{ infra.Provider }

func (nodes) Traits() infra.Traits {
	return infra.Traits{Kind: "batch", SSHProxy: infra.SSHProxy{Path: rest.PathSlurmProxy, Disconnected: "HungUp", Unreachable: "NoRoute"}}
}

func (nodes) Site(string, string) infra.Site { return nodeSite{} }

type nodeSite struct{ infra.Site }

func (nodeSite) Dial(_ context.Context, _ domain.Allocation, rank int) (net.Conn, error) {
	near, far := net.Pipe()
	switch rank {
	case 0:
		go func() { _, _ = io.Copy(far, far) }() // it ends with the session
	case 1:
		far.Close()
	case 2:
		return nil, errors.New("srun: " + strings.Repeat("é", 200))
	default:
		return nil, domain.Errorf(domain.ErrNeedsLogin, "the link dropped")
	}
	return near, nil
}

type proxyFixture struct {
	*httptest.Server
	t  *testing.T
	db *store.Store
}

// newProxyFixture has the admin's cluster dev up. The tokens are "admin" and "other".
func newProxyFixture(t *testing.T) proxyFixture {
	ctx, dir := t.Context(), t.TempDir()
	db := storetest.Open(t)
	addPerson(t, db, "bob", domain.RoleUser, "other")
	admin, err := db.SetLocalToken(ctx, "ada", "admin")
	require.NoError(t, err)

	launch, err := db.AdmitOrder(ctx, store.Admission{
		Request: domain.Request{ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: admin, Workspace: domain.DefaultWorkspace, ClusterName: "dev"},
		Spec:    &store.Spec{Task: task.Task{Candidates: []task.Resources{{}, {Ports: []task.PortRange{{From: 80, To: 81}}}}}},
	}, func(domain.Cluster) error { return nil })
	require.NoError(t, err)
	a, err := db.Allocate(ctx, launch, domain.Placement{Kind: "batch", Site: "hpc", Nodes: 4, Candidate: 1})
	require.NoError(t, err)
	require.NoError(t, db.Observe(ctx, a.ID, domain.Observation{State: domain.AllocationRunning, Nodes: make([]domain.Node, 4)}))

	server := httptest.NewServer(must(New(Options{
		Home: config.Home(dir), Store: db, Fleet: infra.NewFleet(db.ClusterSeed, nodes{}), Metrics: metrics.New(), Log: zap.NewNop(),
		TemporalUI: http.NotFoundHandler(), TemporalUIPath: "/temporal", Pools: poolcatalog.Catalog{Store: db, UserHome: dir},
	})))
	t.Cleanup(server.Close)
	return proxyFixture{server, t, db}
}

func (f proxyFixture) open(token, query string) *websocket.Conn {
	ws, resp, err := new(websocket.Dialer).Dial("ws"+strings.TrimPrefix(f.URL, "http")+rest.PathSlurmProxy+"?cluster_name=dev&"+query,
		http.Header{"Authorization": {"Bearer " + token}})
	require.NoError(f.t, err)
	defer resp.Body.Close()
	f.t.Cleanup(func() { ws.Close() })
	require.NoError(f.t, ws.SetReadDeadline(time.Now().Add(time.Minute)))
	return ws
}

func (f proxyFixture) get(token, path string) (int, string) {
	req := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	reply := httptest.NewRecorder()
	f.Config.Handler.ServeHTTP(reply, req)
	return reply.Code, reply.Body.String()
}

func TestProxySaysWhyItCloses(t *testing.T) {
	f := newProxyFixture(t)
	for _, test := range []struct {
		token, query  string
		code          int
		reason, label string
	}{
		{"other", "", rest.CloseForbidden, "belongs to ada", "Refused"},
		{"admin", "worker=1", websocket.CloseInternalServerErr, "the node closed", "HungUp"},
		{"admin", "worker=2", websocket.CloseInternalServerErr, "cannot reach the node: srun: é", "NoRoute"},
		{"admin", "worker=3", rest.CloseNeedsLogin, "aloft login hpc", "Refused"},
	} {
		_, _, err := f.open(test.token, test.query).ReadMessage()
		require.True(t, websocket.IsCloseError(err, test.code), err)
		require.ErrorContains(t, err, test.reason)
		_, text := f.get("admin", metrics.Path)
		require.Contains(t, text, `reason="`+test.label+`"`)
	}
}

func TestKeysAndMetricsAreNotForOtherUsers(t *testing.T) {
	f := newProxyFixture(t)
	const path = rest.PathSSHAccess + "?cluster_name=dev"
	for _, path := range []string{path, metrics.Path} {
		status, body := f.get("other", path)
		require.Equal(t, http.StatusForbidden, status, body)
	}
	var access rest.SSHAccess
	_, body := f.get("admin", path)
	require.NoError(t, json.Unmarshal([]byte(body), &access))
	require.Equal(t, []task.PortRange{{From: 80, To: 81}}, access.Ports)
}

func TestProxyKeepsEveryByteAtAnyMessageSize(t *testing.T) {
	f := newProxyFixture(t)
	sizes := rapid.OneOf(rapid.IntRange(0, 9), rapid.IntRange(tunnelBufferSize-2, tunnelBufferSize+1), rapid.Just(2*tunnelBufferSize-1))
	for query, header := range map[string]string{"client_version=21": "", "client_version=22": "\x00"} {
		ws := f.open("admin", query)
		rapid.Check(t, func(t *rapid.T) {
			want := strings.Repeat("\x01\x00\x02abcd", tunnelBufferSize/3)[:sizes.Draw(t, "size")]
			sent := make(chan error, 1)
			go func() { sent <- ws.WriteMessage(websocket.BinaryMessage, []byte(header+want)) }()
			var got strings.Builder
			for got.Len() < len(want) {
				_, message, err := ws.ReadMessage()
				require.NoError(t, err)
				require.Equal(t, header, string(message[:len(header)]))
				got.Write(message[len(header):])
			}
			require.NoError(t, <-sent)
			require.True(t, want == got.String())
		})
	}
}

func TestCloseReasonFitsAFrame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reason := closeReason(rapid.StringN(0, 200, -1).Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		require.LessOrEqual(t, len(reason), maxCloseReason)
		require.True(t, utf8.ValidString(reason))
	})
}
