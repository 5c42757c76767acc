package e2e

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

const workflowsPath = "/temporal/api/v1/namespaces/aloft/workflows"

// workflowRun is a row of the Temporal UI's list.
type workflowRun struct {
	Execution struct{ WorkflowID, RunID string }
}

func runs(w *harness.World, query string) []workflowRun {
	w.T.Helper()
	return harness.Decode[struct{ Executions []workflowRun }](w.T, w.Call(http.MethodGet, workflowsPath+"?query="+url.QueryEscape(query), nil)).Executions
}

// awaitRun waits for the one run that a query should find; the list lags.
func awaitRun(w *harness.World, query string) workflowRun {
	w.T.Helper()
	var found []workflowRun
	w.Until("one run with "+query, func() bool {
		found = runs(w, query)
		return len(found) == 1
	})
	return found[0]
}

func (r workflowRun) path() string {
	return workflowsPath + "/" + url.PathEscape(r.Execution.WorkflowID)
}

var payloadData = regexp.MustCompile(`"data":\s*"([^"]*)"`)

// history is the run's events as JSON, followed by their payloads decoded.
func (r workflowRun) history(w *harness.World) string {
	w.T.Helper()
	reply := w.Call(http.MethodGet, r.path()+"/history?execution.runId="+r.Execution.RunID, nil)
	require.Empty(w.T, harness.Decode[struct{ NextPageToken string }](w.T, reply).NextPageToken)
	texts := []string{reply.Body}
	for _, match := range payloadData.FindAllStringSubmatch(reply.Body, -1) {
		data, err := base64.StdEncoding.DecodeString(match[1])
		require.NoError(w.T, err)
		texts = append(texts, string(data))
	}
	return strings.Join(texts, "\n")
}

func (r workflowRun) terminate(w *harness.World) {
	w.T.Helper()
	reply := w.Call(http.MethodPost, r.path()+"/terminate?execution.runId="+r.Execution.RunID, map[string]string{"reason": "a slip of the hand"})
	require.Equal(w.T, http.StatusOK, reply.Status, reply.Body)
}

func TestTemporalUI(t *testing.T) {
	w := newWorld(t)
	w.Run(launch("dev", "true")...)
	browse := func(path, cookie string) harness.Reply {
		return w.Call(http.MethodGet, path, nil, "Authorization", "", "Cookie", cookie)
	}
	for _, path := range []string{"/temporal", "/temporal/", "/temporal/favicon.ico", workflowsPath, "/sign-in", "/sign-in?code=wrong"} {
		reply := browse(path, "")
		require.Equal(t, http.StatusUnauthorized, reply.Status, path)
		require.Contains(t, reply.Body, "aloft api ui")
	}

	link := strings.TrimSpace(w.Run("api", "ui").Stdout)
	require.NotContains(t, link, strings.TrimSpace(w.Run("api", "token").Stdout))
	path, ours := strings.CutPrefix(link, w.Server().Endpoint)
	require.True(t, ours, link)
	signedIn := browse(path, "")
	require.Equal(t, http.StatusSeeOther, signedIn.Status)
	require.Equal(t, http.StatusUnauthorized, browse(path, "").Status, "the link works once")

	cookie, _, _ := strings.Cut(signedIn.Header.Get("Set-Cookie"), ";")
	page := browse(signedIn.Header.Get("Location"), cookie)
	require.Equal(t, http.StatusOK, page.Status)
	require.NotEmpty(t, page.Header.Get("Content-Security-Policy"))
	script := regexp.MustCompile(`/temporal/_app/[^"]+\.js`).FindString(page.Body)
	require.NotEmpty(t, script)
	require.Equal(t, http.StatusOK, browse(script, cookie).Status)
	require.Equal(t, http.StatusOK, browse(workflowsPath, cookie).Status)
	require.Equal(t, http.StatusUnauthorized, browse("/api/status", cookie).Status, "the session is for the UI alone")

	c := w.Cluster("dev")
	ofDev := "AloftCluster='dev' AND AloftInfra='local' AND AloftUser='" + c.UserName + "'"
	cluster := awaitRun(w, ofDev+" AND WorkflowType='Cluster'")
	require.Equal(t, "cluster/dev/"+c.ClusterHash, cluster.Execution.WorkflowID)
	require.Contains(t, cluster.history(w), `"Cluster dev"`, "its summary")
	launched := awaitRun(w, ofDev+" AND AloftJob='1' AND ExecutionStatus='Completed'")
	require.Equal(t, "launch/dev/"+harness.JSON[[]rest.Request](w, "api", "status", "-a")[0].RequestID, launched.Execution.WorkflowID)
	require.Contains(t, launched.history(w), `"Launch on dev"`)
}

func TestTerminatedWorkflowIsTakenUp(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Cluster", "Launch"} {
		t.Run(kind, func(t *testing.T) {
			tr := trialIn(newWorld(t))
			tr.startWithSlowGit()
			awaitRun(tr.World, "ExecutionStatus='Running' AND WorkflowType='"+kind+"'").terminate(tr.World)
			tr.gate.await(2) // its successor
			tr.gate.open()
			tr.verify(t)
		})
	}
	t.Run("idle", func(t *testing.T) {
		w := newWorld(t)
		g := newGate(w, "run")
		cli := w.Start(launch("dev", "-i", "0", g.String())...)
		g.await(1)
		awaitRun(w, "ExecutionStatus='Completed' AND WorkflowType='Launch'")
		awaitRun(w, "WorkflowType='Cluster'").terminate(w)
		g.open()
		cli.Exits(0)
		w.AwaitCluster("dev", domain.ClusterStopped)
	})
}
