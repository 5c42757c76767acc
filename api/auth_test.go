package api

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	password = "correct horse"
	whoRoute = "GET /users/role"
)

func withAuth(settings config.Auth) func(*Options) {
	return func(o *Options) { o.Auth = auth.New(auth.Options{Store: o.Store, Settings: settings, Quick: true}) }
}

func basic(name, password string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))}
}

// gets makes a call that must have the status, and returns its body.
func (l *lab) gets(status int, token, call, body string, headers ...string) string {
	l.t.Helper()
	got, reply := l.call(token, call, body, headers...)
	require.Equal(l.t, status, got, "%s %s: %s", call, body, reply)
	return reply
}

func answerOf[T any](l *lab, token, call, body string, headers ...string) (result T) {
	l.t.Helper()
	require.NoError(l.t, json.Unmarshal([]byte(l.gets(http.StatusOK, token, call, body, headers...)), &result))
	return result
}

func (l *lab) givePassword(name string) {
	l.gets(http.StatusOK, "ada", "POST /users/update", fmt.Sprintf(`{"user_id": %q, "password": %q}`, l.people[name].ID, password))
}

func tokenRef(k rest.NewToken, more string) string {
	return `{"token_id": "` + k.TokenID + `"` + more + `}`
}

func TestATokensLife(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for i, path := range []string{rest.PathPersonalTokens, rest.PathServiceTokens} {
		first := answerOf[rest.NewToken](l, "bob", "POST "+path, fmt.Sprintf(`{"token_name": "ci%d", "expires_in_days": 1}`, i))
		require.Equal(t, first.TokenID, answerOf[rest.Caller](l, first.Token, whoRoute, "").TokenID)
		listed := answerOf[[]rest.Token](l, "bob", "GET "+path, "")
		require.NotNil(t, listed[len(listed)-1].LastUsedAt)
		require.NotContains(t, l.gets(http.StatusOK, "eve", "GET "+path, ""), first.TokenID)

		second := answerOf[rest.NewToken](l, "bob", "POST "+path+"/rotate", tokenRef(first, ""))
		require.Equal(t, first.ExpiresAt, second.ExpiresAt)
		l.gets(http.StatusUnauthorized, first.Token, whoRoute, "")
		l.gets(http.StatusOK, second.Token, whoRoute, "")

		require.NoError(t, l.Store.RotateToken(t.Context(), first.TokenID, second.Token, time.Now().Add(-time.Second)))
		require.Contains(t, l.gets(http.StatusUnauthorized, second.Token, whoRoute, ""), "expired")

		third := answerOf[rest.NewToken](l, "bob", "POST "+path+"/rotate", tokenRef(first, ""))
		l.gets(http.StatusOK, third.Token, whoRoute, "")
		l.gets(http.StatusOK, "ada", "POST "+path+"/delete", tokenRef(first, ""))
		l.gets(http.StatusUnauthorized, third.Token, whoRoute, "")
	}
}

func TestATokenNeverExceedsItsOwner(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const personal, service = "POST " + rest.PathPersonalTokens, "POST " + rest.PathServiceTokens
	robot := answerOf[rest.NewToken](l, "bob", service, `{"token_name": "robot"}`)
	reader := answerOf[rest.NewToken](l, "bob", personal, `{"token_name": "reader", "read_only": true}`)
	brief := answerOf[rest.NewToken](l, "bob", personal, `{"token_name": "brief", "expires_in_days": 1}`)
	for _, try := range [][3]string{
		{"bob", service, `{"token_name": "x", "role": "admin"}`},
		{"bob", personal, `{"token_name": "x", "role": "admin"}`},
		{"vic", service, `{"token_name": "x", "role": "user"}`},
		{"bob", service + "/update-role", tokenRef(robot, `, "role": "admin"`)},
		{"ada", service + "/update-role", tokenRef(robot, `, "role": "admin"`)},
		{"ada", "POST /users/update", `{"user_id": "` + robot.ServiceAccountUserID + `", "role": "admin"}`},
		{"bob", "POST /users/update", `{"user_id": "id-bob", "role": "admin"}`},
		{"bob", "POST /users/update", `{"user_id": "id-bob", "password": "a new password"}`},
		{"ada", personal + "/rotate", tokenRef(brief, "")},
		{robot.Token, personal, `{"token_name": "x"}`},
		{reader.Token, personal, `{"token_name": "x"}`},
		{reader.Token, personal + "/rotate", tokenRef(brief, "")},
		{reader.Token, "POST /down", `{"cluster_name": "dev"}`},
		{brief.Token, personal, `{"token_name": "x", "expires_in_days": 0}`},
		{brief.Token, personal + "/rotate", tokenRef(brief, `, "expires_in_days": 2`)},
	} {
		l.gets(http.StatusForbidden, try[0], try[1], try[2])
	}
	l.gets(http.StatusOK, "ada", "POST /users/update", `{"user_id": "id-bob", "role": "viewer"}`)
	for _, k := range []rest.NewToken{robot, brief} {
		require.Equal(t, domain.RoleViewer, answerOf[rest.Caller](l, k.Token, whoRoute, "").Role)
	}
	l.gets(http.StatusOK, "ada", "POST /users/delete", `{"user_id": "id-bob"}`)
	l.gets(http.StatusUnauthorized, robot.Token, whoRoute, "")
}

// follow opens the log of dev's job, which never ends by itself.
func (l *lab) follow(headers ...string) io.Reader {
	req := must(http.NewRequestWithContext(l.t.Context(), http.MethodPost, l.url+"/logs", strings.NewReader(`{"cluster_name": "dev"}`)))
	req.Header.Set(headers[0], headers[1])
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	require.NoError(l.t, err)
	l.t.Cleanup(func() { resp.Body.Close() })
	require.Equal(l.t, http.StatusOK, resp.StatusCode)
	return resp.Body
}

func TestWhatIsOpenEndsWithItsCredential(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ call, body, reason string }{
		"revoked":      {"POST /users/tokens/delete", `{"token_id": "ID"}`, "revoked"},
		"rotated":      {"POST /users/tokens/rotate", `{"token_id": "ID"}`, "rotated"},
		"demoted":      {"POST /users/update", `{"user_id": "id-bob", "role": "viewer"}`, "lowered"},
		"new password": {"POST /users/update", `{"user_id": "id-bob", "password": "another password"}`, "revoked"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			l.giveCluster("bob", "dev")
			l.givePassword("bob")
			k := answerOf[rest.NewToken](l, "", "POST "+rest.PathSignIn, "{}", basic("bob", password)...)
			log := l.follow("Authorization", "Bearer "+k.Token)
			ws, resp, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(l.url, "http")+rest.PathSlurmProxy+"?cluster_name=dev",
				http.Header{"Authorization": {"Bearer " + k.Token}})
			require.NoError(t, err)
			defer resp.Body.Close()
			defer ws.Close()
			require.NoError(t, ws.SetReadDeadline(time.Now().Add(time.Minute)))
			echo := func() error {
				require.NoError(t, ws.WriteMessage(websocket.BinaryMessage, []byte("hello")))
				_, _, err := ws.ReadMessage()
				return err
			}
			require.NoError(t, echo())
			l.gets(http.StatusOK, "ada", "POST /users/delete", `{"user_id": "id-eve"}`)
			require.NoError(t, echo(), "someone else's end is not bob's")

			by := "ada"
			if name == "rotated" {
				by = "bob"
			}
			l.gets(http.StatusOK, by, c.call, strings.Replace(c.body, "ID", k.TokenID, 1))
			_, _, err = ws.ReadMessage()
			require.True(t, websocket.IsCloseError(err, rest.CloseSignedOut), "%v", err)
			require.ErrorContains(t, err, c.reason)
			_, err = io.ReadAll(log)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		})
	}
}

func TestADeletedAdminsStreamsEnd(t *testing.T) {
	t.Parallel()
	l := newLab(t, withAuth(config.Auth{Proxy: config.AuthProxy{TrustedAddresses: []string{"127.0.0.1"}}}))
	l.giveCluster("bob", "dev")
	l.people["max"] = addPerson(t, l.Store, "max", domain.RoleAdmin, "max")
	l.givePassword("max")
	logs := []io.Reader{l.follow("Authorization", "Bearer max"), l.follow(basic("max", password)...), l.follow("X-Auth-Request-Email", "max")}
	l.gets(http.StatusOK, "ada", "POST /users/delete", `{"user_id": "id-max"}`)
	for _, log := range logs {
		_, err := io.ReadAll(log)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func TestOtherSitesPagesAreRefused(t *testing.T) {
	t.Parallel()
	l := newLab(t, withAuth(config.Auth{AllowedHosts: []string{"*.lab.test"}}), func(o *Options) {
		o.HostNames = func() []string { return []string{"aloft.test"} }
	})
	l.giveCluster("bob", "dev")
	l.givePassword("bob")
	signedIn := func(headers ...string) []string { return append(basic("bob", password), headers...) }
	const browser, other = "Mozilla/5.0", "http://other.test"
	for _, call := range []string{"POST /status", "GET /enabled_clouds", "GET " + rest.PathSlurmProxy + "?cluster_name=dev"} {
		for _, headers := range [][]string{{"Origin", other}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}} {
			require.Contains(t, l.gets(http.StatusForbidden, "", call, "{}", signedIn(headers...)...), "another site")
		}
	}
	l.gets(http.StatusForbidden, "", whoRoute, "", signedIn("User-Agent", browser, "Referer", other)...)
	l.gets(http.StatusOK, "", whoRoute, "", signedIn("User-Agent", browser, "Referer", l.url+"/page")...)
	l.gets(http.StatusOK, "", "POST /status", "{}", signedIn("Origin", l.url)...)

	for origin, want := range map[string]int{other: http.StatusForbidden, l.url: http.StatusSwitchingProtocols} {
		ws, resp, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(l.url, "http")+rest.PathSlurmProxy+"?cluster_name=dev",
			http.Header{"Authorization": {"Bearer bob"}, "Origin": {origin}})
		require.Equal(t, want, resp.StatusCode)
		resp.Body.Close()
		if err == nil {
			ws.Close()
		}
	}

	// After DNS rebinding a page's calls are same-origin, and only the Host gives it away.
	for host, ours := range map[string]bool{
		"localhost:1": true, "[::1]:1": true, "ALOFT.test.": true, "a.lab.test": true, "other.test": false, "a.b.lab.test": false, "aloft.test.other.test": false,
	} {
		req, reply := httptest.NewRequest(http.MethodGet, "/api/health", nil), httptest.NewRecorder()
		req.Host = host
		l.echo.ServeHTTP(reply, req)
		require.Equal(t, ours, reply.Code == http.StatusOK, host)
	}
}

func TestTemporalsUIIsForAdmins(t *testing.T) {
	t.Parallel()
	l := newLab(t, func(o *Options) {
		o.TemporalUI = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "ui", r.Header.Get("Authorization"), r.Header.Get("Cookie"))
		})
	})
	const page = "GET /temporal/namespaces"
	addPerson(t, l.Store, "max", domain.RoleAdmin, "max")
	l.gets(http.StatusUnauthorized, "", page, "")
	l.gets(http.StatusForbidden, "bob", page, "")
	require.Equal(t, "ui", l.gets(http.StatusOK, "max", page, ""))

	link, reply := answerOf[rest.SignIn](l, "max", "POST /api/ui_link", "").Path, httptest.NewRecorder()
	l.echo.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, l.url+link, nil))
	session, _, _ := strings.Cut(reply.Header().Get("Set-Cookie"), ";")
	l.gets(http.StatusUnauthorized, "", "GET "+link, "")
	require.Equal(t, "ui", l.gets(http.StatusOK, "", page, "", "Cookie", session))
	l.gets(http.StatusUnauthorized, "", whoRoute, "", "Cookie", session)
	l.gets(http.StatusForbidden, "", "POST /temporal/api", "", "Cookie", session, "Origin", "http://other.test")
	require.NoError(t, l.Store.UpdateUser(t.Context(), "id-max", store.UserChange{Role: domain.RoleUser}))
	l.gets(http.StatusUnauthorized, "", page, "", "Cookie", session)
}

func TestNoSecretIsLoggedOrSentBack(t *testing.T) {
	t.Parallel()
	core, logged := observer.New(zap.DebugLevel)
	l := newLab(t, func(o *Options) { o.Log = zap.New(core) })
	l.givePassword("bob")
	k := answerOf[rest.NewToken](l, "", "POST "+rest.PathSignIn, "{}", basic("bob", password)...)
	seen := []string{
		l.gets(http.StatusUnauthorized, k.Token+"x", whoRoute, ""),
		l.gets(http.StatusUnauthorized, "", whoRoute, "", basic(password, "bob")...),
		l.gets(http.StatusForbidden, k.Token, "POST /users/update", `{"user_id": "id-bob", "password": "`+password+`1", "old_password": "`+password+`2"}`),
		l.gets(http.StatusBadRequest, "ada", "POST /users/create", `{"username": "bob", "password": "`+password+`"}`),
		l.gets(http.StatusBadRequest, "ada", "POST /users/create", `{"username": "x", "password": ["`+password+`"]}`),
		l.gets(http.StatusBadRequest, "ada", "POST /users/import", `{"csv_content": "username,password\n`+password+`:,bob"}`),
	}
	for range 5 {
		l.call("", whoRoute, "", basic("bob", password+"3")...)
	}
	seen = append(seen, l.gets(http.StatusTooManyRequests, "", whoRoute, "", basic("bob", password)...))
	for _, path := range []string{"/users", "/users/role", "/users/tokens", "/api/health", "/api/status?all_status=true"} {
		seen = append(seen, l.gets(http.StatusOK, "ada", "GET "+path, ""), l.gets(http.StatusOK, k.Token, "GET "+path, ""))
	}
	all := fmt.Sprint(seen, l.gets(http.StatusOK, "ada", "GET /audit", ""), logged.All())
	require.Contains(t, all, "user.sign-in")
	for _, secret := range []string{password, k.Token, "$2a$"} {
		require.NotContains(t, all, secret)
	}
}
