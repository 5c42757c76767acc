package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/uploads"
)

// browse has a new replica, which shares only the store with the lab, answer a browser.
func (l *lab) browse(path string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
	options := l.Options
	options.Auth, options.TemporalUI = nil, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	request, reply := httptest.NewRequest(http.MethodGet, l.url+path, nil), httptest.NewRecorder()
	for _, cookie := range cookies {
		request.AddCookie(cookie)
	}
	newTable(options).echo.ServeHTTP(reply, request)
	return reply
}

func TestABrowserSignsInAtAnyReplica(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	admin := addPerson(t, l.Store, "max", domain.RoleAdmin, "max")
	var link rest.SignIn
	_, body := l.call("max", "POST /api/ui_link", "")
	require.NoError(t, json.Unmarshal([]byte(body), &link))
	asSession := &http.Cookie{Name: sessionCookie, Value: link.Path[len(signInPath+"?code="):]}
	require.Equal(t, http.StatusUnauthorized, l.browse("/temporal/", asSession).Code)

	reply := l.browse(link.Path)
	require.Equal(t, http.StatusSeeOther, reply.Code)
	session := must(http.ParseSetCookie(reply.Header().Get("Set-Cookie")))
	require.Equal(t, http.StatusUnauthorized, l.browse(link.Path).Code, "a link works once")
	for range 2 {
		require.Equal(t, http.StatusOK, l.browse("/temporal/", session).Code)
	}

	credential := must(l.Auth.RedeemPass(t.Context(), auth.BrowserSession, session.Value))
	old := must(l.Auth.IssuePass(t.Context(), auth.SignInLink, credential, -time.Second))
	require.Equal(t, http.StatusUnauthorized, l.browse(signInPath+"?code="+old).Code)

	must(l.Store.RevokeToken(t.Context(), must(l.Store.Tokens(t.Context(), admin.ID))[0].ID))
	require.Equal(t, http.StatusUnauthorized, l.browse("/temporal/", session).Code)
}

func TestAnAdminForgetsAHostKey(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	must(l.Store.RecordHostKey(t.Context(), "[hpc]:2", "type old"))
	_, body := l.call("ada", "GET "+rest.PathHostKeys, "")
	require.Contains(t, body, `"host":"[hpc]:2","key":"type old"`)
	for _, want := range []int{http.StatusOK, http.StatusNotFound} {
		status, _ := l.call("ada", "POST "+rest.PathForgetHostKey, `{"host": "[HPC]:2"}`)
		require.Equal(t, want, status)
	}
	require.Equal(t, "type new", must(l.Store.RecordHostKey(t.Context(), "[hpc]:2", "type new")))
}

type bucketThatIsDown struct{ blobs.Store }

func (bucketThatIsDown) List(context.Context, string) ([]blobs.Info, error) {
	return nil, fmt.Errorf("%w (s3://private: connection refused)", blobs.ErrUnreachable)
}

func TestABucketThatIsDownInvitesAnotherTry(t *testing.T) {
	t.Parallel()
	l := newLab(t, func(o *Options) { o.Uploads = uploads.New(bucketThatIsDown{}, o.Store, uploads.Limits{}) })
	status, body := l.call("bob", "POST /upload?upload_id=x", "zip")
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.NotContains(t, body, "private")
}
