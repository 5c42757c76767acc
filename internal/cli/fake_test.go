package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/rest"
)

type outcome struct {
	code           int
	stdout, stderr string
}

// run runs a command line as in a pipe.
func run(t *testing.T, args ...string) outcome { return runWith(t.Context(), "", args...) }

// runWith runs a command line with someone to type the answers, if there are any.
func runWith(ctx context.Context, answers string, args ...string) outcome {
	var stdout, stderr strings.Builder
	a := &app{console: newConsole(strings.NewReader(answers), &stdout, &stderr), args: args}
	a.interactive = answers != ""
	return outcome{a.run(ctx), stdout.String(), stderr.String()}
}

// isolate gives a test its own home and directory, and no server to start.
func isolate(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	for _, name := range []string{"ALOFT_HOME", "ALOFT_ENDPOINT", "SKYPILOT_API_SERVER_ENDPOINT", "ALOFT_TOKEN", "SKYPILOT_SERVICE_ACCOUNT_TOKEN", "SKYPILOT_API_COOKIE_FILE"} {
		t.Setenv(name, "")
	}
	t.Chdir(t.TempDir())
}

func writeFile(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

// fake is a server on which a launch succeeds, unless a test sets other replies.
type fake struct {
	mu     sync.Mutex
	routes map[string]http.HandlerFunc
	paths  []string            // of the calls, in order
	bodies map[string][][]byte // by path
}

const jobLog = "(task, pid=1) hello\x1b[1m\xff\nno newline"

func newFake(t *testing.T) *fake {
	isolate(t)
	f := &fake{routes: map[string]http.HandlerFunc{}, bodies: map[string][][]byte{}}
	f.handle("/api/stream", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "→ Provisioning\n$ mkdir\n✓ Provisioned (0.10s)\n")
	})
	f.handle("/logs", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(rest.HeaderJobID, "3")
		_, _ = io.WriteString(w, jobLog)
	})
	f.handle("/upload/plan", func(w http.ResponseWriter, r *http.Request) {
		tree, _ := filesync.DecodeTree(r.Body)
		var want filesync.Want
		for i, entry := range tree.Entries() {
			if entry.Kind == filesync.File {
				want.Add(tree, i)
			}
		}
		_ = want.Encode(w)
	})
	reply(f, "/upload/tree", rest.Uploaded{ID: "tree"})
	reply(f, "/api/get", rest.Launched{JobID: new(3), ClusterName: "dev", ClusterHash: "hash"})
	reply(f, "/queue", []rest.Job{{JobID: 3, Status: domain.JobSucceeded}})
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	t.Setenv("ALOFT_ENDPOINT", server.URL)
	return f
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	f.mu.Lock()
	if r.URL.Path != "/api/health" { // asked only when the machine is slow
		f.paths = append(f.paths, r.URL.Path)
	}
	f.bodies[r.URL.Path] = append(f.bodies[r.URL.Path], body)
	handler := f.routes[r.URL.Path]
	f.mu.Unlock()
	if handler == nil {
		_, _ = io.WriteString(w, "null")
		return
	}
	handler(w, r)
}

func (f *fake) handle(path string, handler http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.routes[path] = handler
}

func reply[T any](f *fake, path string, result T) {
	f.handle(path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(result) })
}

func (f *fake) refuse(path string, kind domain.ErrorKind, detail string) {
	f.handle(path, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(rest.Problem{Detail: detail, Type: kind})
	})
}

// calls returns the paths called since it was last asked.
func (f *fake) calls() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	paths := f.paths
	f.paths = nil
	return paths
}

// sent returns the bodies sent to a path since it was last asked.
func sent[B any](t *testing.T, f *fake, path string) []B {
	f.mu.Lock()
	defer f.mu.Unlock()
	bodies := make([]B, len(f.bodies[path]))
	for i, data := range f.bodies[path] {
		require.NoError(t, json.Unmarshal(data, &bodies[i]))
	}
	delete(f.bodies, path)
	return bodies
}
