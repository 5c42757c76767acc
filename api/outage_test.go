package api

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

func TestWithoutItsDatabaseTheAPIAsksForPatience(t *testing.T) {
	t.Parallel()
	db, line := storetest.OpenOnLine(t)
	l, ctx := newLabOn(t, db), t.Context()
	send := func(call string, header ...string) *http.Response {
		method, path, _ := strings.Cut(call, " ")
		req := must(http.NewRequestWithContext(ctx, method, l.url+path, strings.NewReader("{}")))
		req.Header.Set(header[0], header[1])
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		return resp
	}
	r := must(db.Admit(ctx, store.Admission{Log: "before\n", Request: domain.Request{
		ID: uuid.NewString(), Name: domain.RequestCheck, Owner: l.people["ada"], Workspace: domain.DefaultWorkspace,
	}}))
	bearer := []string{"Authorization", "Bearer ada"}
	stream := send("GET /api/stream?request_id="+r.ID, bearer...)
	defer stream.Body.Close()
	must(io.ReadFull(stream.Body, make([]byte, len("before\n"))))

	line.SetDown(true)
	for _, call := range []string{whoRoute, "POST /status", "POST /launch"} {
		for _, credential := range [][]string{bearer, basic("bob", password)} {
			resp := send(call, credential...)
			body := string(must(io.ReadAll(resp.Body)))
			require.NoError(t, resp.Body.Close())
			require.Equal(t, http.StatusServiceUnavailable, resp.StatusCode, "%s: %s", call, body)
			require.NotEmpty(t, resp.Header.Get("Retry-After"))
			require.Contains(t, body, "cannot reach its database")
			require.NotContains(t, body, "127.0.0.1")
		}
	}

	line.SetDown(false)
	require.Eventually(t, func() bool { return db.AppendRequestLog(ctx, r.ID, "after\n") == nil }, time.Minute, 10*time.Millisecond)
	l.gets(http.StatusOK, "ada", whoRoute, "")
	require.NoError(t, db.Finish(ctx, r.ID, nil, nil))
	require.Equal(t, "after\n", string(must(io.ReadAll(stream.Body))), "the stream has lasted")
}
