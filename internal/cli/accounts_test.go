package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
)

func TestASavedTokenStaysWithItsServer(t *testing.T) {
	other, otherURL := newFake(t), os.Getenv("ALOFT_ENDPOINT")
	team, teamURL := newFake(t), os.Getenv("ALOFT_ENDPOINT")
	t.Setenv("ALOFT_ENDPOINT", "")
	home := filepath.Join(os.Getenv("HOME"), ".aloft")
	settings := "# mine\napi_server: {endpoint: '" + otherURL + "', service_account_token: for-other}\n"
	writeFile(t, filepath.Join(home, "config.yaml"), settings)
	team.handle(rest.PathSignIn, func(w http.ResponseWriter, r *http.Request) {
		if name, password, _ := r.BasicAuth(); name == "ada" && password == " a:b " {
			_, _ = io.WriteString(w, `{"token": "for-team"}`)
		}
	})

	require.Equal(t, 0, runWith(t.Context(), " a:b \r\n", "api", "login", "-e", teamURL+"/", "-u", "ada").code)
	require.Equal(t, "for-team\n", run(t, "api", "token").stdout)
	saved, err := os.Stat(filepath.Join(home, "logins.json"))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, saved.Mode())
	t.Setenv("ALOFT_ENDPOINT", otherURL)
	require.Equal(t, "for-other\n", run(t, "api", "token").stdout)
	t.Setenv("ALOFT_ENDPOINT", otherURL+"/third")
	require.Contains(t, run(t, "api", "token").stderr, "there is no token")
	t.Setenv("ALOFT_ENDPOINT", "")

	// Only the token that a login made is revoked.
	require.Equal(t, 0, run(t, "api", "login", "--token", "given").code)
	require.Contains(t, team.calls(), rest.PathSignOut)
	require.Equal(t, 0, run(t, "api", "logout").code)
	require.Empty(t, team.calls())
	require.Empty(t, other.calls())
	require.Equal(t, "for-other\n", run(t, "api", "token").stdout)
	after, err := os.ReadFile(filepath.Join(home, "config.yaml"))
	require.NoError(t, err)
	require.Equal(t, settings, string(after))
}

func TestATokensNameMeansTheCallersOwn(t *testing.T) {
	f := newFake(t)
	reply(f, "/users/role", rest.Caller{ID: "me", TokenID: "2"})
	reply(f, rest.PathPersonalTokens, []rest.Token{
		{TokenID: "1", TokenName: "login", CreatorUserHash: "bo"}, {TokenID: "2", TokenName: "login", CreatorUserHash: "me"},
		{TokenID: "3", TokenName: "ci", CreatorUserHash: "me"},
	})
	reply(f, rest.PathServiceTokens, []rest.Token{{TokenID: "4", TokenName: "ci", ServiceAccountUserID: "sa-1"}})
	require.Contains(t, run(t, "tokens", "revoke", "login", "ci").stderr, `2 tokens are named "ci"`)
	reply(f, rest.PathServiceTokens+"/delete", rest.Message{Message: "It leaves cluster dev."})
	revoked := run(t, "tokens", "revoke", "login", "4", "3")
	require.Equal(t, 0, revoked.code)
	require.Contains(t, revoked.stdout+revoked.stderr, "It leaves cluster dev.")
	require.Equal(t, []rest.TokenRef{{TokenID: "3"}, {TokenID: "2"}}, sent[rest.TokenRef](t, f, rest.PathPersonalTokens+"/delete"))
	require.Equal(t, []rest.TokenRef{{TokenID: "4"}}, sent[rest.TokenRef](t, f, rest.PathServiceTokens+"/delete"))
}

func TestUserFiles(t *testing.T) {
	f := newFake(t)
	writeFile(t, "old.csv", "username\r\nzo\xeb\r\n")
	require.Contains(t, run(t, "users", "import", "old.csv").stderr, "Windows-1252")
	require.Equal(t, []rest.UserImportBody{{CSVContent: "username\nzoë\n"}}, sent[rest.UserImportBody](t, f, "/users/import"))

	reply(f, "/users/export", rest.UserExport{CSVContent: "username\nzoë\n"})
	require.Contains(t, run(t, "users", "export", "old.csv").stderr, "old.csv exists")
	require.Equal(t, 0, run(t, "users", "export", "new.csv").code)
	text, err := os.ReadFile("new.csv")
	require.NoError(t, err)
	require.Equal(t, "\ufeffusername\nzoë\n", string(text))
}

func TestStatusOfAnothersCluster(t *testing.T) {
	f := newFake(t)
	f.handle("/status", func(w http.ResponseWriter, _ *http.Request) {
		rows := []rest.Cluster{}
		if body := sent[rest.StatusBody](t, f, "/status")[0]; body.AllUsers && body.ClusterNames[0] == "dev" {
			rows = append(rows, rest.Cluster{Name: "dev", UserName: "bo"})
		}
		_ = json.NewEncoder(w).Encode(rows)
	})
	warnings := run(t, "status", "dev", "gone").stderr
	require.Contains(t, warnings, "cluster dev belongs to bo; add -u")
	require.Contains(t, warnings, "cluster gone does not exist")
}
