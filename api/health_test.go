package api

import (
	"archive/zip"
	"bufio"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/debugdump"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (l *lab) work(token string) *rest.Work {
	_, body := l.call(token, "GET /api/health", "")
	var health rest.Health
	require.NoError(l.t, json.Unmarshal([]byte(body), &health))
	return health.Work
}

func TestWhoeverWaitsIsToldThatThereIsNoWorker(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	id := uuid.NewString()
	l.call("bob", "POST /autostop", `{"cluster_name": "dev", "idle_minutes": 5}`, rest.HeaderIdempotencyKey, id)
	l.call("bob", "POST /autostop", `{"cluster_name": "dev", "idle_minutes": 6}`)

	require.Nil(t, l.work(""))
	work := l.work("bob")
	require.Equal(t, "no worker is running", work.Problem)
	require.Equal(t, 1, work.Unstarted, "the second waits for the first, not for a worker")
	require.Positive(t, work.OldestSeconds)

	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, l.url+"/api/stream?request_id="+id, nil))
	req.Header.Set("Authorization", "Bearer bob")
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	line := must(bufio.NewReader(resp.Body).ReadString('\n'))
	require.Contains(t, line, "! Waiting: no worker is running.")
	require.NoError(t, l.Store.TellOnce(t.Context(), id, line)) // as another API would
	_, log := l.call("bob", "GET /api/stream?follow=false&request_id="+id, "")
	require.Equal(t, line, log)

	require.NoError(t, l.Store.ReportWorker(t.Context(), domain.WorkerReport{ID: "w", Checks: []domain.Check{{Name: "temporal", Cause: "down"}}}))
	require.Equal(t, "no worker can reach Temporal", l.work("bob").Problem)
	require.NoError(t, l.Store.ReportWorker(t.Context(), domain.WorkerReport{ID: "w"}))
	must(l.Store.TakeOrder(t.Context(), must(l.Store.LiveCluster(t.Context(), "dev")).ID))
	require.Equal(t, &rest.Work{Workers: 1}, l.work("bob"))
}

func (l *lab) dump(token, body string) map[string]string {
	status, data := l.call(token, "POST "+rest.PathDebugDump, body)
	require.Equal(l.t, http.StatusOK, status, data)
	archive, files := must(zip.NewReader(strings.NewReader(data), int64(len(data)))), map[string]string{}
	for _, f := range archive.File {
		files[f.Name] = string(must(fs.ReadFile(archive, f.Name)))
	}
	return files
}

func TestADumpHoldsOnlyWhatItsCallerMaySee(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	bobs, job := l.giveCluster("bob", "dev"), l.giveJob("bob")
	l.giveCluster("eve", "mine")
	byAdmin := uuid.NewString()
	l.call("ada", "POST /autostop", `{"cluster_name": "dev", "idle_minutes": 5}`, rest.HeaderIdempotencyKey, byAdmin)

	files := l.dump("bob", "{}")
	for _, name := range []string{"clusters/" + bobs.ClusterID, "requests/" + bobs.ID, fmt.Sprint("jobs/", job), "sites", "health", "summary"} {
		require.Contains(t, files, name+".json")
	}
	require.Contains(t, files["errors.json"], "workflows.json is left out, since no worker is running")
	require.NotRegexp(t, "mine|id-eve|private|settings.json|metrics.txt|"+byAdmin, fmt.Sprint(files))
	require.NotContains(t, fmt.Sprint(l.dump("ada", `{"request_ids": ["`+byAdmin[:8]+`"]}`)), "mine")
	require.Regexp(t, `(?s)mine.*metrics.txt.*settings.json`, fmt.Sprint(l.dump("ada", `{"all_users": true}`)))

	for body, want := range map[string]int{
		`{"all_users": true}`:                                      http.StatusForbidden,
		fmt.Sprintf(`{"job_ids": [%d]}`, job):                      http.StatusForbidden,
		`{"request_ids": ["` + bobs.ID + `"]}`:                     http.StatusNotFound,
		`{"cluster_names": ["never"]}`:                             http.StatusNotFound,
		`{"recent_minutes": -1}`:                                   http.StatusBadRequest,
		`{"job_ids": [1` + strings.Repeat(", 1", maxDumped) + `]}`: http.StatusBadRequest,
	} {
		status, _ := l.call("eve", "POST "+rest.PathDebugDump, body)
		require.Equal(t, want, status, body)
	}
}

func TestADumpHasOnlyTheEndOfALongLog(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	r := must(l.Store.Admit(t.Context(), store.Admission{
		Request: l.newRequest("bob", domain.RequestCheck), Log: "first\n" + strings.Repeat("x", debugdump.MaxLog) + "\nlast\n",
	}))
	files := l.dump("bob", "{}")
	require.Equal(t, "last\n", files["requests/"+r.ID+".log"])
	require.Contains(t, files["errors.json"], "has only the last 256 KiB")
}
