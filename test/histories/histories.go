// Package histories replays what a test's server has recorded of its workflows, and keeps it for workflows/testdata.
package histories

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/workflows"
)

var keepHistories = flag.String("keep-histories", "", "a folder to which the histories of new shapes are added")

const workflowsPath = "/temporal/api/v1/namespaces/aloft/workflows"

// Replay replays every run of each kind of workflow. There must be one of each.
func Replay(w *harness.World, kinds ...string) {
	w.T.Helper()
	for _, kind := range kinds {
		var found workflowservice.ListWorkflowExecutionsResponse
		w.Until("a run of "+kind+" to be listed", func() bool {
			require.NoError(w.T, temporalproto.CustomJSONUnmarshalOptions{}.Unmarshal(get(w, "?query="+url.QueryEscape("WorkflowType='"+kind+"'")), &found))
			return len(found.GetExecutions()) > 0
		})
		for _, run := range found.GetExecutions() {
			id, history := run.GetExecution().GetWorkflowId(), historyOf(w, run.GetExecution())
			if *keepHistories != "" {
				keepHistory(w.T, kind, history)
			}
			replayer := worker.NewWorkflowReplayer()
			workflows.Register(replayer)
			require.NoError(w.T, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
				worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: id}}), id)
		}
	}
}

// Text returns the history of every run that is listed, with its payloads as they are.
func Text(w *harness.World) string {
	w.T.Helper()
	var found workflowservice.ListWorkflowExecutionsResponse
	require.NoError(w.T, temporalproto.CustomJSONUnmarshalOptions{}.Unmarshal(get(w, "?pageSize=1000"), &found))
	require.Empty(w.T, found.GetNextPageToken())
	var text []byte
	for _, run := range found.GetExecutions() {
		raw, err := historyOf(w, run.GetExecution()).Marshal()
		require.NoError(w.T, err)
		text = append(text, raw...)
	}
	return string(text)
}

func historyOf(w *harness.World, run *commonpb.WorkflowExecution) *historypb.History {
	w.T.Helper()
	var reply workflowservice.GetWorkflowExecutionHistoryResponse
	body := get(w, "/"+url.PathEscape(run.GetWorkflowId())+"/history?execution.runId="+run.GetRunId())
	require.NoError(w.T, temporalproto.CustomJSONUnmarshalOptions{}.Unmarshal(body, &reply))
	return reply.GetHistory()
}

func get(w *harness.World, rest string) []byte {
	w.T.Helper()
	reply := w.Call(http.MethodGet, workflowsPath+rest, nil)
	require.Equal(w.T, http.StatusOK, reply.Status, reply.Body)
	return []byte(reply.Body)
}

// keepHistory stores a history under a name that stands for its kinds of event, unless one is there.
func keepHistory(t harness.T, kind string, history *historypb.History) {
	shape := sha256.New()
	for _, event := range history.GetEvents() {
		fmt.Fprintln(shape, event.GetEventType(), event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
	}
	path := filepath.Join(*keepHistories, fmt.Sprintf("%s-%x.json", kind, shape.Sum(nil)[:4]))
	if _, err := os.Stat(path); err == nil {
		return
	}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	text = regexp.MustCompile(`\b`+regexp.QuoteMeta(host)+`([@:])`).ReplaceAll(text, []byte("host$1"))
	require.NoError(t, os.MkdirAll(*keepHistories, 0o755))
	require.NoError(t, os.WriteFile(path, append(bytes.TrimSpace(text), '\n'), 0o644))
}
