package cli

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func TestLaunchEndsAsTheJobDid(t *testing.T) {
	f := newFake(t)
	reply(f, "/queue", []rest.Job{{JobID: 3, Status: domain.JobFailed, ExitCode: new(7), StartAt: new(1.0), EndAt: new(3.5), Reason: "rank 1 failed"}})
	require.Equal(t, outcome{
		code: 100, stdout: jobLog,
		stderr: "→ Provisioning\n✓ Provisioned (0.10s)\n  Shell:  aloft ssh dev\n✗ Job 3 on dev: FAILED with exit code 7 (2.5s): rank 1 failed\n",
	}, run(t, "launch", "echo", "hi"))
	require.Equal(t, []string{"/launch", "/api/stream", "/api/get", "/ssh_access", "/logs", "/queue"}, f.calls())
	require.Equal(t, string(taskfile.FromCommand("echo hi")), sent[rest.LaunchBody](t, f, "/launch")[0].Task)
	require.Equal(t, "hash", sent[rest.LogsBody](t, f, "/logs")[0].ClusterHash)

	reply(f, "/queue", []rest.Job{{JobID: 3, Status: domain.JobCancelled}})
	got := run(t, "exec", "dev", "true", "-v")
	require.Equal(t, 103, got.code)
	require.Contains(t, got.stderr, "$ mkdir\n")

	f.refuse("/api/get", domain.ErrUnavailable, "no room; ask for less")
	got = run(t, "launch", "true")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stderr, "Error: no room; ask for less\n")
}

func TestATaskFileWithoutItsExtensionIsPointedOut(t *testing.T) {
	newFake(t)
	writeFile(t, "tasks/train.yaml", "run: python train.py\n")
	require.Contains(t, run(t, "launch", "-d", "tasks/train").stderr, "tasks/train is taken for a command; for the task file, give tasks/train.yaml")
	require.NotContains(t, run(t, "launch", "-d", "tasks/eval").stderr, "taken for a command")
}

func TestLaunchSendsTextOverridesAndFiles(t *testing.T) {
	f := newFake(t)
	const text = "workdir: code\nfile_mounts:\n  ~/data: ~/data.txt\nsecrets:\n  KEY:\nrun: env\n"
	writeFile(t, "tasks/t.yaml", "\ufeff"+text)
	writeFile(t, "code/main.py", "12345")
	writeFile(t, filepath.Join(os.Getenv("HOME"), "data.txt"), "123")
	writeFile(t, "vars", "A=file\nB=file\n")
	t.Setenv("HERE", "a,b")
	got := run(t, "launch", "tasks/t.yaml", "-c", "dev", "-d", "-i", "010", "--down", "--num-nodes", "2", "--use-spot", "--no-use-spot",
		"--env", "A=x=y", "--env-file", "vars", "--env", "HERE", "--secret", "KEY=first one", "--secret=KEY=hunter2", "--env", "URL=a/hunter2")
	require.Equal(t, outcome{stderr: got.stderr}, got)
	require.Contains(t, got.stderr, "Uploaded 2 of 2 files, 8 B")
	require.Contains(t, got.stderr, "aloft logs dev 3")

	body := sent[rest.LaunchBody](t, f, "/launch")[0]
	require.Equal(t, text, body.Task)
	require.Equal(t, task.Overrides{
		NumNodes: new(2), UseSpot: new(false),
		Envs:    map[string]string{"A": "x=y", "B": "file", "HERE": "a,b", "URL": "a/hunter2"},
		Secrets: map[string]string{"KEY": "hunter2"},
	}, body.Overrides)
	require.Equal(t, map[string]string{"code": "tree", "~/data.txt": "tree"}, body.Uploads)
	require.Equal(t, 10, *body.IdleMinutes)
	require.NotRegexp(t, "hunter2|first one", body.EntrypointCommand)
	require.Contains(t, body.EntrypointCommand, "--secret 'KEY=<redacted>' '--secret=KEY=<redacted>'")

	got = run(t, "exec", "-c", "dev", "tasks/t.yaml", "--secret", "KEY=hunter2", "--cpus", "4")
	require.Contains(t, got.stderr, "--cpus has no effect")
	body = sent[rest.LaunchBody](t, f, "/exec")[0]
	require.Equal(t, map[string]string{"code": "tree"}, body.Uploads)
	require.Empty(t, body.Overrides.CPUs)

	f.calls()
	require.Zero(t, run(t, "launch", "tasks/t.yaml", "--secret", "KEY=hunter2", "--dryrun").code)
	require.Equal(t, []string{"/launch", "/api/stream", "/api/get"}, f.calls())
}

func TestGitCredentialsGoOnlyWithAGitWorkdir(t *testing.T) {
	f := newFake(t)
	writeFile(t, "key", "private")
	t.Setenv("GIT_TOKEN", "token")
	t.Setenv("GIT_SSH_KEY_PATH", "key")
	require.Zero(t, run(t, "launch", "true").code)
	require.Zero(t, run(t, "launch", "true", "--git-url", "https://example.invalid/r.git").code)
	bodies := sent[rest.LaunchBody](t, f, "/launch")
	require.Empty(t, bodies[0].GitToken+bodies[0].GitSSHKey)
	require.Equal(t, "token private", bodies[1].GitToken+" "+bodies[1].GitSSHKey)
}

func TestBadTasksReachNoServer(t *testing.T) {
	f := newFake(t)
	writeFile(t, "typo.yaml", "resources:\n  acclerators: H100\n")
	writeFile(t, "unset.yaml", "envs:\n  LR:\nrun: env\n")
	writeFile(t, "two.yaml", "name: a\nrun: x\n---\nname: b\nrun: y\n")
	writeFile(t, "cloud.yaml", "resources: {infra: aws}\nrun: x\n")
	for want, args := range map[string][]string{
		"missing.yaml":             {"missing.yaml"},
		"typo.yaml:2":              {"typo.yaml"},
		"LR":                       {"unset.yaml"},
		"two.yaml":                 {"two.yaml"},
		"aws":                      {"cloud.yaml"},
		"not a valid cluster name": {"-c", "a;b", "true"},
		"nowhere does not exist":   {"--workdir", "nowhere", "true"},
	} {
		got := run(t, append([]string{"launch"}, args...)...)
		require.Equal(t, 1, got.code, args)
		require.Contains(t, got.stderr, want)
	}
	require.Empty(t, f.calls())
	require.Zero(t, run(t, "launch", "cloud.yaml", "--infra", "local").code)
	require.Zero(t, run(t, "launch", "-c", "empty").code)
}

func TestWhatIsATaskFile(t *testing.T) {
	isolate(t)
	for _, path := range []string{"my task.yaml", "task", "run.sh", "dir/x"} {
		writeFile(t, path, "")
	}
	require.NoError(t, os.Chmod("run.sh", 0o755))
	for word, want := range map[string]bool{
		"missing.YML": true, "my task.yaml": true, "task": true,
		"./run.sh": false, "dir": false, "hostname": false, "python train.py --config a.yaml": false,
	} {
		require.Equal(t, want, isTaskFile(word), word)
	}
}

func TestLaunchJSON(t *testing.T) {
	f := newFake(t)
	var result struct {
		RequestID string `json:"request_id"`
		rest.Launched
	}
	require.NoError(t, json.Unmarshal([]byte(run(t, "launch", "true", "-c", "x", "--async", "-o", "json").stdout), &result))
	require.Len(t, result.RequestID, 36)
	require.Equal(t, []string{"/launch"}, f.calls())
	require.NoError(t, json.Unmarshal([]byte(run(t, "launch", "true", "-d", "-o", "json").stdout), &result))
	require.Equal(t, 3, *result.JobID)
}

func TestLaunchAsksOnATerminal(t *testing.T) {
	f := newFake(t)
	got := runWith(t.Context(), "what\nn\n", "launch", "-c", "dev", "true")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stderr, "✓ Provisioned (0.10s)\nAbout to launch a new cluster, dev.")
	require.Equal(t, []string{"/status", "/optimize", "/api/stream", "/api/get"}, f.calls())

	require.Zero(t, runWith(t.Context(), "\n", "launch", "true").code)
	require.Zero(t, runWith(t.Context(), "n\n", "launch", "true", "-y").code)
	reply(f, "/status", []rest.Cluster{{Name: "dev", Status: domain.ClusterUp}})
	require.Zero(t, runWith(t.Context(), "n\n", "launch", "-c", "dev", "true").code)
}

func TestCtrlCDetaches(t *testing.T) {
	for path, hints := range map[string]string{
		"/launch":     `aloft api logs [-0-9a-f]{36}\n.*aloft api cancel [-0-9a-f]{36}\n$`,
		"/api/stream": `aloft api logs [-0-9a-f]{36}\n.*aloft api cancel [-0-9a-f]{36}\n$`,
		"/logs":       `aloft logs dev 3\n.*aloft cancel dev 3\n$`,
	} {
		f := newFake(t)
		ctx, interrupt := context.WithCancel(t.Context())
		f.handle(path, func(_ http.ResponseWriter, r *http.Request) {
			interrupt()
			<-r.Context().Done()
		})
		got := runWith(ctx, "", "launch", "true")
		require.Equal(t, 130, got.code)
		require.Regexp(t, hints, got.stderr)
		calls := f.calls()
		require.Equal(t, path, calls[len(calls)-1], "nothing is cancelled")
	}
}
