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
			id := run.GetExecution().GetWorkflowId()
			var reply workflowservice.GetWorkflowExecutionHistoryResponse
			body := get(w, "/"+url.PathEscape(id)+"/history?execution.runId="+run.GetExecution().GetRunId())
			require.NoError(w.T, temporalproto.CustomJSONUnmarshalOptions{}.Unmarshal(body, &reply))
			if *keepHistories != "" {
				keepHistory(w.T, kind, reply.GetHistory())
			}
			replayer := worker.NewWorkflowReplayer()
			workflows.Register(replayer)
			require.NoError(w.T, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), reply.GetHistory(),
				worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: id}}), id)
		}
	}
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
