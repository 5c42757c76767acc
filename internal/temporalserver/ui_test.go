package temporalserver

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/aloft-run/aloft/internal/config"
)

func serve(s *Server, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.UI().ServeHTTP(w, r)
	return w
}

func get(t *testing.T, s *Server, path string) *httptest.ResponseRecorder {
	t.Helper()
	w := serve(s, httptest.NewRequest(http.MethodGet, path, nil))
	require.Equal(t, http.StatusOK, w.Code, "%s: %s", path, w.Body)
	require.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"))
	require.Contains(t, w.Header().Get("Content-Security-Policy"), "frame-ancestors 'self'")
	return w
}

func TestUI(t *testing.T) {
	s := startServer(t, Options{Dir: t.TempDir()})
	require.NoError(t, beginStory(testContext(t), s))
	const run = UIPath + "/api/v1/namespaces/aloft/workflows/story"

	t.Run("the bare path leads to the page", func(t *testing.T) {
		require.Equal(t, UIPath+"/", serve(s, httptest.NewRequest(http.MethodGet, UIPath, nil)).Header().Get("Location"))
	})

	t.Run("the page loads under the path and the policy admits its script", func(t *testing.T) {
		w := get(t, s, UIPath+"/namespaces/aloft/workflows")
		page := w.Body.String()
		require.Contains(t, page, `base: "`+UIPath+`"`)
		require.NotContains(t, page, "http-equiv")
		links := regexp.MustCompile(`"([^"]*/_app/[^"]*\.js)"`).FindAllStringSubmatch(page, -1)
		require.NotEmpty(t, links)
		for _, link := range links {
			require.Contains(t, get(t, s, link[1]).Header().Get("Content-Type"), "javascript")
		}
		_, script, _ := strings.Cut(page, "<script>")
		script, _, _ = strings.Cut(script, "</script>")
		sum := sha256.Sum256([]byte(script))
		require.Contains(t, w.Header().Get("Content-Security-Policy"),
			"script-src 'self' 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'")
	})

	t.Run("it asks nothing of the outside", func(t *testing.T) {
		settings := get(t, s, UIPath+"/api/v1/settings").Body.String()
		require.Contains(t, settings, `"DisableNewsFetch":true`)
		require.Contains(t, settings, `"NotifyOnNewVersion":false`)
	})

	t.Run("an id may hold a slash", func(t *testing.T) {
		_, err := s.Client().ExecuteWorkflow(testContext(t), client.StartWorkflowOptions{ID: "cluster/a b", TaskQueue: queue}, story)
		require.NoError(t, err)
		require.Contains(t, get(t, s, UIPath+"/api/v1/namespaces/aloft/workflows/cluster%2Fa%20b").Body.String(), `"cluster/a b"`)
	})

	t.Run("only its own page may change a workflow", func(t *testing.T) {
		terminate := func(site string) int {
			r := httptest.NewRequest(http.MethodPost, run+"/terminate", strings.NewReader("{}"))
			r.Header.Set("Sec-Fetch-Site", site)
			return serve(s, r).Code
		}
		require.Equal(t, http.StatusForbidden, terminate("cross-site"))
		require.Equal(t, http.StatusForbidden, terminate("same-site"))
		require.Contains(t, get(t, s, run).Body.String(), "STATUS_RUNNING")
		require.Equal(t, http.StatusOK, terminate("same-origin"))
		require.Contains(t, get(t, s, run).Body.String(), "STATUS_TERMINATED")
	})
}

// frontend stands for an outside Temporal with many namespaces.
type frontend struct {
	workflowservice.UnimplementedWorkflowServiceServer
}

func (frontend) DescribeNamespace(_ context.Context, r *workflowservice.DescribeNamespaceRequest) (*workflowservice.DescribeNamespaceResponse, error) {
	return &workflowservice.DescribeNamespaceResponse{NamespaceInfo: &namespace.NamespaceInfo{Name: r.GetNamespace()}}, nil
}

func TestOutsideUIShowsOnlyOurNamespace(t *testing.T) {
	l, err := net.Listen("tcp", loopback+":0")
	require.NoError(t, err)
	outside := grpc.NewServer()
	workflowservice.RegisterWorkflowServiceServer(outside, frontend{})
	go func() { _ = outside.Serve(l) }()
	defer outside.Stop()
	ui, closeUI := OutsideUI(config.Temporal{Address: l.Addr().String(), Namespace: "ours"})
	defer closeUI()
	ask := func(path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		ui.ServeHTTP(w, httptest.NewRequest(http.MethodGet, UIPath+"/api/v1"+path, nil))
		return w
	}
	for _, path := range []string{"/settings", "/namespaces", "/namespaces/ours"} {
		require.Equal(t, http.StatusOK, ask(path).Code, path)
		require.Contains(t, ask(path).Body.String(), `"ours"`, path)
	}
	require.Equal(t, http.StatusNotFound, ask("/namespaces/theirs").Code)
	require.Contains(t, ask("/namespaces/theirs/workflows").Body.String(), "only the namespace ours")
}
