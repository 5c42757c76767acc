package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// workspaceProbes are calls in a workspace that is open to bob alone.
func workspaceProbes(l *lab) map[string]probe {
	require.NoError(l.t, l.Store.DeclareWorkspaces(l.t.Context(), store.Definitions{"bobs": {Private: true, AllowedUsers: []string{"bob"}}}))
	require.NoError(l.t, l.Store.SetSites(l.t.Context(), l.people["bob"].ID, "batch", []domain.Site{{Name: "hpc", Enabled: true}}))
	all := map[string]probe{}
	for _, route := range []string{
		"POST /check", "POST /capacity", "POST /optimize", "POST /jobs/launch", "POST /slurm_gpu_availability", "GET /slurm_node_info", "POST /slurm_node_info",
		"POST /realtime_kubernetes_gpu_availability", "GET /kubernetes_node_info", "POST /kubernetes_node_info",
	} {
		all[route] = probe{body: `{"override_skypilot_config": {"active_workspace": "bobs"}, "task": "run: ls", "dag": "run: ls"}`}
	}
	for path := range strings.FieldsSeq("/enabled_clouds /sites /all_contexts /status_kubernetes") {
		all["GET "+path] = probe{path: path + "?workspace=bobs"}
	}
	return all
}

// ask makes a call that waits for its result, and returns the reply, which must have the status.
func (l *lab) ask(status int, person, call, body string) string {
	l.t.Helper()
	got, reply := l.call(person, call, body, rest.HeaderPrefer, rest.PreferWait)
	require.Equal(l.t, status, got, "%s by %s: %s", call, person, reply)
	return reply
}

func TestAPrivateWorkspace(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const all = `{"all_users": true}`
	define := func(users string) string {
		return `{"workspace_name": "vision", "config": {"private": true, "allowed_users": [` + users + `]}}`
	}
	l.ask(200, "ada", "POST /workspaces/create", define(`"bob", "`+l.people["vic"].ID+`"`))
	for _, call := range []string{"POST /launch", "POST /jobs/launch"} {
		const body = `{"cluster_name": "dev", "task": "run: ls", "entrypoint_command": "aloft --env WORD=hush"}`
		for _, who := range []struct {
			name   string
			status int
		}{{"eve", 403}, {"bob", 200}} {
			status, reply := l.call(who.name, call, body, rest.HeaderWorkspace, "vision")
			require.Equal(t, who.status, status, reply)
		}
	}
	l.giveJob("eve")

	for person, want := range map[string]struct{ listed, command bool }{"ada": {true, true}, "bob": {true, true}, "vic": {true, false}, "eve": {}} {
		require.Equal(t, want.listed, strings.Contains(l.ask(200, person, "GET /workspaces", ""), "vision"), person)
		for _, call := range []string{"POST /status", "POST /jobs/queue/v2"} {
			reply := l.ask(200, person, call, all)
			require.Equal(t, want.listed, strings.Contains(reply, `"workspace":"vision"`), "%s by %s", call, person)
			require.Equal(t, want.command, strings.Contains(reply, "hush"), "%s by %s", call, person)
		}
	}
	var page rest.JobsPage[rest.ManagedTask]
	require.NoError(t, json.Unmarshal([]byte(l.ask(200, "eve", "POST /jobs/queue/v2", all)), &page))
	require.Equal(t, []int{1, 1, 1}, []int{page.Total, page.TotalNoFilter, page.StatusCounts[domain.TaskPending]})
	require.NotRegexp(t, "bob|vision", l.ask(403, "eve", "POST /queue", `{"cluster_name": "dev"}`))
	require.Contains(t, l.ask(403, "eve", "POST /jobs/cancel", all), "only admins")
	require.JSONEq(t, "[2]", l.ask(200, "eve", "POST /jobs/cancel", `{"all": true}`), "only her own")

	const named = "cluster dev (bob), managed job 1 (bob)"
	require.Contains(t, l.ask(400, "ada", "POST /workspaces/delete", define("")), named)
	require.Contains(t, l.ask(400, "ada", "POST /workspaces/update", define(`"eve"`)), named)
	require.Contains(t, l.ask(400, "ada", "POST /workspaces/config", `{"config": {"workspaces": {}}}`), named)
	bob := fmt.Sprintf(`{"workspace_names": ["vision"], "user_ids": [%q]}`, l.people["bob"].ID)
	require.Contains(t, l.ask(200, "ada", "POST /workspaces/batch_remove_users", bob), named)

	l.ask(200, "bob", "POST /api/cancel", "{}")
	require.JSONEq(t, `{"succeeded": ["vision"], "failed": []}`, l.ask(200, "ada", "POST /workspaces/batch_remove_users", bob))
	require.Contains(t, l.ask(403, "bob", "POST /jobs/events", `{"job_id": 1}`), "workspace vision")
	require.NotContains(t, l.ask(200, "bob", "GET /api/status?all_status=true", ""), "launch")
	l.ask(200, "ada", "POST /workspaces/batch_add_users", bob)
	l.ask(200, "ada", "POST /workspaces/delete", define(""))
	l.ask(200, "bob", "POST /jobs/events", `{"job_id": 1}`)
	require.NotContains(t, l.ask(200, "eve", "POST /jobs/queue/v2", all), "vision", "its history stays private")
	require.Contains(t, l.ask(400, "bob", "POST /jobs/launch", `{"task": "config: {active_workspace: vision}\nrun: ls"}`), "there is no workspace")
}

func TestACallsWorkspace(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.ask(200, "ada", "POST /workspaces/config", `{"config": {"workspaces": {"task": {}, "body": {}, "header": {}}}}`)
	const inTask, inBody = `\nconfig: {active_workspace: task}`, `, "override_skypilot_config": {"active_workspace": "body"}`
	for _, c := range []struct{ cluster, task, body, header, want string }{
		{"a", inTask, inBody, "header", "task"}, {"b", "", inBody, "header", "body"}, {"c", "", "", "header", "header"}, {"d", "", "", "", "default"},
		{"a", "", "", "gone", "task"},
	} {
		status, reply := l.call("bob", "POST /launch", fmt.Sprintf(`{"cluster_name": %q, "task": "run: ls%s"%s}`, c.cluster, c.task, c.body), rest.HeaderWorkspace, c.header)
		require.Equal(t, http.StatusOK, status, reply)
		require.Equal(t, c.want, must(l.Store.LiveCluster(t.Context(), c.cluster)).Workspace)
	}
}

func TestBadDefinitionsOfWorkspaces(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	require.NoError(t, l.Store.DeclareWorkspaces(t.Context(), store.Definitions{"fixed": {}}))
	before := l.ask(200, "ada", "GET /workspaces/config", "")
	for _, c := range [][3]string{
		{"create", `"workspace_name": "a b", "config": {}`, "cannot name a workspace"},
		{"create", `"workspace_name": "a"`, "config is missing"},
		{"create", `"workspace_name": "a", "config": {"privat": true}`, "privat"},
		{"create", `"workspace_name": "a", "config": {"allowed_users": ["bob"]}`, "open to all"},
		{"create", `"workspace_name": "a", "config": {"slurm": {"allowed_clusters": "hpc"}}`, "list of names"},
		{"create", `"workspace_name": "default", "config": {}`, "exists already"},
		{"update", `"workspace_name": "a", "config": {}`, "no workspace"},
		{"update", `"workspace_name": "fixed", "config": {"private": true}`, "config.yaml"},
		{"delete", `"workspace_name": "default"`, "always exists"},
		{"config", `"config": {"workspaces": {"fixed": {}}, "api_server": {"service_account_token": "x"}}`, "api_server"},
		{"config", `"config": {"workspaces": {"a": {}}}`, "config.yaml"},
	} {
		require.Contains(t, l.ask(400, "ada", "POST /workspaces/"+c[0], "{"+c[1]+"}"), c[2])
	}
	require.JSONEq(t, before, l.ask(200, "ada", "POST /workspaces/config", `{"config": `+before+`}`))
}

func TestSitesBeforeAUsersFirstCheck(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for kind, names := range map[string][]string{"kubernetes": {"a", "b"}, "slurm": {"hpc"}, "local": {""}} {
		var sites []domain.Site
		for _, name := range names {
			sites = append(sites, domain.Site{Name: name, Enabled: true})
		}
		require.NoError(t, l.Store.SetSites(t.Context(), l.people["ada"].ID, kind, sites))
	}
	l.ask(200, "ada", "POST /workspaces/create", `{"workspace_name": "w", "config": {"kubernetes": {"allowed_contexts": ["b"]}, "slurm": {"disabled": true}}}`)
	require.JSONEq(t, `["kubernetes"]`, l.ask(200, "bob", "GET /enabled_clouds", ""))
	require.Contains(t, l.ask(200, "bob", "GET /sites", ""), "aloft login hpc")
	require.JSONEq(t, `["kubernetes/b", "local"]`, l.ask(200, "ada", "GET /enabled_clouds?expand=true&workspace=w", ""))
	require.JSONEq(t, `["b"]`, l.ask(200, "bob", "GET /all_contexts?workspace=w", ""))
}

func TestAListNamesItsUsersInEitherCase(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	zoe := must(l.Store.AddPeople(t.Context(), domain.Account{User: domain.User{Name: "ZoË", Role: domain.RoleUser}}))[0]
	l.ask(200, "ada", "POST /workspaces/create", `{"workspace_name": "vision", "config": {"private": true, "allowed_users": ["BOB", "zOË"]}}`)
	require.Empty(t, must(l.Store.HiddenFrom(t.Context(), zoe)))
	require.Contains(t, l.ask(200, "bob", "GET /workspaces", ""), "vision")
	l.ask(200, "ada", "POST /workspaces/batch_remove_users", `{"workspace_names": ["vision"], "user_ids": ["id-bob"]}`)
	require.NotContains(t, l.ask(200, "bob", "GET /workspaces", ""), "vision")
}
