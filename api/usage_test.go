package api

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

func TestTheCostReportShowsWhatAListingWould(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	l.giveCluster("eve", "other")
	l.call("ada", "POST /workspaces/create", `{"workspace_name": "shut", "config": {"private": true, "allowed_users": ["bob"]}}`)
	r := l.newRequest("bob", domain.RequestLaunch)
	r.ClusterName, r.Workspace = "private", "shut"
	launch := must(l.Store.AdmitOrder(t.Context(), store.Admission{Request: r, Spec: &store.Spec{Task: task.Task{Candidates: []task.Resources{{}}}}},
		func(domain.Cluster) error { return nil }))
	a := must(l.Store.Allocate(t.Context(), launch, domain.Placement{Kind: "batch", Nodes: 2, GPU: "H100", GPUs: 8}))
	require.NoError(t, l.Store.Observe(t.Context(), a.ID, domain.Observation{State: domain.AllocationRunning}))

	for _, c := range []struct {
		person, body string
		want         []string
	}{
		{"bob", `{}`, []string{"dev", "private"}},
		{"eve", `{"all_users": true}`, []string{"dev", "other"}},
		{"vic", `{"all_users": true, "in_workspace": "shut"}`, nil},
		{"ada", `{"all_users": true, "in_workspace": "shut"}`, []string{"private"}},
		{"ada", `{"all_users": true, "cluster_names": ["other"], "cluster_hashes": ["` + launch.ClusterID + `"]}`, []string{"other", "private"}},
		{"bob", `{"until": 1000000000}`, nil},
	} {
		var rows []rest.ClusterCost
		var summary rest.CostSummary
		_, body := l.call(c.person, "POST "+rest.PathCostReport, c.body, rest.HeaderPrefer, rest.PreferWait)
		require.NoError(t, json.Unmarshal([]byte(body), &rows), body)
		_, body = l.call(c.person, "POST "+rest.PathCostSummary, c.body, rest.HeaderPrefer, rest.PreferWait)
		require.NoError(t, json.Unmarshal([]byte(body), &summary), body)
		var names []string
		for _, row := range rows {
			names = append(names, row.Name)
		}
		require.ElementsMatch(t, c.want, names, c)
		require.Equal(t, len(c.want), summary.Total.Clusters, c)
	}
}

func TestBadQuestionsAboutUsageAreRefused(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	for _, c := range [][3]string{
		{rest.PathCostReport, `{"days": 0}`, "days is 0"},
		{rest.PathCostReport, `{"days": 9223372036854775807}`, "give 1 to"},
		{rest.PathCostReport, `{"days": 1, "since": 5}`, "give one"},
		{rest.PathCostSummary, `{"since": 1800000000000}`, "not milliseconds"},
		{rest.PathCostSummary, `{"since": 9, "until": 9}`, "ends before"},
		{rest.PathCostSummary, `{"since": 1}`, "is over"},
		{rest.PathCostSummary, `{"limit": -1}`, "limit is"},
		{rest.PathClusterUsage, `{"cluster_name": "dev", "points": 1}`, "points is"},
		{rest.PathClusterUsage, `{"cluster_name": "dev", "seconds": -1}`, "seconds is"},
		{rest.PathClusterUsage, `{"cluster_name": "dev", "node": 1}`, "node is"},
	} {
		status, body := l.call("bob", "POST "+c[0], c[1])
		require.Equal(t, http.StatusBadRequest, status, c)
		require.Contains(t, body, c[2])
	}
}
