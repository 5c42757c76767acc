package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

func TestThreeNodesSetUpAndRun(t *testing.T) {
	c := newCluster(t, 3)
	const bashrc = "export FROM_RC=user GREETING=overridden\ncd /\n"
	write(t, filepath.Join(c.login, ".bashrc"), bashrc)
	write(t, filepath.Join(c.login, "notes"), "mine")
	id := c.submit(agentapi.Job{
		TaskID: "sky-1", User: "ada", GPUs: 0.5,
		Envs:    map[string]string{"GREETING": "it's $(plain) `text`"},
		Secrets: map[string]string{"TOKEN": "hunter2-token"},
		Setup: `echo 'export FROM_SETUP=yes' >> ~/.bashrc
echo $SKYPILOT_SETUP_NODE_RANK $SKYPILOT_SETUP_NODE_IPS $SKYPILOT_SETUP_NUM_GPUS_PER_NODE $CUDA_VISIBLE_DEVICES`,
		Run: `false
echo $SKYPILOT_NODE_RANK/$SKYPILOT_NUM_NODES $SKYPILOT_NODE_IPS $SKYPILOT_NUM_GPUS_PER_NODE $CUDA_VISIBLE_DEVICES
echo $SKYPILOT_INTERNAL_JOB_ID $SKYPILOT_TASK_ID $SKYPILOT_USER $SKYPILOT_CLUSTER_INFO $PYTHONUNBUFFERED $INHERITED >&2
echo "$GREETING" $FROM_RC $FROM_SETUP "${PWD#"$HOME"}" $(cat ~/notes "$ALOFT_LOGIN_HOME/notes" -) $TOKEN ${#TOKEN}`,
	})
	var want []string
	for rank, prefix := range []string{"(head, rank=0, pid=N) ", "(worker1, rank=1, pid=N, ip=127.0.0.2) ", "(worker2, rank=2, pid=N, ip=127.0.0.3) "} {
		want = append(want,
			fmt.Sprintf("(setup pid=N%s) %d 127.0.0.1 127.0.0.2 127.0.0.3 1 4,6\n", []string{"", ", ip=127.0.0.2", ", ip=127.0.0.3"}[rank], rank),
			fmt.Sprintf("%s%d/3 127.0.0.1 127.0.0.2 127.0.0.3 1 4\n", prefix, rank),
			prefix+`1 sky-1 ada {"cluster_name":"demo","cloud":"Local","region":"here","zone":null} 1 yes`+"\n",
			prefix+"it's $(plain) `text` user yes /sky_workdir minemine <redacted> 13\n")
	}
	require.ElementsMatch(t, append(want, ""), strings.SplitAfter(masked(c.succeed(id)), "\n"))
	require.Equal(t, []string{"1 PENDING", "1 SETTING_UP", "1 RUNNING", "1 SUCCEEDED"}, c.story())
	require.Equal(t, []int{0, 0, 0}, c.result(id).ExitCodes)
	require.Equal(t, bashrc, read(t, filepath.Join(c.login, ".bashrc")))
	for _, n := range c.nodes {
		out, _ := exec.Command("grep", "-rl", "hunter2", n.config.StateDir, n.config.Home).CombinedOutput()
		require.Empty(t, string(out))
	}
}

func TestFirstFailureEndsTheOtherRanks(t *testing.T) {
	c := newCluster(t, 3)
	e := c.result(c.submit(agentapi.Job{Run: `[ $SKYPILOT_NODE_RANK = 1 ] && exit 7; trap 'exit 0' TERM; sleep 600`}))
	require.Equal(t, domain.JobFailed, e.Status)
	require.Equal(t, []int{137, 7, 137}, e.ExitCodes)
	require.Equal(t, 7, *e.ExitCode)

	id := c.submit(agentapi.Job{Setup: "[ $SKYPILOT_SETUP_NODE_RANK = 2 ] || sleep 600\nno-such-command", Run: "echo ran", NumNodes: 1})
	e = c.result(id)
	require.Equal(t, domain.JobFailedSetup, e.Status)
	require.Equal(t, []int{137, 137, 127}, e.ExitCodes)
	require.NotContains(t, c.log(id), "ran")
}

func TestQueueIsFirstInFirstOut(t *testing.T) {
	c := newCluster(t, 1)
	const show = `echo "[$CUDA_VISIBLE_DEVICES]"; `
	first := c.submit(agentapi.Job{Name: "train", GPUs: 1, Run: show + gate})
	second := c.submit(agentapi.Job{GPUs: 2, Run: show})
	third := c.submit(agentapi.Job{GPUs: 1, Run: show})
	fourth := c.submit(agentapi.Job{Run: show})
	require.Equal(t, []string{"1 PENDING", "1 RUNNING", "2 PENDING", "3 PENDING", "4 PENDING"}, c.story())
	require.NoError(t, c.head.Cancel(c.ctx, []int{second, second, 99}))
	require.Equal(t, domain.JobCancelled, c.result(second).Status)
	require.Equal(t, "(task, pid=N) [6]\n", masked(c.succeed(third)))
	require.Equal(t, "(task, pid=N) []\n", masked(c.succeed(fourth)))
	c.open()
	require.Equal(t, "(train, pid=N) [4]\n", masked(c.succeed(first)))

	before := c.story()
	require.NoError(t, c.head.Submit(c.ctx, agentapi.Submission{Job: &agentapi.Job{ID: first, NumNodes: 1, Run: "true"}}))
	require.Equal(t, before, c.story())
	require.Empty(t, c.succeed(c.submit(agentapi.Job{})))
}

func TestBadSubmissionsChangeNothing(t *testing.T) {
	c := newCluster(t, 2)
	for _, test := range []struct {
		job  agentapi.Job
		kind domain.ErrorKind
		says string
	}{
		{agentapi.Job{ID: 1, NumNodes: 3}, domain.ErrMismatch, "has 2 nodes with 2 CPUs and 2 GPUs"},
		{agentapi.Job{ID: 1, NumNodes: 1, GPUs: 1e300}, domain.ErrMismatch, "GPUs"},
		{agentapi.Job{ID: 1}, domain.ErrInvalid, "node count"},
		{agentapi.Job{ID: 1, NumNodes: 1, Run: "a\x00"}, domain.ErrInvalid, "NUL"},
		{agentapi.Job{ID: 1, NumNodes: 1, Envs: map[string]string{"a;b": ""}}, domain.ErrInvalid, "a;b"},
		{agentapi.Job{ID: 1, NumNodes: 1, Secrets: map[string]string{"BIG": strings.Repeat("x", 128<<10)}}, domain.ErrTooLarge, "BIG"},
	} {
		err := c.head.Submit(c.ctx, agentapi.Submission{Job: &test.job, Autostop: &domain.Autostop{Enabled: true}})
		require.Equal(t, test.kind, domain.KindOf(err), err)
		require.ErrorContains(t, err, test.says)
	}
	require.Equal(t, domain.ErrInvalid, domain.KindOf(c.nodes[1].Submit(c.ctx, agentapi.Submission{})))
	require.Empty(t, c.story())
	c.succeed(c.submit(agentapi.Job{Run: "true"}))
}

func TestScriptLargerThanAnArgument(t *testing.T) {
	c := newCluster(t, 2)
	log := c.succeed(c.submit(agentapi.Job{Run: strings.Repeat("# it's only padding\n", 50_000) + "echo done"}))
	require.Equal(t, 2, strings.Count(log, ") done\n"))
}

func TestUnfinishedLineShowsUp(t *testing.T) {
	c := newCluster(t, 1)
	id := c.submit(agentapi.Job{Run: "printf working; " + gate + "; printf ' done'"})
	c.awaitLog(id, "working", 1)
	c.open()
	require.Equal(t, "(task, pid=N) working done\n", masked(c.succeed(id)))
}

func TestWithoutBash(t *testing.T) {
	bin := t.TempDir()
	for _, name := range []string{"sh", "cat"} {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	c := newCluster(t, 1, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "PATH="+bin) })
	write(t, filepath.Join(c.login, ".bashrc"), "only_bash=(a b)\n")
	log := c.succeed(c.submit(agentapi.Job{Run: "echo rank $SKYPILOT_NODE_RANK"}))
	require.Contains(t, log, "no bash")
	require.Contains(t, log, ") rank 0\n")
}

func TestAutostopEndsTheCluster(t *testing.T) {
	c := newCluster(t, 3)
	require.NoError(t, c.head.Submit(c.ctx, agentapi.Submission{
		Job:      &agentapi.Job{ID: 1, NumNodes: 3, Run: "echo hello"},
		Autostop: &domain.Autostop{Enabled: true, Down: true},
	}))
	for _, n := range c.nodes {
		c.awaitExit(n)
		require.True(t, n.cmd.ProcessState.Success())
	}
	require.Equal(t, []string{"1 PENDING", "1 RUNNING", "1 SUCCEEDED", "released"}, c.story())
	require.True(t, c.events()[3].Down)
}

func TestSync(t *testing.T) {
	c := newCluster(t, 2)
	worker := c.nodes[1]
	write(t, filepath.Join(c.login, ".config/tool/theirs"), "theirs\n")
	write(t, filepath.Join(c.login, ".config/other/kept"), "kept\n")
	write(t, filepath.Join(c.login, "data/sub/a"), "the user's\n")
	write(t, filepath.Join(c.login, ".netrc"), "the user's\n")
	listing := func() string {
		out, err := exec.Command("grep", "-r", "", c.login).Output()
		require.NoError(t, err)
		return string(out)
	}
	before := listing()
	src := t.TempDir()
	write(t, filepath.Join(src, "sub/a"), "synced\n")
	write(t, filepath.Join(src, "big"), strings.Repeat("x", 8<<20))
	sync := func(from, dest string) (agentapi.Sent, error) {
		source, err := filesync.Scan(c.ctx, filepath.Join(src, from), filesync.ScanOptions{})
		require.NoError(t, err)
		return worker.Sync(c.ctx, dest, source.Tree, func(w io.Writer, want filesync.Want) error { return source.WriteContents(w, want, nil) })
	}

	sent, err := sync(".", "~/sky_workdir")
	require.NoError(t, err)
	require.Equal(t, agentapi.Sent{Files: 2, Bytes: 8<<20 + 7}, sent)
	sent, err = sync(".", ".")
	require.NoError(t, err)
	require.Zero(t, sent)
	for _, pair := range [][2]string{
		{"sub/a", "~/.config/tool/ours"}, {"sub/a", "~/.netrc"}, {"sub/a", filepath.Join(c.shared, "new/a")},
		{"sub/a", "~/data/first"}, {".", "~/data"}, // the second meets the links that the first made
	} {
		_, err = sync(pair[0], pair[1])
		require.NoError(t, err, pair)
	}
	c.succeed(c.submit(agentapi.Job{Run: `[ $SKYPILOT_NODE_RANK = 0 ] ||
cat sub/a ~/.config/tool/{ours,theirs} ~/.config/other/kept ~/.netrc ~/data/sub/a "$SHARED/new/a" > "$SHARED/seen"`}))
	require.Equal(t, "synced\nsynced\ntheirs\nkept\nsynced\nsynced\nsynced\n", read(t, filepath.Join(c.shared, "seen")))
	require.Equal(t, before, listing())

	for _, dest := range []string{"", "~/../out", "../../out", "~ada/x", filepath.Join(c.shared, "seen/below")} {
		_, err = sync(".", dest)
		require.NotEmpty(t, domain.KindOf(err), "%s: %v", dest, err)
	}
	source, err := filesync.Scan(c.ctx, src, filesync.ScanOptions{})
	require.NoError(t, err)
	expired := domain.Errorf(domain.ErrNotFound, "the upload has expired")
	_, err = worker.Sync(c.ctx, "elsewhere", source.Tree, func(io.Writer, filesync.Want) error { return expired })
	require.ErrorIs(t, err, expired)
}
