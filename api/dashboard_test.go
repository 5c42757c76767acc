package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
)

// beginSession signs a browser in, and returns its cookie and key.
func (l *lab) beginSession(body string) (cookie, key string) {
	reply := httptest.NewRecorder()
	l.echo.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, l.url+rest.PathSession, strings.NewReader(body)))
	require.Equal(l.t, http.StatusOK, reply.Code, reply.Body)
	var made rest.SessionKey
	require.NoError(l.t, json.Unmarshal(reply.Body.Bytes(), &made))
	set := must(http.ParseSetCookie(reply.Header().Get("Set-Cookie")))
	require.True(l.t, set.HttpOnly && set.SameSite == http.SameSiteStrictMode)
	return set.Name + "=" + set.Value, made.Key
}

func TestASessionTakesBothItsCookieAndItsKey(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	_, code, _ := strings.Cut(answerOf[rest.SignIn](l, "bob", "POST "+rest.PathDashboardLink, "").Path, "#code=")
	cookie, key := l.beginSession(`{"code": "` + code + `"}`)
	l.gets(http.StatusUnauthorized, "", "POST "+rest.PathSession, `{"code": "`+code+`"}`)

	both := []string{"Cookie", cookie, rest.HeaderSessionKey, key}
	require.Equal(t, "bob", answerOf[rest.Caller](l, "", whoRoute, "", both...).Name)
	l.gets(http.StatusOK, "", whoRoute+"?session_key="+key, "", "Cookie", cookie)
	l.gets(http.StatusUnauthorized, "", whoRoute, "", "Cookie", cookie)
	l.gets(http.StatusUnauthorized, "", whoRoute, "", "Cookie", cookie+key)
	l.gets(http.StatusUnauthorized, "", whoRoute, "", rest.HeaderSessionKey, key)
	l.gets(http.StatusForbidden, "", "GET /audit", "", both...)
	l.gets(http.StatusForbidden, "", "POST /status", "", append(both, "Origin", "http://other.test")...)
	l.gets(http.StatusForbidden, "", "POST "+rest.PathSession, `{"token": "bob"}`, "Origin", "http://other.test")

	l.gets(http.StatusOK, "", "DELETE "+rest.PathSession, "", both...)
	l.gets(http.StatusUnauthorized, "", whoRoute, "", both...)
	require.Nil(t, answerOf[rest.Session](l, "", "GET "+rest.PathSession, "", both...).User)
}

func TestPasswordsAtTheDashboardAreThrottledAndAudited(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.givePassword("bob")
	l.beginSession(`{"username": "bob", "password": "` + password + `"}`)
	status := http.StatusUnauthorized
	for tries := 0; status == http.StatusUnauthorized && tries < 50; tries++ {
		status, _ = l.call("", "POST "+rest.PathSession, `{"username": "bob", "password": "wrong`+strings.Repeat("!", tries)+`"}`)
	}
	require.Equal(t, http.StatusTooManyRequests, status)
	audit := l.gets(http.StatusOK, "ada", "GET /audit", "")
	require.Contains(t, audit, "dashboard.sign-in")
	require.Contains(t, audit, "password is wrong")
}

func TestTheDashboardsPageNamesOnlyFilesThatAreServed(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	page := l.browse("/dashboard/jobs/7")
	require.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
	files := regexp.MustCompile(`(?:href|src)="([^"]+)"`).FindAllStringSubmatch(page.Body.String(), -1)
	require.Greater(t, len(files), 5)
	for _, file := range files {
		reply := l.browse(file[1])
		require.Equal(t, http.StatusOK, reply.Code, file[1])
		require.Contains(t, reply.Header().Get("Cache-Control"), "immutable", file[1])
	}
	require.Equal(t, "no-store", l.browse("/dashboard/assets/older/app.js").Header().Get("Cache-Control"))
	require.Equal(t, http.StatusNotFound, l.browse("/dashboard/assets/older/missing.js").Code)
}
