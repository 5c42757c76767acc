package e2e

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// grep returns the lines that hold a text, in the server's log and in every agent's, each after the name of its folder.
func grep(w *harness.World, text string) string {
	agents, _ := filepath.Glob(filepath.Join(w.AloftHome, "clusters", "*", "agents", "*", "node*", "agent.log"))
	var found []string
	for _, path := range append(agents, filepath.Join(w.AloftHome, "server.log")) {
		for _, line := range fileLines(path) {
			if strings.Contains(line, text) {
				found = append(found, filepath.Base(filepath.Dir(path))+": "+line)
			}
		}
	}
	return strings.Join(found, "\n")
}

func TestMetricsAndLogsFollowALaunchAndARecovery(t *testing.T) {
	w := newWorld(t)
	require.Contains(t, w.Spawn(w.Command("aloftd", "--metrics", "9090")).Exits(2).Stderr, "write HOST:PORT")
	w.StartServer()
	before := w.Scrape()
	require.Contains(t, string(before), `aloft_recoveries_total{cause="lost"} 0`)

	reply := w.Call(http.MethodPost, "/launch", map[string]string{"cluster_name": "dev", "task": "num_nodes: 2\nresources: {infra: local}\nrun: echo hi"},
		rest.HeaderPrefer, rest.PreferWait)
	id := reply.Header.Get(rest.HeaderCallID)
	require.Equal(t, reply.Header.Get(rest.HeaderRequestID), id)
	w.AwaitJob("dev", 1, domain.JobSucceeded)
	for _, line := range []string{
		`"logger":"api","msg":"a request is accepted"`, `"logger":"workflow","msg":"carrying out an order"`, `"logger":"activity".*"step":"Deliver"`,
		`node0: .*the server calls.*/v1/submit`, `node0: .*a job has ended.*SUCCEEDED`, `node1: .*a script has started`,
	} {
		require.Regexp(t, line, grep(w, id))
	}
	require.NotEmpty(t, w.Call(http.MethodGet, "/no/such/route", nil).Header.Get(rest.HeaderCallID))

	g := newGate(w, "run")
	w.Write("project/data", "x")
	id = strings.TrimSpace(w.Run(managed("--async", "-n", "train", "--workdir", "project", g.String())...).Stdout)
	g.await(1)
	w.AwaitTask(1, domain.TaskRunning)
	require.EqualValues(t, 1, w.Scrape().Sum("aloft_managed_tasks", "status=RUNNING"))
	require.True(t, w.LoseNode("train-1", 0))
	g.await(2)
	for _, line := range []string{`"logger":"api"`, `"attempt":1,"move":"recover"`, `recovery-1.*"outcome":"ok"`, `node0: .*a job is queued`} {
		require.Regexp(t, line, grep(w, id), "the submission's id marks every attempt")
	}
	g.open()
	w.AwaitTask(1, domain.TaskSucceeded)

	after := w.Scrape()
	require.EqualValues(t, 1, after.Sum("aloft_recoveries_total"))
	require.EqualValues(t, 1, after.Sum("aloft_recoveries_total", "cause=lost"))
	for phase, want := range map[string]float64{"pickup": 1, "admission": 1, "plan": 3, "provision": 3, "nodes": 3, "sync": 2, "submit": 3, "total": 3} {
		require.Equal(t, want, after.Sum("aloft_launch_phase_seconds_count", "phase="+phase, "outcome=ok"), phase)
	}
	for _, series := range [][]string{
		{"aloft_launch_phase_seconds_sum", "phase=total", "infra=local"},
		{"aloft_queue_query_seconds_count", "query=managed_jobs"},
		{"aloft_queue_query_seconds_count", "query=cluster_jobs"},
		{"aloft_loop_turn_seconds_count", "loop=dispatcher"},
		{"aloft_temporal_workflow_completed_total", "workflow_type=Launch"},
		{"aloft_temporal_activity_execution_latency_seconds_count", "activity_type=Provision"},
		{"aloft_temporal_request_total", "operation=SignalWithStartWorkflowExecution"},
	} {
		require.Greater(t, after.Sum(series[0], series[1:]...), before.Sum(series[0], series[1:]...), series)
	}
	require.Contains(t, string(after), `aloft_queue_depth{queue="requests"} 0`)
	require.NotRegexp(t, `[0-9a-f]{8}-[0-9a-f]{4}-|"dev"|train`, string(after), "a label holds an id or a name")

	ready := harness.Decode[rest.Probe](t, w.Call(http.MethodGet, rest.PathReady, nil, "Authorization", ""))
	require.Equal(t, []domain.Check{{Name: "process"}, {Name: "store"}, {Name: "temporal"}, {Name: "admitter"}, {Name: "dispatcher"}, {Name: "watcher"}}, ready.Checks)
	require.Equal(t, &rest.Work{Workers: 1}, harness.JSON[rest.Health](w, "api", "info").Work)
}

func dump(w *harness.World, args ...string) map[string]string {
	w.T.Helper()
	path := filepath.Join(w.Dir, strings.TrimSpace(w.Run(append([]string{"debug-dump"}, args...)...).Stdout))
	archive, err := zip.OpenReader(path)
	require.NoError(w.T, err)
	defer archive.Close()
	require.NoError(w.T, os.Remove(path))
	files := map[string]string{}
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		require.NoError(w.T, err)
		files[f.Name] = string(data)
	}
	return files
}

func TestDebugDumpHoldsNoSecret(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + `# PLANTED-comment
api_server: {log_level: debug}
kubernetes: {pod_config: {spec: {containers: [{env: [{name: A, value: PLANTED-pod}]}]}}}
`)
	w.Setenv("AWS_SECRET_ACCESS_KEY", "PLANTED-variable")
	ada := w.Person("ada", domain.RoleUser)
	w.Write("data", "PLANTED-file")
	w.Write("task.yaml", `
envs: {IN_FILE: PLANTED-env, BY_FLAG: null}
secrets: {HIDDEN: PLANTED-secret, TYPED: null}
file_mounts: {~/$IN_FILE/$BY_FLAG/$HIDDEN/data: data}
setup: echo PLANTED-setup
run: echo PLANTED-run $IN_FILE $TYPED; exit 3
`)
	flags := []string{"--env", "BY_FLAG=PLANTED-flag", "--secret", "TYPED=PLANTED-typed", "task.yaml"}
	require.Contains(t, w.Exits(domain.ExitFailed, launch("dev", flags...)...).Stderr, "PLANTED-flag", "the request's log quotes an env")
	w.Exits(domain.ExitFailed, managed(flags...)...)
	w.Run("exec", "dev", "echo PLANTED-inline")
	w.Exits(1, launch("clone", "--git-url", "https://ada:PLANTED-git@127.0.0.1:"+unusedPort(t)+"/x.git", "--gpus", "B200:9", "true")...)
	ada.Try("check")

	files := dump(w, "--all-users")
	for name, content := range files {
		for _, secret := range []string{"PLANTED", w.Token(), ada.Token(), harness.Password} {
			require.NotContains(t, content, secret, name)
		}
	}
	require.Equal(t, "[]\n", files["errors.json"])
	for name, want := range map[string]string{
		"summary.json": `"client_version"`, "settings.json": `"memory_gb": 64`, "health.json": `"dispatcher"`, "sites.json": `"local"`,
		"server.log": "a request is accepted", "metrics.txt": "aloft_launch_phase_seconds", "jobs/1.json": `"BY_FLAG"`, "jobs/1.log": "Synced ~/<redacted>/<redacted>/<redacted>/data",
		"clusters/" + w.Cluster("dev").ClusterHash + ".json": "run exited with code 3",
	} {
		require.Contains(t, files[name], want, name)
	}
	var runs []rest.Workflow
	require.NoError(t, json.Unmarshal([]byte(files["workflows.json"]), &runs))
	require.Regexp(t, `Cluster Running.*ManagedJob (Completed|Running)`, fmt.Sprint(runs))

	require.NotContains(t, dump(w, "-c", "dev"), "jobs/1.json")
	require.NotRegexp(t, `clusters/|jobs/|server.log|settings.json`, fmt.Sprint(dump(ada)))
	require.Contains(t, ada.Exits(1, "debug-dump", "-c", "dev").Stderr, "belongs to")
	require.Contains(t, w.Exits(1, "debug-dump", "--output", "no/such/folder.zip").Stderr, "name another file with --output")
}
