package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// object is a body as a script would write it, so that the field names are tested too.
type object = map[string]any

// envelope is the part of SkyPilot's wrapping that these tests read.
type envelope struct {
	RequestID   string `json:"request_id"`
	Name        string `json:"name"`
	Status      string `json:"status"`
	ReturnValue string `json:"return_value"`
	Error       string `json:"error"`
}

func get(w *harness.World, path string, headers ...string) harness.Reply {
	w.T.Helper()
	return w.Call(http.MethodGet, path, nil, headers...)
}

func postAndWait(w *harness.World, path string, body any) harness.Reply {
	w.T.Helper()
	return w.Call(http.MethodPost, path, body, "Prefer", "wait")
}

// request starts a request as SkyPilot's client does, and returns its id.
func request(w *harness.World, path string, body any, headers ...string) string {
	w.T.Helper()
	reply := w.Call(http.MethodPost, path, body, headers...)
	require.Equal(w.T, http.StatusOK, reply.Status, reply.Body)
	require.JSONEq(w.T, "null", reply.Body)
	id := reply.Header.Get("X-Skypilot-Request-ID")
	require.NoError(w.T, uuid.Validate(id))
	return id
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	info, err := os.Stat(filepath.Join(w.AloftHome, "token"))
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	require.True(t, strings.HasPrefix(w.Server().Endpoint, "http://127.0.0.1:"))

	routes := map[string]string{
		http.MethodGet: "/api/get /api/stream /api/status /enabled_clouds /logs/dev/1 /temporal/",
		http.MethodPost: "/launch /exec /status /queue /job_status /logs /provision_logs /download_logs /cancel /stop /start /down " +
			"/autostop /check /validate /optimize /upload /upload/plan /upload/tree /cluster_events /api/cancel /api/ui_link",
	}
	for method, paths := range routes {
		for path := range strings.FieldsSeq(paths) {
			for _, credentials := range []string{"", "Bearer", "Bearer sky_not-the-token"} {
				reply := w.Call(method, path, object{"task": "run: exit", "cluster_name": "dev"}, "Authorization", credentials)
				require.Equal(t, http.StatusUnauthorized, reply.Status, "%s %s with %q", method, path, credentials)
			}
			require.NotContains(t, w.Call(method, path, nil, "Prefer", "wait").Body, "does not serve", "%s is a route", path)
		}
	}
	requireNoClusters(w)

	health := func(headers ...string) rest.Health {
		return harness.Decode[rest.Health](t, get(w, "/api/health", headers...))
	}
	require.NotNil(t, health().User)
	require.Nil(t, health("Authorization", "").User)
	require.Equal(t, "needs_auth", health("Authorization", "", "X-SkyPilot-API-Version", "53").Status)
	cmd := w.Command("aloft", "status")
	cmd.Env = append(cmd.Env, "ALOFT_TOKEN=sky_not-the-token")
	require.Contains(t, w.Spawn(cmd).Exits(1).Stderr, "token")
}

func TestVersionsAndChecks(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	w.Until("the check at boot", func() bool { return strings.Contains(get(w, "/enabled_clouds", "Prefer", "wait").Body, `"local"`) })

	require.Empty(t, get(w, "/api/health").Header.Get("X-SkyPilot-API-Version"))
	reply := get(w, "/api/health", "X-SkyPilot-API-Version", strconv.Itoa(rest.MinAPIVersion))
	require.Equal(t, strconv.Itoa(rest.APIVersion), reply.Header.Get("X-SkyPilot-API-Version"))
	require.Equal(t, harness.Decode[rest.Health](t, reply).Version, reply.Header.Get("X-SkyPilot-Version"))
	for _, version := range []string{strconv.Itoa(rest.MinAPIVersion - 1), "new"} {
		reply = get(w, "/api/status", "X-SkyPilot-API-Version", version)
		require.Equal(t, http.StatusBadRequest, reply.Status)
		require.Contains(t, reply.Body, `"error":"version_mismatch"`)
	}

	require.Contains(t, harness.Ask[rest.Checked](w, "/check", object{})["default"], "Local")
	require.Contains(t, w.Run("check", "local").Stdout, "H100:2, A100:1")

	require.Equal(t, http.StatusOK, w.Call(http.MethodPost, "/validate", object{"dag": "run: exit"}).Status)
	reply = w.Call(http.MethodPost, "/validate", object{"dag": "resources:\n  acclerators: H100\n"})
	require.Equal(t, http.StatusBadRequest, reply.Status)
	require.Contains(t, reply.Body, "did you mean accelerators?")

	plan := harness.Ask[rest.Plan](w, "/optimize", object{"dag": "num_nodes: 2\nresources: {accelerators: H100, cpus: 3, memory: 5}"})
	require.Equal(t, []rest.Offer{{Infra: "local", Nodes: 2, CPUs: 3, MemoryGB: 5, Accelerators: "H100:1"}}, plan.Offers)
	require.Equal(t, http.StatusConflict, postAndWait(w, "/optimize", object{"dag": "resources: {accelerators: B200}"}).Status)
	requireNoClusters(w)
}

func TestRequestsOverHTTP(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	body := object{"cluster_name": "dev", "task": "run: echo ran >> " + w.Path("ran")}
	key := uuid.NewString()
	id := request(w, "/launch", body, "Idempotency-Key", key)
	require.Equal(t, key, id)
	require.Equal(t, id, request(w, "/launch", body, "Idempotency-Key", key))

	wrapped := harness.Decode[envelope](t, get(w, "/api/get?request_id="+id[:8]))
	plain := get(w, "/api/get?request_id="+id, "Prefer", "wait")
	require.JSONEq(t, plain.Body, wrapped.ReturnValue)
	require.Equal(t, envelope{id, "sky.launch", "SUCCEEDED", wrapped.ReturnValue, "null"}, wrapped)
	require.Equal(t, new(1), harness.Decode[rest.Launched](t, plain).JobID)
	require.JSONEq(t, plain.Body, w.Call(http.MethodPost, "/launch", body, "Idempotency-Key", key, "Prefer", "wait").Body)
	w.Run("logs", "dev")
	require.Len(t, harness.Ask[[]rest.Job](w, "/queue", object{"cluster_name": "dev"}), 1)
	require.Equal(t, []string{"ran"}, fileLines(w.Path("ran")))

	log := get(w, "/api/stream?request_id="+id).Body
	require.Contains(t, log, "Job 1 submitted")
	require.Equal(t, log[10:], get(w, "/api/stream?offset=10&request_id="+id).Body)
	require.Empty(t, get(w, fmt.Sprintf("/api/stream?offset=%d&request_id=%s", len(log), id)).Body)
	tail := get(w, "/api/stream?tail=1&request_id="+id)
	require.Equal(t, lines(log)[len(lines(log))-1]+"\n", tail.Body)
	require.Equal(t, strconv.Itoa(len(log)-len(tail.Body)), tail.Header.Get("X-Aloft-Offset"))
	require.Equal(t, log, w.Call(http.MethodPost, "/provision_logs", object{"cluster_name": "dev"}).Body)

	read := harness.Decode[envelope](t, get(w, "/api/get?request_id="+request(w, "/status", object{})))
	require.JSONEq(t, postAndWait(w, "/status", object{}).Body, read.ReturnValue)
	require.Contains(t, read.ReturnValue, `"status":"UP"`)

	// A failure, both ways. Its id shares the first one's beginning.
	twin := id[:8] + uuid.NewString()[8:]
	request(w, "/stop", object{"cluster_name": "nowhere"}, "Idempotency-Key", twin)
	failed := get(w, "/api/get?request_id="+twin)
	require.Equal(t, http.StatusInternalServerError, failed.Status)
	var detail struct{ Detail envelope }
	require.NoError(t, json.Unmarshal([]byte(failed.Body), &detail))
	require.Equal(t, "FAILED", detail.Detail.Status)
	require.Contains(t, detail.Detail.Error, `"type":"ClusterDoesNotExist"`)
	require.Equal(t, http.StatusNotFound, postAndWait(w, "/stop", object{"cluster_name": "nowhere"}).Status)

	require.Equal(t, http.StatusBadRequest, get(w, "/api/get?request_id="+id[:8]).Status, "an ambiguous prefix")
	for _, prefix := range []string{"zz", "%25", "_"} {
		require.Equal(t, http.StatusNotFound, get(w, "/api/get?request_id="+prefix).Status, prefix)
	}
	listed := func(query string) []envelope { return harness.Decode[[]envelope](t, get(w, "/api/status"+query)) }
	require.Empty(t, listed(""))
	require.Len(t, listed("?request_ids="+id[:8]), 2)
	newest := listed("?all_status=true&limit=1")
	require.Len(t, newest, 1)
	require.Equal(t, twin, newest[0].RequestID)
}

func TestJobsOverHTTP(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	dev := func(more object) object {
		more["cluster_name"] = "dev"
		return more
	}
	harness.Ask[rest.Launched](w, "/launch", dev(object{"task": "run: seq 5; exit 1"}))
	log := w.Call(http.MethodPost, "/logs", dev(object{"job_id": 1}))
	require.Equal(t, []string{"1", "2", "3", "4", "5"}, printed(log.Body))
	require.Equal(t, "100", harness.Decode[envelope](t, get(w, "/api/get?request_id="+log.Header.Get("X-Skypilot-Request-ID"))).ReturnValue)
	require.Equal(t, []string{"4", "5"}, printed(postAndWait(w, "/logs", dev(object{"tail": 2})).Body))
	require.Equal(t, log.Body[7:], postAndWait(w, "/logs", dev(object{"offset": 7})).Body)
	require.Equal(t, http.StatusNotFound, postAndWait(w, "/logs", dev(object{"job_id": 9})).Status)

	paths := harness.Ask[map[string]string](w, "/download_logs", dev(object{"job_ids": []string{"1"}}))
	require.Equal(t, log.Body, get(w, paths["1"]).Body)
	w.Run("logs", "dev", "1", "--sync-down")
	saved, err := os.ReadFile(filepath.Join(w.Home, "sky_logs/dev/job-1.log"))
	require.NoError(t, err)
	require.Equal(t, log.Body, string(saved))

	require.Equal(t, new(2), harness.Ask[rest.Launched](w, "/exec", dev(object{"task": "run: sleep 1000"})).JobID)
	harness.Ask[any](w, "/cancel", dev(object{"job_ids": []int{2}}))
	require.JSONEq(t, `{"1":"FAILED","2":"CANCELLED","9":null}`, postAndWait(w, "/job_status", dev(object{"job_ids": []int{1, 2, 9}})).Body)

	harness.Ask[any](w, "/autostop", dev(object{"idle_minutes": 7}))
	require.Equal(t, 7, harness.Ask[[]rest.Cluster](w, "/status", object{"refresh": "FORCE"})[0].Autostop)
	for _, route := range []string{"/stop", "/start", "/down"} {
		harness.Ask[any](w, route, dev(object{}))
	}
	events := harness.Ask[[]string](w, "/cluster_events", dev(object{"event_type": "STATUS_CHANGE", "limit": 1}))
	require.Len(t, events, 1)
	require.Contains(t, events[0], "Taken down")
	requireNoClusters(w)
}

// zipped is one entry of an archive.
type zipped struct {
	name    string
	mode    fs.FileMode
	content string
}

func archive(t *testing.T, entries ...zipped) []byte {
	var buf bytes.Buffer
	z := zip.NewWriter(&buf)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
		header.SetMode(e.mode)
		to, err := z.CreateHeader(header)
		require.NoError(t, err)
		_, err = to.Write([]byte(e.content))
		require.NoError(t, err)
	}
	require.NoError(t, z.Close())
	return buf.Bytes()
}

func uploadChunk(w *harness.World, id string, index, total int, data []byte) harness.Reply {
	w.T.Helper()
	return w.Call(http.MethodPost, fmt.Sprintf("/upload?user_hash=abcd1234&upload_id=%s&chunk_index=%d&total_chunks=%d", id, index, total), data)
}

func TestUploadAsSkyPilotsClientDoes(t *testing.T) {
	w := newWorld(t)
	w.StartServer()
	data := archive(t, // with no entry for the workdir itself
		zipped{"laptop/project/run.sh", 0o755, "#!/bin/sh\necho from the zip\n"},
		zipped{"laptop/project/link", fs.ModeSymlink | 0o777, "run.sh"},
		zipped{"laptop/notes.txt", 0o644, "notes\n"})
	const id = "sky-2026-01-02-03-04-05-000006-0123abcd"
	half := len(data) / 2
	require.JSONEq(t, `{"status":"uploading","missing_chunks":["part0"]}`, uploadChunk(w, id, 1, 2, data[half:]).Body)
	require.JSONEq(t, `{"status":"completed"}`, uploadChunk(w, id, 0, 2, data[:half]).Body)

	harness.Ask[rest.Launched](w, "/launch", object{"cluster_name": "dev", "task": `
workdir: ./project
file_mounts:
  ~/notes.txt: ./notes.txt
file_mounts_mapping:
  ./project: /laptop/project
  ./notes.txt: /laptop/notes.txt
run: ./link; cat ~/notes.txt
`})
	require.Equal(t, []string{"from the zip", "notes"}, printed(w.Run("logs", "dev").Stdout))
}
