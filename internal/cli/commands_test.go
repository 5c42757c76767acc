package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func TestUsageErrors(t *testing.T) {
	f := newFake(t)
	for line, want := range map[string]string{
		"lanch":                       "launch",
		"api starr":                   "did you mean start",
		"status --nope":               "--nope",
		"status -o xml":               "use text or json",
		"status --endpoints":          "--endpoints",
		"status --ip":                 "exactly one cluster",
		"exec dev":                    "missing ENTRY",
		"launch a.yaml b.yaml":        "give one file",
		"launch true -o json":         "needs -d",
		"launch true --num-nodes 0":   "at least 1",
		"launch true --wait-for ever": "jobs_and_ssh",
		"launch true --env NO_SUCH":   "--env NO_SUCH",
		"launch true --secret hf_abc": "--secret number 1",
		"logs dev x":                  "not a job id",
		"logs dev 1 2":                "one job's log",
		"logs dev -w 1":               "--worker",
		"logs dev -s --status":        "sync-down",
		"down":                        "name a cluster",
		"down dev -a":                 "drop either",
		"cancel dev 1 -a":             "drop either",
		"cancel dev -a":               "add -y",
		"api cancel":                  "either the ids",
		"api cancel -a":               "add -y",
		"api logs -l x":               "--log-path",
		"completion tcsh":             "bash, zsh or fish",
	} {
		got := run(t, strings.Fields(line)...)
		require.Equal(t, outcome{code: 2, stderr: got.stderr}, got, line)
		require.Contains(t, got.stderr, want, line)
	}
	require.Empty(t, f.calls())
}

func TestEmptyListsAreJSON(t *testing.T) {
	newFake(t)
	for _, line := range []string{"status", "status gone", "queue", "events dev", "api status", "api cancel abc"} {
		got := run(t, append(strings.Fields(line), "-o", "json")...)
		require.Equal(t, outcome{stdout: "[]\n", stderr: got.stderr}, got, line)
	}
}

func TestStatus(t *testing.T) {
	f := newFake(t)
	reply(f, "/status", []rest.Cluster{{
		Name: "dev", Infra: "local", ResourcesStr: "1x(cpus=2)", Status: domain.ClusterUp, Autostop: 5, ToDown: true,
		NodeIPs: []string{"127.0.0.1"}, Notice: "no contact since noon",
	}})
	require.Equal(t, outcome{stdout: `NAME  INFRA  RESOURCES   STATUS  AUTOSTOP   LAUNCHED
dev   local  1x(cpus=2)  UP      5m (down)  -
! dev: no contact since noon
`}, run(t, "status", "--no-show-services"))
	reply(f, "/api/get", []rest.Cluster{})
	require.Equal(t, "No clusters.\n", run(t, "status", "-r").stdout)
	require.Equal(t, []rest.StatusBody{{}, {Refresh: rest.RefreshForce}}, sent[rest.StatusBody](t, f, "/status"))
	require.Equal(t, outcome{stdout: "127.0.0.1\n"}, run(t, "status", "--ip", "dev"))
	require.Contains(t, run(t, "status", "--config", "a=b").stderr, "--config has no effect")
}

func TestChoosingClusters(t *testing.T) {
	f := newFake(t)
	reply(f, "/status", []rest.Cluster{{Name: "a1", Status: domain.ClusterUp}, {Name: "a2", Status: domain.ClusterStopped}})
	require.Zero(t, run(t, "down", "b", "a*", "a1", "-p").code)
	require.Equal(t, []rest.ClusterBody{{ClusterName: "b", Purge: true}, {ClusterName: "a1", Purge: true}, {ClusterName: "a2", Purge: true}},
		sent[rest.ClusterBody](t, f, "/down"))

	require.Equal(t, 2, run(t, "stop", "-a").code)
	require.Equal(t, 1, runWith(t.Context(), "no\n", "stop", "a1").code)
	require.Zero(t, run(t, "stop", "-a", "-y").code)
	require.Equal(t, []rest.ClusterBody{{ClusterName: "a1"}}, sent[rest.ClusterBody](t, f, "/stop"))

	require.Zero(t, run(t, "autostop", "a1").code)
	require.Zero(t, run(t, "autostop", "a1", "--cancel").code)
	require.Equal(t, []rest.AutostopBody{{ClusterName: "a1", IdleMinutes: new(5)}, {ClusterName: "a1", IdleMinutes: new(-1)}},
		sent[rest.AutostopBody](t, f, "/autostop"))

	f.refuse("/start", domain.ErrNoCluster, "no such cluster")
	require.Equal(t, outcome{code: 1, stderr: "Error: x: no such cluster\nError: y: no such cluster\n"}, run(t, "start", "x", "y"))
	f.refuse("/down", domain.ErrNoCluster, "no such cluster")
	require.Equal(t, outcome{stderr: "Warning: no such cluster\n"}, run(t, "down", "x"))
}

func TestLogs(t *testing.T) {
	f := newFake(t)
	reply(f, "/queue", []rest.Job{{JobID: 3, Status: domain.JobRunning}})
	require.Equal(t, outcome{stdout: jobLog, stderr: "→ Job 3 on dev: RUNNING\n"}, run(t, "logs", "dev", "--no-follow", "--tail", "5"))
	require.Equal(t, []rest.LogsBody{{ClusterRef: rest.ClusterRef{ClusterName: "dev"}, Follow: new(false), Tail: 5}}, sent[rest.LogsBody](t, f, "/logs"))

	for status, code := range map[string]int{`"SUCCEEDED"`: 0, `"FAILED_SETUP"`: 100, `"PENDING"`: 101, `null`: 102, `"CANCELLED"`: 103} {
		reply(f, "/job_status", json.RawMessage(`{"3": `+status+`}`))
		require.Equal(t, code, run(t, "logs", "dev", "3", "--status").code, status)
	}

	reply(f, "/download_logs", map[string]string{"3": "/files/3"})
	f.handle("/files/3", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, jobLog) })
	path := filepath.Join(os.Getenv("HOME"), "sky_logs", "dev", "job-3.log")
	require.Equal(t, outcome{stdout: "Job 3: " + path + "\n"}, run(t, "logs", "dev", "*", "-s"))
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, jobLog, string(saved))

	f.refuse("/logs", domain.ErrNotFound, "no job 9")
	require.Equal(t, outcome{code: 102, stderr: "Error: no job 9\n"}, run(t, "logs", "dev", "9"))
}

func TestValidate(t *testing.T) {
	isolate(t)
	writeFile(t, "cloud.yaml", "name: a\nresources: {infra: aws}\n")
	writeFile(t, "bad.yaml", "rnu: x\n")
	got := run(t, "validate", "cloud.yaml")
	require.Equal(t, outcome{stdout: "cloud.yaml: valid, with 1 warning\n", stderr: got.stderr}, got)
	require.Contains(t, got.stderr, "Warning: cloud.yaml:2")

	var one validated
	require.NoError(t, json.Unmarshal([]byte(run(t, "validate", "cloud.yaml", "--infra", "local", "-o", "json").stdout), &one))
	require.Equal(t, "a", *one.Tasks[0].Name)
	require.Empty(t, one.Warnings)

	var several []validated
	got = run(t, "validate", "bad.yaml", "cloud.yaml", "-o", "json")
	require.Equal(t, 1, got.code)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &several))
	require.Contains(t, several[0].Error, "bad.yaml:1")
	require.Equal(t, "cloud.yaml", several[1].File)
	require.Len(t, several[1].Warnings, 1)
}

func TestCompletion(t *testing.T) {
	f := newFake(t)
	reply(f, "/status", []rest.Cluster{{Name: "dev", Status: domain.ClusterUp, Infra: "local"}, {Name: "prod"}})
	reply(f, "/enabled_clouds", []string{"local"})
	for want, words := range map[string][]string{
		"dev\n":   {"down", "prod", ""},
		"prod\n":  {"launch", "-c", "p"},
		"3\n":     {"logs", "dev", ""},
		"local\n": {"launch", "task.yaml", "--infra", ""},
	} {
		require.Equal(t, want+":4\n", run(t, append([]string{"__completeNoDesc"}, words...)...).stdout, words)
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		require.Contains(t, run(t, "completion", shell).stdout, "__complete")
	}
}

func TestWhatNeverStartsAServer(t *testing.T) {
	isolate(t)
	require.Equal(t, ":4\n", run(t, "__complete", "down", "").stdout)
	got := run(t, "api", "info", "-o", "json")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stdout, `"status": "stopped"`)
	require.Zero(t, run(t, "api", "stop").code)
	require.NoDirExists(t, filepath.Join(os.Getenv("HOME"), ".aloft"))
}
