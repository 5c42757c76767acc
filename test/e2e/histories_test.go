package e2e

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/workflows"
)

var keepHistories = flag.String("keep-histories", "", "a folder to which TestHistoriesReplay adds the histories of new shapes")

// TestHistoriesReplay takes each workflow down its main paths, and replays what that has recorded.
func TestHistoriesReplay(t *testing.T) {
	w := newWorld(t)
	w.Run("check", "local")

	w.Run(launch("dev", "--gpus", "H100:2", "true")...)
	w.Run("exec", "dev", "true")
	w.Run("launch", "-y", "-c", "second", w.Write("failover.yaml", "resources: {infra: local, ordered: [{accelerators: H100}, {accelerators: A100}]}\nrun: 'true'"))
	waiting := w.Start(launch("third", "--gpus", "H100", "--retry-until-up", "true")...)
	waiting.ExpectStderr("Trying again")
	w.Run("down", "-y", "third")
	waiting.Wait()
	w.Run("stop", "-y", "dev")
	w.Run("start", "-y", "dev")
	require.True(t, loseNode(w, "dev", 0))
	w.AwaitCluster("dev", domain.ClusterInit)
	w.Run("down", "-y", "dev", "second")

	g := newGate(w, "run")
	w.Run(managed(w.Write("pipeline.yaml", "name: steps\n---\nname: a\nrun: 'true'\n---\nname: b\nrun: 'true'"))...)
	w.Run(managed(w.Write("group.yaml", "name: both\nexecution: parallel\nprimary_tasks: [a]\n---\nname: a\nrun: 'true'\n---\nname: b\nrun: sleep 600"))...)
	job := submit(w, "-n", "lost", g.String())
	g.await(1)
	require.True(t, loseNode(w, fmt.Sprint("lost-", job), 0))
	g.await(2)
	w.Run("jobs", "cancel", "-y", fmt.Sprint(job))
	w.Until("the jobs' workflows to end", func() bool { return len(runs(w, "WorkflowType='ManagedJob' AND ExecutionStatus='Completed'")) == job })

	expireAtOnce(w)
	awaitSweep(w)

	for _, kind := range []string{"Cluster", "Launch", "Inquiry", "ManagedJob", "Recovery", "JobRetention"} {
		found := runs(w, "WorkflowType='"+kind+"'")
		require.NotEmpty(t, found, kind)
		for _, run := range found {
			var reply workflowservice.GetWorkflowExecutionHistoryResponse
			body := w.Call(http.MethodGet, run.path()+"/history?execution.runId="+run.Execution.RunID, nil).Body
			require.NoError(t, temporalproto.CustomJSONUnmarshalOptions{}.Unmarshal([]byte(body), &reply))
			if *keepHistories != "" {
				keepHistory(t, kind, reply.GetHistory())
			}
			replayer := worker.NewWorkflowReplayer()
			workflows.Register(replayer)
			require.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), reply.GetHistory(),
				worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: run.Execution.WorkflowID}}), run.Execution.WorkflowID)
		}
	}
}

// keepHistory stores a history under a name that stands for its kinds of event, unless one is there.
func keepHistory(t *testing.T, kind string, history *historypb.History) {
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
