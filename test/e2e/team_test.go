package e2e

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// piped starts aloft with text on its standard input.
func piped(w *harness.World, text string, args ...string) *harness.Process {
	cmd := w.Command("aloft", args...)
	cmd.Stdin = strings.NewReader(text)
	return w.Spawn(cmd)
}

// authProxy stands in for one such as oauth2-proxy: it names the holder of a cookie, and sends others to sign in.
func authProxy(t *testing.T, w *harness.World, session, user string) (endpoint, caFile string) {
	upstream, err := url.Parse(w.Server().Endpoint)
	require.NoError(t, err)
	forward := &httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(upstream)
		r.Out.Header.Set("X-Auth-Request-Email", user)
	}}
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if cookie, err := r.Cookie("session"); err == nil && cookie.Value == session {
			forward.ServeHTTP(reply, r)
		} else {
			http.Redirect(reply, r, "/oauth2/start?rd=back", http.StatusFound)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL, w.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))
}

func TestATeamSharesAServer(t *testing.T) {
	needPrograms(t, "ssh")
	w := newWorld(t)
	w.Config(roomy + "auth: {proxy: {trusted_addresses: [127.0.0.1]}}\n")
	w.Run("users", "import", w.Write("lab.csv", "\ufeffUsername;Role;Password\r\nbo;User;\"open; s\u00e9same\"\r\nada@example.org;admin;\r\n;;\r\n"))
	endpoint := w.Server().Endpoint

	// An export brings a deleted person back, with their password.
	export := lines(w.Run("users", "export").Stdout)
	w.Run("users", "delete", "bo")
	for _, row := range export {
		if strings.HasPrefix(row, "bo,") {
			piped(w, export[0]+"\n"+row, "users", "import", "-").Exits(0)
		}
	}
	require.ElementsMatch(t, export, lines(w.Run("users", "export").Stdout))

	bo := w.Visitor()
	bo.Setenv("ALOFT_ENDPOINT", endpoint)
	require.Contains(t, bo.Exits(1, "status").Stderr, "aloft api login", "loopback is no credential")
	bo.Setenv("ALOFT_ENDPOINT", "")
	piped(bo, "a wrong guess\n", "api", "login", "-e", endpoint, "-u", "bo").Exits(1)
	login := bo.StartOnTerminal("api", "login", "-e", endpoint)
	login.Expect("Username")
	login.Send("bo\r")
	login.Expect("Password: ")
	login.Send("open; s\u00e9same\r")
	require.NotContains(t, login.Exits(0).Stdout, "open;")
	require.Regexp(t, `user: +bo\nrole: +user`, bo.Run("api", "info").Stdout)
	piped(bo, "open; s\u00e9same\n"+harness.Password+"\n", "users", "passwd").Exits(0)
	piped(bo, harness.Password, "api", "login", "-u", "bo").Exits(0)

	ada := w.Visitor()
	proxy, ca := authProxy(t, w, "ada|1", "ada@example.org")
	require.Contains(t, ada.Exits(1, "api", "login", "-e", proxy).Stderr, "--ca-file")
	require.Contains(t, ada.Exits(1, "api", "login", "-e", proxy, "--ca-file", ca).Stderr, "sign-in page")
	cookies := ada.Write(filepath.Join(ada.Home, ".sky", "cookies.txt"), "#HttpOnly_127.0.0.1\tFALSE\t/\tTRUE\t0\tsession\tada|1\n")
	require.Contains(t, ada.Run("api", "login", "-e", proxy, "--ca-file", ca).Stderr, "as ada@example.org (admin)")
	hold := newGate(w, "hold")
	request := strings.TrimSpace(ada.Run(launch("dev", "--async", "echo private-output; "+hold.String())...).Stdout)
	ada.Run("jobs", "launch", "-y", "-d", "--infra", "local", "echo private-output; "+hold.String())
	hold.await(2)
	ada.AwaitCluster("dev", domain.ClusterUp)
	require.Equal(t, "ours\n", ada.Run("ssh", "dev", "--", "echo", "ours").Stdout)
	require.Equal(t, "theirs\n", plainSSH(ada, "dev", "echo theirs").Exits(0).Stdout)

	for _, command := range []string{
		"logs dev 1", "logs dev --provision", "logs dev 1 --sync-down", "queue dev", "events dev", "exec dev true", "launch -y -c dev true",
		"cancel -y dev 1", "stop -y dev", "start -y dev", "down -y dev", "autostop -y dev -i 0", "ssh dev -- true", "port-forward dev 0:8080",
		"jobs logs 1", "jobs events 1", "jobs cancel -y 1", "jobs ssh 1 -- true", "api logs " + request, "api cancel -y " + request,
		"users export", "users update bo --role admin", "tokens create ci --service-account --role admin",
	} {
		r := bo.Try(strings.Fields(command)...)
		require.NotZero(t, r.Code, command)
		require.Regexp(t, "belongs to ada|no request's id|only admins|you have only user", r.Stderr, command)
		require.NotContains(t, r.Stdout+r.Stderr, "private-output", command)
	}
	require.Equal(t, domain.JobRunning, ada.Job("dev", 1).Status)
	require.Len(t, harness.JSON[[]rest.Job](ada, "queue", "dev"), 1)
	require.Contains(t, ada.Run("jobs", "queue").Stdout, "RUNNING")

	// A service account follows a log until it is revoked.
	ci := w.Visitor()
	piped(ci, w.Run("tokens", "create", "ci", "--service-account", "--role", "admin").Stdout, "api", "login", "-e", endpoint, "--token", "-").Exits(0)
	following := ci.Start("logs", "dev", "1")
	following.Expect("private-output")
	w.Run("tokens", "revoke", "ci")
	require.Contains(t, following.Exits(1).Stderr, "refused the token")

	works := func(token string) bool {
		return w.Call(http.MethodGet, "/users/role", nil, "Authorization", "Bearer "+strings.TrimSpace(token)).Status == http.StatusOK
	}
	first := bo.Run("api", "token").Stdout
	second := bo.Run("tokens", "rotate", harness.JSON[rest.Caller](bo, "users", "whoami").TokenID).Stdout
	require.False(t, works(first))
	require.True(t, works(second))
	require.Equal(t, second, bo.Run("api", "token").Stdout)
	bo.Run("api", "logout")
	require.False(t, works(second))

	require.NoError(t, os.Remove(cookies))
	require.Contains(t, ada.Exits(1, "status").Stderr, "there is no cookie file")
	require.Equal(t, domain.RoleViewer, harness.JSON[rest.Caller](w.Person("cy", domain.RoleViewer), "users", "whoami").Role)
}
