//go:build sites

package e2e_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/histories"
)

// answerOwnPrompt starts a login, sees that the others cannot join its prompt, and answers it with the code that it returns.
func (l *lab) answerOwnPrompt(others ...*lab) string {
	code, endpoint := l.site.Code(l.user), l.Server().Endpoint
	request := l.Call(http.MethodPost, "/login", rest.LoginBody{Site: "hpc"}).Header.Get(rest.HeaderRequestID)
	follow, err := http.NewRequest(http.MethodGet, endpoint+"/api/stream?format=plain&request_id="+request, nil)
	require.NoError(l.t, err)
	follow.Header.Set("Authorization", "Bearer "+l.Token())
	stream, err := (&http.Client{Timeout: l.Patience}).Do(follow)
	require.NoError(l.t, err)
	defer stream.Body.Close()
	var session string
	for lines := bufio.NewScanner(stream.Body); session == ""; session, _ = rest.ParseSessionMarker(lines.Text()) {
		require.True(l.t, lines.Scan(), "no prompt came")
	}
	join := func(who *lab) (*websocket.Conn, int) {
		ws, reply, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(endpoint, "http")+"/ssh-interactive-auth?session_id="+session,
			http.Header{"Authorization": {"Bearer " + who.Token()}})
		require.NotNil(l.t, reply, "%v", err)
		defer reply.Body.Close()
		return ws, reply.StatusCode
	}
	for _, other := range others {
		_, status := join(other)
		require.Equal(l.t, http.StatusNotFound, status)
	}
	ws, status := join(l)
	require.Equal(l.t, http.StatusSwitchingProtocols, status)
	defer ws.Close()
	for shown := []byte(nil); !bytes.Contains(shown, []byte(codePrompt)); {
		_, more, err := ws.ReadMessage()
		require.NoError(l.t, err)
		shown = append(shown, more...)
	}
	require.NoError(l.t, ws.WriteMessage(websocket.BinaryMessage, []byte(code+"\r")))
	harness.Decode[json.RawMessage](l.t, l.Call(http.MethodGet, "/api/get?request_id="+request, nil))
	return code
}

// holdsNoSecret looks for passwords, codes and the people's private keys in every history, request, log and file of the server's.
func (l *lab) holdsNoSecret(secrets, codes []string, people ...*lab) {
	var seen strings.Builder
	seen.WriteString(histories.Text(l.World))
	require.Contains(l.t, seen.String(), `"name":"ann"`, "the search sees into payloads")
	seen.WriteString(l.Call(http.MethodGet, rest.PathAudit+"?limit=10000", nil).Body)
	for _, p := range people {
		requests := p.Call(http.MethodGet, "/api/status?all_status=true", nil)
		seen.WriteString(requests.Body + p.Call(http.MethodGet, rest.PathLogins, nil).Body + p.Call(http.MethodGet, "/sites", nil).Body)
		for _, r := range harness.Decode[[]rest.Request](l.t, requests) {
			for _, route := range []string{"/api/get", "/api/stream"} {
				seen.WriteString(p.Call(http.MethodGet, route+"?request_id="+r.RequestID, nil).Body)
			}
		}
	}
	require.Contains(l.t, seen.String(), "Logged in to hpc", "and into logs")

	l.KillServer() // which leaves the write-ahead logs as they are
	for _, code := range codes {
		alone := "(^|[^0-9a-f.])" + code + "([^0-9a-f]|$)"
		require.NotRegexp(l.t, alone, seen.String())
		found, _ := exec.Command("grep", "-rlaE", alone, l.AloftHome).Output() // it fails when it finds nothing
		require.Empty(l.t, string(found), "a code was stored")
	}
	for _, secret := range append(secrets, l.privateKeys()...) {
		require.NotContains(l.t, seen.String(), secret)
		l.RequireInNoFile(secret)
	}
}

// privateKeys returns the secret line of ann's key and of bob's, from a copy of the database.
func (l *lab) privateKeys() (lines []string) {
	dir := l.t.TempDir()
	require.NoError(l.t, exec.Command("sh", "-c", `cp "$0"/aloft.db* "$1"`, l.AloftHome, dir).Run())
	key, err := seal.LoadKey(filepath.Join(l.AloftHome, "secret.key"))
	require.NoError(l.t, err)
	db, err := store.Open(l.t.Context(), filepath.Join(dir, "aloft.db"), key)
	require.NoError(l.t, err)
	defer db.Close()
	for _, name := range []string{"ann", "bob"} {
		person, err := db.AccountNamed(l.t.Context(), name)
		require.NoError(l.t, err)
		standing, err := db.Standing(l.t.Context(), person.ID, "hpc")
		require.NoError(l.t, err)
		lines = append(lines, strings.Split(string(standing.Account.PrivateKey), "\n")[4])
	}
	return lines
}
