package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
)

// StartServer starts the world's server and waits until it answers. Most commands do so by themselves.
func (w *World) StartServer() {
	w.T.Helper()
	w.Run("api", "start")
}

// StopServer stops the server gracefully, if it runs.
func (w *World) StopServer() {
	w.T.Helper()
	w.Run("api", "stop")
}

// KillServer sends the server SIGKILL and waits until it is gone.
func (w *World) KillServer() {
	w.T.Helper()
	require.NoError(w.T, syscall.Kill(w.Server().PID, syscall.SIGKILL))
	w.Until("the killed server to be gone", func() bool { return !w.ServerRunning() })
}

// ServerRunning reports whether a server holds the world's home.
func (w *World) ServerRunning() bool {
	_, err := localserver.Find(w.serverHome())
	return !errors.Is(err, localserver.ErrNotRunning)
}

// Server is the endpoint and pid of the running server. Both change with a restart.
func (w *World) Server() config.Server {
	w.T.Helper()
	server, err := localserver.Find(w.serverHome())
	require.NoError(w.T, err)
	return server
}

// UseRemote sends the world's commands and calls to a server that the test runs itself. Empty values undo that.
func (w *World) UseRemote(endpoint, token string) { w.remote, w.token = endpoint, token }

// Endpoint is where the world's calls go.
func (w *World) Endpoint() string {
	w.T.Helper()
	if remote := cmp.Or(w.host, w).remote; remote != "" {
		return remote
	}
	return w.Server().Endpoint
}

// Cluster is the cluster's row of `aloft status`, or the zero value if it is not listed.
func (w *World) Cluster(name string) rest.Cluster {
	w.T.Helper()
	for _, c := range JSON[[]rest.Cluster](w, "status") {
		if c.Name == name {
			return c
		}
	}
	return rest.Cluster{}
}

// AwaitCluster waits for a cluster to have a status. The empty one means that it is gone.
func (w *World) AwaitCluster(name string, status domain.ClusterStatus) {
	w.T.Helper()
	w.Until(fmt.Sprintf("cluster %s to be %q", name, status), func() bool { return w.Cluster(name).Status == status })
}

// Job is the job's row of `aloft queue`, or the zero value if it is not listed.
func (w *World) Job(cluster string, id int) rest.Job {
	w.T.Helper()
	for _, j := range JSON[[]rest.Job](w, "queue", cluster) {
		if j.JobID == id {
			return j
		}
	}
	return rest.Job{}
}

// AwaitJob waits for a job to have a status, and fails at once if it ends with another.
func (w *World) AwaitJob(cluster string, id int, status domain.JobStatus) (job rest.Job) {
	w.T.Helper()
	w.Until(fmt.Sprintf("job %d of %s to be %s", id, cluster, status), func() bool {
		job = w.Job(cluster, id)
		return job.Status == status || job.Status.Finished()
	})
	require.Equal(w.T, status, job.Status, job.Reason)
	return job
}

// Reply is an HTTP response, read to its end.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Call sends a request with the token to the running server, and follows no redirect.
// The body is nil, bytes, or a value to send as JSON. The headers are pairs of
// name and value; an empty value removes the header, as for "Authorization".
func (w *World) Call(method, path string, body any, headers ...string) Reply {
	w.T.Helper()
	var err error
	headers = append([]string{"Authorization", "Bearer " + w.Token()}, headers...)
	data, raw := body.([]byte)
	if !raw && body != nil {
		data, err = json.Marshal(body)
		require.NoError(w.T, err)
		headers = append([]string{"Content-Type", "application/json"}, headers...)
	}
	req, err := http.NewRequest(method, w.Endpoint()+path, bytes.NewReader(data))
	require.NoError(w.T, err)
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Del(headers[i]); headers[i+1] != "" {
			req.Header.Set(headers[i], headers[i+1])
		}
	}
	client := http.Client{
		Transport: &http.Transport{DisableKeepAlives: true}, Timeout: w.Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	require.NoError(w.T, err)
	defer resp.Body.Close()
	data, err = io.ReadAll(resp.Body)
	require.NoError(w.T, err, "the reply to %s %s", method, path)
	return Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(data)}
}

// Decode reads the JSON of a reply, which must be a success.
func Decode[V any](t T, reply Reply) V {
	t.Helper()
	require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	var v V
	require.NoError(t, json.Unmarshal([]byte(reply.Body), &v), reply.Body)
	return v
}

// Ask posts a body with `Prefer: wait`, and decodes the result.
func Ask[V any](w *World, path string, body any) V {
	w.T.Helper()
	return Decode[V](w.T, w.Call(http.MethodPost, path, body, rest.HeaderPrefer, rest.PreferWait))
}
