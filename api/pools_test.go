package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// The end-to-end tests cover the routes of pools. These need what those lack: a second user, and enrolled hosts.

func (f proxyFixture) call(token, method, path string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, "http://localhost"+path, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set(rest.HeaderPrefer, rest.PreferWait)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	reply := httptest.NewRecorder()
	f.Config.Handler.ServeHTTP(reply, req)
	return reply
}

func TestOnlyAdminsManagePools(t *testing.T) {
	f := newProxyFixture(t)
	for method, paths := range map[string][]string{
		http.MethodGet:    {"", "/keys"},
		http.MethodPost:   {"", "/keys", "/deploy", "/down", "/lab/deploy", "/lab/down", "/lab/drain", "/keys/deploy"},
		http.MethodDelete: {"/lab", "/keys/id", "/keys", "/hosts", "/deploy"},
	} {
		for _, path := range paths {
			require.Equal(t, http.StatusForbidden, f.call("other", method, rest.PathPools+path).Code, "%s %s", method, path)
			require.Equal(t, http.StatusUnauthorized, f.call("", method, rest.PathPools+path).Code, "%s %s", method, path)
		}
	}
	for _, path := range []string{"/hosts", "/lab/status", "/keys/status"} {
		require.Equal(t, http.StatusOK, f.call("other", http.MethodGet, rest.PathPools+path).Code, path)
		require.Equal(t, http.StatusUnauthorized, f.call("", http.MethodGet, rest.PathPools+path).Code, path)
	}
}

func TestListingOfEnrolledHosts(t *testing.T) {
	f, ctx := newProxyFixture(t), t.Context()
	cluster, err := f.db.LastCluster(ctx, "dev")
	require.NoError(t, err)
	lab := domain.Pool{Name: "lab", Hosts: []domain.HostLogin{{Address: "a"}, {Address: "b"}}}
	require.NoError(t, f.db.DeployPools(ctx, domain.Request{Owner: cluster.Owner, Workspace: domain.DefaultWorkspace}, []domain.Pool{lab}))
	hosts, err := f.db.Hosts(ctx, "lab")
	require.NoError(t, err)
	require.NoError(t, f.db.SetTrouble(ctx, hosts[1], "no route", false))
	require.NoError(t, f.db.SetStock(ctx, hosts[0].ID, domain.Stock{Boot: "1", CPUs: 8, MemoryGB: 32, Enforced: []string{"cpu"}, GPUs: []domain.Device{
		{Index: "0", Model: "NVIDIA H100 80GB HBM3"}, {Index: "1", Model: "NVIDIA H100 80GB HBM3"}, {Index: "2", Model: "Tesla T4"},
	}}))
	_, err = f.db.ClaimSeats(ctx, *cluster.Allocation, func(store.Seating) ([]domain.Seat, error) {
		return []domain.Seat{{HostID: hosts[0].ID, CPUs: 2, MemoryGB: 8, GPUs: []string{"1"}}}, nil
	})
	require.NoError(t, err)

	for token, clusters := range map[string][]string{"admin": {"dev"}, "other": {"dev"}} {
		var listing rest.PoolListing
		require.NoError(t, json.Unmarshal(f.call(token, http.MethodGet, rest.PathPools+"/hosts").Body.Bytes(), &listing))
		pool := listing.Pools[0]
		require.Equal(t, rest.PoolStatus{Name: "lab", Context: "ssh-lab", Status: "Ready", Reason: "1 of 2 hosts ready, 1 failed"}, pool.PoolStatus)
		require.Equal(t, rest.PoolHost{
			Name: "a", State: domain.HostReady, CPUs: 8, FreeCPUs: 6, MemoryGB: 32, FreeMemoryGB: 24, Clusters: clusters,
			GPUs:     []rest.GPUs{{Name: "H100", Total: 2, Free: 1}, {Name: "T4", Total: 1, Free: 1}},
			Enforced: []string{"cpu"}, Runtimes: []string{},
			Warnings: []string{"it has mixed GPU models (2 NVIDIA H100 80GB HBM3, 1 Tesla T4); a node gets those of one model only"},
		}, pool.Hosts[0])
		require.Equal(t, "no route", pool.Hosts[1].Trouble)
	}

	require.JSONEq(t, `["ssh-lab"]`, f.call("admin", http.MethodGet, "/all_contexts").Body.String())

	require.NoError(t, f.db.DeclareWorkspaces(ctx, map[string]domain.WorkspaceConfig{domain.DefaultWorkspace: {Private: true}, "open": {}}))
	outside := f.call("other", http.MethodGet, rest.PathPools+"/hosts", rest.HeaderWorkspace, "open").Body.String()
	require.Contains(t, outside, `"cpu_free":6`)
	require.NotContains(t, outside, `"dev"`, "its workspace is now private")
}
