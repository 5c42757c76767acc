package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rbac"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

var parameter = regexp.MustCompile(`:\w+|\*`)

func TestEveryRouteHasARuleAndKeepsToIt(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	var open []string
	require.Greater(t, len(l.echo.Routes()), 50)
	for _, served := range l.echo.Routes() {
		route := served.Method + " " + served.Path
		r, ruled := l.rules[route]
		require.True(t, ruled && r.about != "", "%s has no rule; add it with table.add", route)
		call := parameter.ReplaceAllString(route, "x")
		if status, _ := l.call("", call, ""); status != http.StatusUnauthorized {
			open = append(open, route)
		}
		for _, person := range []string{"vic", "eve"} {
			if r.least != "" && !l.people[person].Role.Covers(r.least) {
				status, _ := l.call(person, call, "")
				require.Equal(t, http.StatusForbidden, status, "%s by %s", route, person)
			}
		}
		require.False(t, r.least == domain.RoleViewer && r.action != "" && r.about != aUser && r.about != aToken && r.about != ownToken,
			"%s changes something, and is open to viewers", route)
	}
	require.ElementsMatch(t, []string{
		"GET /api/health", "GET /livez", "GET /readyz",
		"GET /", "GET /dashboard", "GET /dashboard/*", "GET /dashboard/assets/*", "GET /dashboard/session", "DELETE /dashboard/session",
	}, open, "these answer anyone")
}

// probe is a call about one of bob's things.
type probe struct {
	path   string // if it is not the route's
	body   string
	socket bool
}

func probes(l *lab) map[string]probe {
	launch, job := l.giveCluster("bob", "dev"), l.giveJob("bob")
	l.giveVolume("bob", "data")
	const dev = `{"cluster_name": "dev", "follow": false, "idle_minutes": 5, "event_type": "DEBUG", "task": "run: ls"}`
	managed := fmt.Sprintf(`{"job_id": %d, "follow": false, "timeout": 0}`, job)
	all := map[string]probe{
		"GET /api/get":              {path: "/api/get?request_id=" + launch.ID},
		"GET /api/stream":           {path: "/api/stream?request_id=" + launch.ID},
		"GET /api/status":           {path: "/api/status?request_ids=" + launch.ID},
		"POST /api/cancel":          {body: `{"request_ids": ["` + launch.ID + `"]}`},
		"POST /endpoints":           {body: `{"cluster": "dev"}`},
		"GET /logs/:cluster/:job":   {path: "/logs/" + launch.ClusterID + "/1"},
		"GET " + rest.PathSSHAccess: {path: rest.PathSSHAccess + "?cluster_name=dev"},
		"POST /jobs/cancel":         {body: fmt.Sprintf(`{"job_ids": [%d]}`, job)},
		"POST /debug/dump":          {body: `{"cluster_names": ["dev"]}`},
		"POST /jobs/events":         {body: managed},
		"POST /jobs/logs":           {body: managed},
		"POST /jobs/download_logs":  {body: managed},
		"POST /download":            {body: `{"folder_paths": ["~/sky_logs/dev/job-1"]}`},
		"POST /jobs/wait":           {body: managed},
		"POST /volumes/apply":       {body: `{"name": "data", "volume_type": "k8s-pvc", "size": "1Gi"}`},
		"POST /volumes/delete":      {body: `{"names": ["data"]}`},
		"GET /ssh-interactive-auth": {path: "/ssh-interactive-auth?session_id=" + l.givePrompt("bob"), socket: true},
	}
	maps.Copy(all, workspaceProbes(l))
	maps.Copy(all, sweepProbes(l))
	maps.Copy(all, workerPoolProbes(l))
	maps.Copy(all, jobPageProbes(launch, job))
	for path := range strings.FieldsSeq("launch exec start stop down autostop cancel cluster_events queue job_status download_logs logs provision_logs cluster_detail cluster_usage") {
		all["POST /"+path] = probe{body: dev}
	}
	for _, path := range []string{rest.PathSlurmProxy, rest.PathPodProxy, rest.PathSSHProxy} {
		all["GET "+path] = probe{path: path + "?cluster_name=dev", socket: true}
	}
	all["POST /users/update"] = probe{body: `{"user_id": "id-bob", "role": "user"}`}
	for i, path := range []string{
		rest.PathPersonalTokens + "/delete", rest.PathPersonalTokens + "/rotate", rest.PathServiceTokens + "/delete",
		rest.PathServiceTokens + "/rotate", rest.PathServiceTokens + "/get-role", rest.PathServiceTokens + "/update-role",
	} {
		k := must(l.Store.AddToken(l.t.Context(), store.NewToken{
			Name: fmt.Sprint("ci", i), Secret: path, Kind: domain.TokenService, Creator: l.people["bob"].ID, Role: domain.RoleUser,
		}))
		all["POST "+path] = probe{body: `{"token_id": "` + k.ID + `", "role": "viewer"}`}
	}
	return all
}

// try makes a probe. Its status is that of a refusal, also if that comes as an empty list or as a failed request.
func (l *lab) try(token, route string, p probe) int {
	method, path, _ := strings.Cut(route, " ")
	if p.path != "" {
		path = p.path
	}
	if p.socket {
		return l.socket(token, path)
	}
	status, body := l.call(token, method+" "+path, p.body)
	if status == http.StatusOK && strings.TrimSpace(body) == "[]" {
		return http.StatusNotFound
	}
	if last := must(l.Store.Requests(l.t.Context(), store.RequestFilter{Owner: l.people[token].ID, Limit: 1})); status == http.StatusOK &&
		route == "POST /api/cancel" && last[0].Error != nil && last[0].Error.Kind == domain.ErrNotFound {
		return http.StatusNotFound
	}
	return status
}

func TestEveryRouteChecksItsObject(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	all := probes(l)
	for _, route := range slices.Sorted(maps.Keys(l.rules)) {
		p, probed := all[route]
		require.Equal(t, l.rules[route].about != nothing && l.rules[route].about != ownToken, probed, "%s: exactly the routes that name an object have a probe", route)
		if probed {
			for _, stranger := range []string{"eve", "vic"} {
				require.Contains(t, []int{http.StatusForbidden, http.StatusNotFound}, l.try(stranger, route, p), "%s by %s", route, stranger)
			}
		}
	}
	open := must(l.Store.Requests(t.Context(), store.RequestFilter{Unfinished: true, Limit: 100}))
	require.Len(t, open, 1, "only bob's job is under way")

	// The same calls work for their owner, so it is not their form that was refused.
	for _, route := range slices.Sorted(maps.Keys(all)) {
		require.Contains(t, []int{http.StatusOK, http.StatusSwitchingProtocols}, l.try("bob", route, all[route]), route)
	}
}

func TestOnlyItsOwnerRunsAnythingOnACluster(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	all := probes(l)
	for _, route := range []string{
		"POST /launch", "POST /exec", "POST /start", "GET /ssh-interactive-auth",
		"GET " + rest.PathSSHAccess, "GET " + rest.PathSlurmProxy, "GET " + rest.PathSSHProxy,
	} {
		require.Contains(t, []int{http.StatusForbidden, http.StatusNotFound}, l.try("ada", route, all[route]), route)
	}
	for _, route := range []string{"POST /logs", "POST /cancel", "POST /jobs/cancel", "POST /down"} {
		require.Equal(t, http.StatusOK, l.try("ada", route, all[route]), route)
	}
}

func TestPathRules(t *testing.T) {
	t.Parallel()
	l := newLab(t, func(o *Options) {
		o.Blocklist = must(rbac.Compile(rbac.Rule{Role: domain.RoleUser, Method: "GET", Path: "/ssh_node_pools/secret/:what", Description: "not yours"}))
	})
	for _, path := range []string{"secret", "s%65cret"} {
		for person, want := range map[string]int{"bob": http.StatusForbidden, "vic": http.StatusForbidden, "ada": http.StatusOK} {
			status, body := l.call(person, "GET /ssh_node_pools/"+path+"/status", "")
			require.Equal(t, want, status, "%s by %s", path, person)
			require.Equal(t, want != http.StatusOK, strings.Contains(body, "not yours"))
		}
	}
	status, _ := l.call("bob", "GET /ssh_node_pools/other/status", "")
	require.Equal(t, http.StatusOK, status)
}

func TestTheAuditLog(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	const dev = `{"cluster_name": "dev"}`
	l.call("bob", "POST /queue", dev)
	l.call("eve", "POST /queue", dev)
	l.call("eve", "POST /down", dev)
	l.call("bob", "POST /down", `{"cluster_name": "gone"}`)
	l.call("bob", "POST /exec", `{"cluster_name": "dev", "task": "secrets: {KEY: hunter2}\nrun: [hunter2"}`)
	l.call("bob", "POST /login", `{"site": "a\nb"}`)
	l.socket("bob", rest.PathSSHProxy+"?cluster_name=dev")
	l.call("ada", "POST /down", dev)
	l.call("bob", "POST /jobs/launch", `{"name": "train", "task": "run: ls"}`)
	l.call("bob", "POST /jobs/cancel", `{"name": "train"}`)
	l.call("ada", "POST /workspaces/create", `{"workspace_name": "w", "config": {"private": true}}`)
	l.call("ada", "POST /workspaces/batch_add_users", `{"workspace_names": ["w"], "user_ids": ["id-eve"]}`)

	list := func(query string) (lines []string) {
		status, body := l.call("ada", "GET /audit?"+query, "")
		require.Equal(t, http.StatusOK, status, body)
		require.NotContains(t, body, "hunter2")
		var entries []rest.AuditEntry
		require.NoError(t, json.Unmarshal([]byte(body), &entries))
		for _, e := range slices.Backward(entries) {
			require.Equal(t, "127.0.0.1", e.Address)
			lines = append(lines, fmt.Sprintf("%s|%s|%s|%s|%s", e.UserName, e.Action, e.Object, e.Outcome, e.Detail))
		}
		return lines
	}
	want := []string{
		"eve|read|cluster dev|denied|POST /queue",
		"eve|cluster.down|cluster dev|denied|POST /down",
		"bob|cluster.down|cluster gone|failed|ClusterDoesNotExist",
		"bob|cluster.exec||failed|ValueError",
		"bob|site.login|site a?b|accepted|",
		"bob|cluster.ssh|cluster dev|accepted|",
		"ada|cluster.down|cluster dev|accepted|it belongs to bob",
		"bob|job.launch|managed job 1|accepted|named train",
		"bob|job.cancel|managed job 1|accepted|",
		`ada|workspace.create|workspace w|accepted|{"private":true}`,
		"ada|workspace.add_users|workspace w|accepted|users eve",
	}
	require.Equal(t, want, list(""))
	require.Equal(t, want[1:2], list("user=eve&action=cluster"))
	require.Equal(t, want[2:3], list("outcome=failed&object=gone"))
	require.Equal(t, want[3:5], list("before=6&limit=2"))
	require.Empty(t, list("since=99999999999"))
}
