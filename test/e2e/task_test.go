package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestThreeNodeTask(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, os.Chmod(w.Write("project/train.sh", "#!/bin/sh\necho trained\n"), 0o750))
	require.NoError(t, os.Chmod(w.Write("project/conf/privé.txt", "private\n"), 0o600))
	require.NoError(t, os.Symlink("conf/privé.txt", filepath.Join(w.Dir, "project/link")))
	w.Write("project/.skyignore", "*.ckpt\n")
	w.Write("project/conf/model.ckpt", "big")
	w.Write("data/.gitignore", "scratch/\n")
	w.Write("data/scratch/junk", "junk")
	w.Write("data/rows.csv", "rows\n")
	commit(w, filepath.Join(w.Dir, "data"))
	w.Write("site.yaml", "site\n")
	w.Write("task.yaml", `
name: train
num_nodes: 3
workdir: project
file_mounts:
  ~/data: ./data
  conf/site.yaml: ./site.yaml
envs:
  GREETING: from the file
  ODD: a 'b' "c" $(d) ü
secrets:
  TOKEN: null
setup: |
  echo "$SKYPILOT_SETUP_NODE_RANK" >> ~/rank
  echo "set up $SKYPILOT_SETUP_NODE_RANK"
run: |
  env -0 > ~/env
  [ "$PWD" -ef ~/sky_workdir ] || exit 9
  echo $SKYPILOT_NODE_RANK $(cat ~/rank) $(./train.sh) $(cat link ~/data/rows.csv conf/site.yaml) $TOKEN
`)
	w.Setenv("TOKEN", "hunter2-hunter2")
	r := w.Run(launch("trio", "task.yaml", "--env", "GREETING=from the flag", "--secret", "TOKEN")...)

	out := printed(r.Stdout)
	require.Len(t, out, 6, r)
	require.ElementsMatch(t, []string{"set up 0", "set up 1", "set up 2"}, out[:3], "setup ends everywhere before run starts")
	require.Regexp(t, `(?m)^\(head, rank=0, pid=\d+\) 0 `, r.Stdout)
	require.Regexp(t, `(?m)^\(worker2, rank=2, pid=\d+, ip=127.0.0.1\) 2 `, r.Stdout)
	require.NotContains(t, r.Stdout+r.Stderr, "\x1b", "a pipe gets plain text")

	taskIDs := map[string]bool{}
	for rank := range 3 {
		require.Contains(t, out, fmt.Sprintf("%d %[1]d trained private rows site <redacted>", rank))
		home := nodeHome(w, "trio", rank)
		for path, mode := range map[string]os.FileMode{"train.sh": 0o750, "conf/privé.txt": 0o600} {
			info, err := os.Lstat(filepath.Join(home, "sky_workdir", path))
			require.NoError(t, err)
			require.Equal(t, mode, info.Mode(), path)
		}
		target, err := os.Readlink(filepath.Join(home, "sky_workdir/link"))
		require.NoError(t, err)
		require.Equal(t, "conf/privé.txt", target)
		require.NoFileExists(t, filepath.Join(home, "sky_workdir/conf/model.ckpt"))
		require.NoDirExists(t, filepath.Join(home, "data/scratch"))

		env := readEnv(t, filepath.Join(home, "env"))
		require.Subset(t, env, map[string]string{
			"HOME": home, "GREETING": "from the flag", "ODD": `a 'b' "c" $(d) ü`, "TOKEN": "hunter2-hunter2",
			"SKYPILOT_NODE_RANK": fmt.Sprint(rank), "SKYPILOT_NUM_NODES": "3", "SKYPILOT_NUM_GPUS_PER_NODE": "0",
			"SKYPILOT_NODE_IPS": "127.0.0.1\n127.0.0.1\n127.0.0.1", "SKYPILOT_INTERNAL_JOB_ID": "1",
			"SKYPILOT_USER": w.Cluster("trio").UserName, "CUDA_VISIBLE_DEVICES": "",
		})
		require.JSONEq(t, `{"cluster_name":"trio","cloud":"Local","region":null,"zone":null}`, env["SKYPILOT_CLUSTER_INFO"])
		require.Regexp(t, `^sky-[-\d]+_trio_1$`, env["SKYPILOT_TASK_ID"])
		taskIDs[env["SKYPILOT_TASK_ID"]] = true
	}
	require.Len(t, taskIDs, 1)
	require.NoDirExists(t, filepath.Join(w.Home, "data"), "the user's own home is not written")

	job := w.Job("trio", 1)
	require.Equal(t, "train", job.JobName)
	require.Equal(t, []int{0, 0, 0}, job.ExitCodes)
	require.Equal(t, r.Stdout, w.Run("logs", "trio").Stdout)
	w.Run("down", "trio")
	requireNoClusters(w)
}

func readEnv(t *testing.T, path string) map[string]string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	env := map[string]string{}
	for entry := range strings.SplitSeq(string(data), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

func TestExitCodes(t *testing.T) {
	w := newWorld(t)
	r := w.Exits(100, launch("dev", "echo last words; exit 42")...)
	require.Equal(t, []string{"last words"}, printed(r.Stdout))
	require.Contains(t, r.Stderr, "exit code 42")
	require.Equal(t, new(42), w.Job("dev", 1).ExitCode)
	w.Exits(100, "logs", "dev", "1")
	w.Exits(100, "logs", "dev", "1", "--status")

	w.Run("exec", "dev", "true")
	w.Run("logs", "dev", "--status")
	w.Exits(102, "logs", "dev", "99")
	w.Exits(102, "logs", "dev", "99", "--status")

	g := newGate(w, "run")
	attached := w.Start("exec", "dev", g.String())
	g.await(1)
	w.Exits(101, "logs", "dev", "3", "--status")
	w.Run("logs", "dev", "3", "--no-follow")
	w.Run("cancel", "dev", "3")
	attached.Exits(103)
	w.Exits(103, "logs", "dev", "3", "--status")

	w.Write("task.yaml", "setup: exit 5\nrun: echo ran\n")
	r = w.Exits(100, launch("dev", "task.yaml")...)
	require.NotContains(t, printed(r.Stdout), "ran")
	require.Equal(t, new(5), w.AwaitJob("dev", 4, domain.JobFailedSetup).ExitCode)
	require.Equal(t, []string{"ran"}, printed(w.Run(launch("dev", "task.yaml", "--no-setup")...).Stdout))

	require.Contains(t, w.Exits(1, "exec", "nowhere", "true").Stderr, "nowhere")
	w.Exits(2, "launch", "--no-such-flag")
}

func TestFirstFailureEndsTheOtherRanks(t *testing.T) {
	w := newWorld(t)
	fail, never := newGate(w, "fail"), newGate(w, "never")
	cli := w.Start(launch("dev", "--num-nodes", "3", fmt.Sprintf(`if [ $SKYPILOT_NODE_RANK = 1 ]; then %s; exit 7; fi; %s`, fail, never))...)
	never.await(2)
	fail.open()
	require.Contains(t, cli.Exits(100).Stderr, "exit code 7")
	require.Equal(t, []int{137, 7, 137}, w.Job("dev", 1).ExitCodes)
	require.Equal(t, domain.ClusterUp, w.Cluster("dev").Status)
}

func TestCancelKillsTheWholeTree(t *testing.T) {
	needLinux(t)
	w := newWorld(t)
	w.Write("task.yaml", `
num_nodes: 2
run: |
  sleep 98765 &
  (setsid nohup sleep 98765 >/dev/null 2>&1 &)
  (trap '' TERM; exec sleep 98765) &
  wait
`)
	w.Run(launch("dev", "task.yaml", "-d")...)
	w.Until("all of the children", func() bool { return len(processesWith(w, "sleep 98765")) == 6 })
	w.Run("cancel", "dev")
	require.Empty(t, processesWith(w, "sleep 98765"), "cancel returns once they have ended")
	require.Equal(t, domain.JobCancelled, w.Job("dev", 1).Status)
}

func TestQueueReservesCPUs(t *testing.T) {
	w := newWorld(t)
	first, second := newGate(w, "first"), newGate(w, "second")
	w.Run(launch("dev", "--cpus", "1", "-d", first.String())...) // a job takes half a CPU
	w.Run("exec", "dev", "-d", second.String())
	for id := 3; id <= 5; id++ {
		w.Run("exec", "dev", "-d", fmt.Sprintf("echo %d >> %s", id, w.Path("order")))
	}
	first.await(1)
	second.await(1)
	w.AwaitJob("dev", 5, domain.JobPending)
	require.NoFileExists(t, w.Path("order"))

	w.Run("cancel", "dev", "4")
	first.open()
	w.AwaitJob("dev", 5, domain.JobSucceeded)
	order, err := os.ReadFile(w.Path("order"))
	require.NoError(t, err)
	require.Equal(t, "3\n5\n", string(order))
	require.Len(t, harness.JSON[[]rest.Job](w, "queue", "dev", "--skip-finished"), 1)
}

func TestQueueReservesGPUsInOrder(t *testing.T) {
	w := newWorld(t)
	const show = `echo "$SKYPILOT_NUM_GPUS_PER_NODE of [$CUDA_VISIBLE_DEVICES]"; `
	first, whole := newGate(w, "first"), newGate(w, "whole")
	w.Run(launch("dev", "--gpus", "H100:2")...)
	w.Run("exec", "dev", "-d", "--gpus", "H100:1", show+first.String())
	first.await(1)
	require.Equal(t, []string{"1 of [1]"}, printed(w.Run("exec", "dev", "--gpus", "H100:1", show).Stdout))
	require.Equal(t, []string{"0 of []"}, printed(w.Run("exec", "dev", show).Stdout))

	w.Run("exec", "dev", "-d", "--gpus", "H100:2", show+whole.String())
	w.Run("exec", "dev", "-d", "--gpus", "H100:1", show) // would fit, but must not overtake
	w.AwaitJob("dev", 5, domain.JobPending)
	first.open()
	whole.await(1)
	require.Equal(t, domain.JobPending, w.Job("dev", 5).Status)
	whole.open()
	for id, want := range map[string]string{"1": "1 of [0]", "4": "2 of [0,1]", "5": "1 of [0]"} {
		require.Equal(t, []string{want}, printed(w.Run("logs", "dev", id).Stdout), "job %s", id)
	}
	require.Contains(t, w.Exits(1, "exec", "dev", "--gpus", "H100:3", "true").Stderr, "does not fit")
}

func TestSecondSyncSendsOnlyWhatChanged(t *testing.T) {
	w := newWorld(t)
	for i := range 50 {
		w.Write(fmt.Sprintf("project/f%d", i), fmt.Sprintln("file", i))
	}
	r := w.Run(launch("dev", "--workdir", "project", "echo mine > result")...)
	require.Contains(t, r.Stderr, "Uploaded 50 of 50 files")
	untouched := filepath.Join(nodeHome(w, "dev", 0), "sky_workdir/f2")
	before, err := os.Stat(untouched)
	require.NoError(t, err)

	r = w.Run("exec", "dev", "--workdir", "project", "true")
	require.Contains(t, r.Stderr, "Uploaded 0 of 50 files")
	require.Contains(t, r.Stderr, "nothing had changed")

	w.Write("project/f1", "FILE 1\n") // of the same size
	r = w.Run("exec", "dev", "--workdir", "project", "cat f1 f2 result")
	require.Contains(t, r.Stderr, "Uploaded 1 of 50 files, 7 B")
	require.Contains(t, r.Stderr, "sky_workdir: 1 file, 7 B")
	require.Equal(t, []string{"FILE 1", "file 2", "mine"}, printed(r.Stdout))
	after, err := os.Stat(untouched)
	require.NoError(t, err)
	require.True(t, os.SameFile(before, after))
}

func TestGitWorkdir(t *testing.T) {
	w := newWorld(t)
	repo := filepath.Dir(w.Write("repo/version", "one\n"))
	commit(w, repo)
	w.Spawn(w.Command("git", "-C", repo, "tag", "v1")).Exits(0)
	w.Write("repo/version", "two\n")
	commit(w, repo)
	w.Write("repo/version", "not committed\n")
	w.Write("task.yaml", "workdir:\n  url: file://"+repo+"\n  ref: v1\nrun: cat version\n")

	require.Equal(t, []string{"one"}, printed(w.Run(launch("dev", "task.yaml")...).Stdout))
	require.Equal(t, []string{"two"}, printed(w.Run("exec", "dev", "task.yaml", "--git-ref", "main").Stdout))
	require.Contains(t, w.Exits(1, "exec", "dev", "task.yaml", "--git-ref", "no-such-ref").Stderr, "no-such-ref")
	require.Len(t, harness.JSON[[]rest.Job](w, "queue", "dev"), 2)
}

func TestFilesFromWindowsRunLikeCleanOnes(t *testing.T) {
	w := newWorld(t)
	const clean = "envs:\n  WORD: &word naïve 日本 🚀\n  SAME: *word\nrun: |\n  if true; then\n    echo \"$WORD\" \\\n      \"$SAME\"\n  fi\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, text := range map[string]string{
		"clean": clean, "crlf": crlf, "bom": "\ufeff" + crlf, "utf16le": wide(binary.LittleEndian), "utf16be": wide(binary.BigEndian),
	} {
		r := w.Run(launch("dev", w.Write(name+".yaml", text))...)
		require.Equal(t, []string{"naïve 日本 🚀 naïve 日本 🚀"}, printed(r.Stdout), name)
	}
}

func TestServersEnvironmentStaysWithIt(t *testing.T) {
	w := newWorld(t)
	w.Setenv("AWS_SECRET_ACCESS_KEY", "of-whoever-started-the-server")
	r := w.Run(launch("dev", "env")...)
	require.Contains(t, r.Stdout, "SKYPILOT_NODE_RANK=0")
	require.NotContains(t, r.Stdout, "of-whoever-started-the-server")
	require.NotContains(t, r.Stdout, "ALOFT_PORT")
}
