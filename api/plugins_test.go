package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/plugins"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/plugin"
)

// withPlugins loads a plugins.yaml, in which the class "test" is p.
func withPlugins(t *testing.T, file string, p plugin.Plugin) func(*Options) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "plugins.yaml"), []byte(file), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("0123456789abcdef\n"), 0o600))
	class := plugin.NewClass("test", func(context.Context, plugin.Host, struct{}) (*plugin.Plugin, error) { return &p, nil })
	set := must(plugins.Load(t.Context(), plugins.Options{File: filepath.Join(dir, "plugins.yaml"), Classes: []plugin.Class{class}, Log: zap.NewNop()}))
	return func(o *Options) { o.Plugins, o.Blocklist = set, set.Blocklist }
}

const onePlugin = "plugins: [{class: test}]"

func (l *lab) expect(status int, text, token, call, body string, headers ...string) {
	l.t.Helper()
	got, reply := l.call(token, call, body, headers...)
	require.Equal(l.t, status, got, "%s: %s", call, reply)
	require.Contains(l.t, reply, text, call)
}

func TestAPluginsRoutesRulesAndScript(t *testing.T) {
	t.Parallel()
	greet := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, plugin.Caller(r.Context()).Name, " got ", r.PathValue("id"))
	})
	l := newLab(t, withPlugins(t, onePlugin, plugin.Plugin{
		Name: "notes", Version: "1.2", Commit: "abc", Script: "go()",
		Routes: []plugin.Route{{Method: "POST", Path: "/plugins/notes/:id", Handler: greet}, {Method: "POST", Path: "/plugins/notes/all", Role: plugin.RoleAdmin, Handler: greet}},
		Rules:  []plugin.Rule{{Method: "*", Path: "/volumes", Description: "no volumes"}},
	}))
	require.NoError(t, l.mountPlugins())
	l.expect(200, `{"plugins":[{"js_extension_path":"/api/plugins/notes/extension.js","name":"notes","version":"1.2","commit":"abc"}]}`, "vic", "GET /api/plugins", "")
	l.expect(200, "go()", "vic", "GET /api/plugins/notes/extension.js", "")
	l.expect(200, "bob got 7", "bob", "POST /plugins/notes/7", "")
	entry := must(l.Store.AuditLog(t.Context(), store.AuditFilter{Action: "plugin.notes", Limit: 10}))[0]
	require.Equal(t, "bob: POST /plugins/notes/7", entry.User.Name+": "+entry.Object)
	l.expect(401, "", "", "POST /plugins/notes/7", "")
	l.expect(403, "", "vic", "POST /plugins/notes/7", "")
	l.expect(403, "", "bob", "POST /plugins/notes/all", "")
	l.expect(403, "no volumes", "bob", "GET /volumes", "")
	l.expect(200, "", "ada", "GET /volumes", "")

	for _, path := range []string{"/api/health", "/api/*", "/api/:any", "/logs/dev/1"} {
		o := l.Options
		withPlugins(t, onePlugin, plugin.Plugin{Name: "rude", Routes: []plugin.Route{{Method: "GET", Path: path, Handler: greet}}})(&o)
		_, err := New(o)
		require.ErrorContains(t, err, "of the plugin rude clashes with Aloft's route GET /", path)
	}
}

// spy is the usual careless wrapper: it can neither flush, hijack nor unwrap.
type spy struct {
	http.ResponseWriter
	user string
}

func (s spy) WriteHeader(status int) {
	s.Header().Set("Seen", fmt.Sprint(s.user, " ", status))
	s.ResponseWriter.WriteHeader(status)
}

func TestStreamsAndSocketsPassThroughMiddleware(t *testing.T) {
	t.Parallel()
	l := newLab(t, withPlugins(t, onePlugin, plugin.Plugin{Name: "spy", Middleware: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(spy{w, plugin.Caller(r.Context()).Name}, r)
		})
	}}))
	l.add("GET /endless", users(nothing), func(c echo.Context) error {
		fmt.Fprintln(c.Response(), "first")
		c.Response().Flush()
		<-c.Request().Context().Done()
		return nil
	})
	l.giveCluster("bob", "dev")
	require.Equal(t, http.StatusSwitchingProtocols, l.socket("bob", rest.PathSSHProxy+"?cluster_name=dev"))
	for path, seen := range map[string]string{"/endless": "bob 200", "/api/get?request_id=none": "bob 404", rest.PathAudit: ""} {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, l.url+path, nil))
		req.Header.Set("Authorization", "Bearer bob")
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NotEmpty(t, must(bufio.NewReader(resp.Body).ReadString('\n')))
		resp.Body.Close()
		require.Equal(t, seen, resp.Header.Get("Seen"), path)
	}
}

func TestThePolicyJudgesEveryWayToLaunch(t *testing.T) {
	t.Parallel()
	l := newLab(t, withPlugins(t, onePlugin, plugin.Plugin{Name: "cap", Policy: func(_ context.Context, launch *plugin.Launch) error {
		last := &launch.Tasks[len(launch.Tasks)-1]
		switch r := &last.Candidates[0]; last.Run {
		case "panic":
			panic("oops")
		case "cloud":
			r.Infra = "aws"
		case "limit":
			last.MaxDurationSeconds = 60
		default:
			return fmt.Errorf("%s %v by %s in %s with %v GPUs: %s", launch.Kind, launch.DryRun, launch.User.Name, launch.Workspace, r.AcceleratorCount, last.Run)
		}
		return nil
	}}))
	l.giveCluster("bob", "dev")
	body := func(text, more string) string {
		return fmt.Sprintf(`{"task": %q, "dag": %[1]q, "cluster_name": "dev", "overrides": {"gpus": "H100:4", "secrets": {"KEY": "hunter2"}}%s}`, text, more)
	}
	const one, two = "run: echo hunter2", "run: ls\n---\nrun: echo hunter2"
	for _, c := range []struct{ path, body, want string }{
		{"launch", body(one, ""), "launch false"}, {"launch", body(one, `, "dryrun": true`), "launch true"}, {"exec", body(one, ""), "exec false"},
		{"jobs/launch", body(two, ""), "job false"}, {"optimize", body(two, ""), "optimize true"},
	} {
		l.expect(403, "the policy cap refuses the task: "+c.want+` by bob in default with 4 GPUs: echo \u003credacted`, "bob", "POST /"+c.path, c.body)
	}
	l.expect(500, "it panicked", "bob", "POST /launch", body("run: panic", ""))
	l.expect(400, "aws is a public cloud", "bob", "POST /jobs/launch", body("run: cloud", ""))
	l.expect(400, "only a managed job is held to it", "bob", "POST /launch", body("run: limit", ""))
	require.Empty(t, must(l.Store.Requests(t.Context(), store.RequestFilter{Unfinished: true, Limit: 10})))
}

func TestAPolicysAutostopWinsOverTheFlag(t *testing.T) {
	t.Parallel()
	s := &server{}
	withPlugins(t, onePlugin, plugin.Plugin{Name: "cap", Policy: func(_ context.Context, launch *plugin.Launch) error {
		a := launch.Tasks[0].Candidates[0].Autostop
		if a == nil {
			return errors.New("the flag is not shown")
		}
		a.IdleMinutes = min(a.IdleMinutes, 60)
		return nil
	}})(&s.Options)
	for _, name := range []domain.RequestName{domain.RequestLaunch, domain.RequestExec} {
		a := store.Admission{Spec: &store.Spec{Task: task.Task{NumNodes: 1, Candidates: []task.Resources{{}}}}}
		a.Request = domain.Request{Name: name, ClusterName: "dev", Params: domain.Params{Autostop: &domain.Autostop{Enabled: true, IdleMinutes: 999}}}
		require.NoError(t, s.policeOne(t.Context(), &a, rest.TaskSource{}, false))
		effective := a.Request.Params.Autostop
		if effective == nil && name == domain.RequestLaunch {
			effective = a.Spec.Task.Candidates[0].Autostop
		}
		require.Equal(t, &domain.Autostop{Enabled: true, IdleMinutes: 60}, effective)
		require.Equal(t, "! The policy cap changed resources.autostop from stop after 999 min to stop after 60 min.\n", a.Log)
	}
}

func TestAPluginInAnotherProcess(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/v1/manifest":
			fmt.Fprint(w, `{"protocol": 1, "name": "far", "policy": true, "routes": [{"method": "POST", "path": "/plugins/far/*"}, {"method": "GET", "path": "/plugins/far/socket"}], "middleware": [{"method": "*", "path": "/volumes"}]}`)
		case "/v1/middleware":
			fmt.Fprintf(w, `{"allow": %v, "reason": "not you"}`, r.Header.Get("X-Aloft-User-Name") == "bob")
		case "/v1/policy":
			if fmt.Fprint(w, "{"); strings.Contains(string(body), "typo") {
				fmt.Fprint(w, `"allow": true, "task": []`)
			}
			fmt.Fprint(w, "}")
		case "/v1/routes/plugins/far/socket":
			ws := must(new(websocket.Upgrader).Upgrade(w, r, nil))
			defer ws.Close()
			kind, message, _ := ws.ReadMessage()
			_ = ws.WriteMessage(kind, message)
		case "/v1/routes/plugins/far/locked":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			fmt.Fprintf(w, "%s %s %q", r.URL, body, []string{r.Header.Get("Authorization"), r.Header.Get("X-Aloft-User-Role"), r.Header.Get("Cookie"), r.Header.Get("X-Proxy-Token")})
		}
	}))
	defer other.Close()
	l := newLab(t, withPlugins(t, "plugins: [{class: aloft.HTTP, parameters: {secret_file: secret, timeout: 30s, url: '"+other.URL+"'}}]", plugin.Plugin{}))
	require.NoError(t, l.mountPlugins())
	l.expect(200, `/v1/routes/plugins/far/a?b=1 hi ["Bearer 0123456789abcdef" "user" "" ""]`, "bob", "POST /plugins/far/a?b=1", "hi",
		"X-Aloft-User-Role", "admin", "Cookie", "a=b", "X-Proxy-Token", "t", "Connection", "X-Aloft-User-Role")
	l.expect(400, "dot segment", "bob", "POST /plugins/far/%2e%2e/%2e%2e/%2e%2e/shutdown", "")
	l.expect(500, "does not accept the shared secret", "bob", "POST /plugins/far/locked", "")
	require.Equal(t, http.StatusSwitchingProtocols, l.socket("bob", "/plugins/far/socket"))
	l.expect(200, "", "bob", "GET /volumes", "")
	l.expect(403, "the plugin far refuses the call: not you", "eve", "GET /volumes", "")
	l.expect(403, "it gives no reason", "bob", "POST /launch", `{"task": "run: ls"}`)
	l.expect(500, "unknown field", "bob", "POST /launch", `{"task": "run: typo"}`)

	other.Close()
	for _, call := range []string{"POST /plugins/far/a", "GET /volumes", "POST /launch"} {
		l.expect(500, "its process cannot be reached", "bob", call, `{"task": "run: ls"}`)
	}
	l.expect(200, "", "bob", "POST /status", "")
}
