//go:build sites

package slurm

import (
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/infra"
)

const held = "config: {slurm: {sbatch_options: {hold: true}}}\n"

func TestTaskBehavesAsInItsOwnBatchScript(t *testing.T) {
	w := sharingWorld(t)
	w.settings(`{tmpdir: /tmp/$USER-scratch}`)
	w.asUser(`cat >>.bashrc <<'END'
echo 4711; echo 815 >&2
export MINE=kept SBATCH_ARRAY_INX=0-3 SBATCH_WAIT=1 SBATCH_EXPORT=NONE SQUEUE_PARTITION=none SINFO_PARTITION=none SLURM_CLUSTERS=other
END`)
	w.asUser(`echo '[ -z "$SLURM_JOB_ID" ] || unset SLURM_CLUSTERS' >>.bashrc`)
	o := w.order(`
num_nodes: 2
resources: {infra: slurm/hpc/gpu, accelerators: "GPU:2"}
secrets: {TOKEN: hunter2-hunter2}
config: {slurm: {sbatch_options: {comment: "a b'; $(touch ~/pwned) --hold", mem: 1G}}}
run: |
  echo "on $(hostname)=$SLURMD_NODENAME gpus=$CUDA_VISIBLE_DEVICES step=${SLURM_STEP_ID-none} cpus=$SLURM_CPUS_PER_TASK $MINE $(cat data) $TMPDIR ${#TOKEN}"
  cat /proc/*/environ >~/environ.$SKYPILOT_NODE_RANK 2>/dev/null
  [ $SKYPILOT_NODE_RANK = 1 ] || srun sh -c 'echo "step on $(hostname) with $CUDA_VISIBLE_DEVICES"'`)

	disk, err := w.site().(infra.Stager).Stage(w.ctx, o.Allocation)
	require.NoError(t, err)
	w.write("work/data", "staged")
	scan, err := filesync.Scan(w.ctx, filepath.Join(w.home, "work"), filesync.ScanOptions{})
	require.NoError(t, err)
	contents := func(out io.Writer, want filesync.Want) error { return scan.WriteContents(out, want, func(int64) {}) }
	_, err = disk.Sync(w.ctx, "~/sky_workdir", scan.Tree, contents)
	require.NoError(t, err)
	_, err = disk.Sync(w.ctx, "/tmp/data", scan.Tree, contents)
	require.ErrorContains(t, err, "would not see it")

	log := w.output(w.reach(w.create(o), domain.AllocationRunning))
	for _, node := range []string{"c2", "c3"} {
		require.Contains(t, log, fmt.Sprintf("on %s=%[1]s gpus=0,1 step=none cpus=8 kept staged /tmp/%s-scratch 15", node, w.user.Name))
		require.Contains(t, log, "step on "+node+" with 0,1")
	}
	require.Equal(t, w.Addr("c3"), o.Nodes[1].IP)
	require.Equal(t, "a b'; $(touch ~/pwned) --hold|32G", w.queue("%k|%m"))
	require.Contains(t, w.logged(), "The sbatch option mem is ignored")
	seed := hex.EncodeToString(o.Seed)
	require.NotContains(t, w.logged(), seed)
	require.Empty(t, w.asUser(`test ! -e pwned; grep -rlF "$1" .aloft/slurm || true; grep -rl hunter2 .aloft/slurm/*/allocations || true`, seed))

	w.down(o)
	w.awaitEmptyQueue()
	require.Contains(t, w.Exec("login", "scontrol", "show", "job", o.Handle), "JobState=COMPLETED")
	require.Empty(t, w.asUser("ls .aloft/slurm"))
	require.Equal(t, 1, strings.Count(w.logged(), "--job-name="))
	require.NotContains(t, w.logged(), "scancel")
}

func TestJobRunsAndFreesItsNodesWithNobodyConnected(t *testing.T) {
	w := sharingWorld(t)
	o := w.order(held + "num_nodes: 2\nrun: echo alone; exit 7")
	o.Submission.Autostop = &domain.Autostop{Enabled: true, Down: true}
	w.create(o)
	w.until(o, func(seen domain.Observation) bool { return seen.Reason == "JobHeldUser" })
	w.restart()
	w.Exec("login", "scontrol", "release", o.Handle)
	w.awaitEmptyQueue()

	w.wrap("squeue", "exit 1") // the job's own records must do
	w.reach(o, domain.AllocationEnded)
	require.Len(t, o.Nodes, 2)
	require.NoError(t, w.site().Release(w.ctx, o.Allocation))
	remains, err := w.site().Remains(w.ctx, o.Allocation)
	require.NoError(t, err)
	code, log := w.result(remains)
	require.Equal(t, 7, code)
	require.Contains(t, log, "alone")
}

const countRuns = "run: echo ran >>$ALOFT_LOGIN_HOME/runs"

func TestLostReplyLeavesOneJob(t *testing.T) {
	w := sharingWorld(t)
	w.wrap("sbatch", `$real "$@" >/dev/null; echo $RANDOM; echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1`)
	o := w.order(held + countRuns)
	var creates errgroup.Group
	for range 4 {
		creates.Go(func() error { _, err := w.site().Create(w.ctx, *o); return err })
	}
	require.NoError(t, creates.Wait())
	w.restart()
	w.create(o)
	require.Equal(t, o.Handle, w.queue("%A"))

	// Only its tag can find the job of an allocation whose handle was never recorded.
	w.restart()
	o.Observation = domain.Observation{State: domain.AllocationCreating}
	w.down(o)
	w.awaitEmptyQueue()
	w.asUser("test ! -e runs")
}

func TestTwinsRunNothing(t *testing.T) {
	w := sharingWorld(t)
	w.wrap("sbatch", `$real --hold "$@"; $real "$@" >/dev/null; $real "$@" >/dev/null; echo "sbatch: error: no harm" >&2`)
	o := w.create(w.order(countRuns))
	waiting := o.Handle
	w.output(w.reach(o, domain.AllocationRunning))
	require.NotEqual(t, waiting, o.Handle)
	w.restart()
	w.until(o, func(domain.Observation) bool { return !strings.Contains(w.queue("%T"), "PENDING") })
	require.Equal(t, domain.AllocationRunning, o.State)
	require.Eventually(t, func() bool { return w.queue("%A") == o.Handle }, patience, 50*time.Millisecond)
	require.Equal(t, "ran", w.asUser("cat runs"))
	w.down(o)
}

func TestRefusals(t *testing.T) {
	w := sharingWorld(t)
	_, err := w.site().Create(w.ctx, *w.order("config: {slurm: {sbatch_options: {reservation: nope}}}"))
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	require.ErrorContains(t, err, "Requested reservation is invalid")
	_, err = w.site().Create(w.ctx, *w.order("config: {slurm: {sbatch_options: {no-such-thing: 1}}}"))
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	require.ErrorContains(t, err, "no-such-thing")

	for yaml, want := range map[string]string{
		"resources: {infra: slurm/moon}":                  "~/.slurm/config has: hpc",
		"resources: {infra: slurm/hpc/big}":               "main (default), gpu, scavenge",
		"resources: {accelerators: V100}":                 "H100:4",
		"{num_nodes: 2, resources: {accelerators: H100}}": "fits 2 such nodes",
		"resources: {image_id: \"docker:ubuntu\"}":        "neither Pyxis nor Apptainer",
		"config: {slurm: {sbatch_options: {arr: 1-2}}}":   "short for array",
	} {
		_, err := w.offers(yaml)
		require.NotEmpty(t, domain.KindOf(err), yaml)
		require.ErrorContains(t, err, want)
	}

	w.wrap("sbatch", `echo "sbatch: error: Batch job submission failed: Unable to contact slurm controller (connect failure)" >&2; exit 1`)
	o := w.order("run: 'true'")
	_, err = w.site().Create(w.ctx, *o)
	require.ErrorContains(t, err, "Unable to contact")
	require.Empty(t, domain.KindOf(err))
	require.Empty(t, w.queue("%A"))
	w.asUser("rm bin/sbatch")
	w.down(w.reach(w.create(o), domain.AllocationRunning))
}

func TestAJobStaysOnItsClusterOfAFederation(t *testing.T) {
	w := sharingWorld(t)
	w.wrap("scontrol", `case $2 in
		federation) printf '%s\n' 'Federation: lab' 'Self:       east:login:6817 ID:1 FedState:ACTIVE Features:' ;;
		*) $real "$@" | sed 's|accounting_storage/none|accounting_storage/slurmdbd|' ;;
	esac`)
	w.wrap("sbatch", `[ "$1" = --clusters=east ] || { echo "sbatch: error: a sibling has the job" >&2; exit 1; }; shift; exec $real "$@"`)
	w.down(w.launch("name: federated"))
}

func TestTasksShareTheCPUsOfTheirGPUs(t *testing.T) {
	w := newWorld(t)
	o := w.launch(`{resources: {accelerators: 'H100:2', cpus: 8}, config: {slurm: {sbatch_options: {ntasks_per_gpu: 2}}},
		run: 'echo cpus=$SLURM_JOB_CPUS_PER_NODE gpus=$CUDA_VISIBLE_DEVICES tasks=$(srun echo | wc -l)'}`)
	require.Contains(t, w.output(o), "cpus=8 gpus=0,1 tasks=4")
	w.down(o)
}

func TestMemoryFlagFallsBack(t *testing.T) {
	w := sharingWorld(t)
	w.wrap("sbatch", `case "$*" in *--mem=*) echo "sbatch: error: --mem is not allowed here; use --mem-per-cpu" >&2; exit 1; esac; exec $real "$@"`)
	for range 2 {
		o := w.create(w.order(held + "resources: {cpus: 2, memory: 0.5}"))
		require.Contains(t, w.Exec("login", "scontrol", "show", "job", o.Handle), "MinMemoryCPU=256M")
	}
	require.Equal(t, 1, strings.Count(w.logged(), "--mem=512M"))
}

func TestWaitingEndsOnlyForAReason(t *testing.T) {
	w := sharingWorld(t)
	short := w.partition("Nodes=c1", "MaxTime=10", "Hidden=YES")
	o := w.create(w.order(held + "resources: {infra: slurm/hpc/" + short + "}"))
	require.Equal(t, "10:00", w.Exec("login", "squeue", "-h", "-j", o.Handle, "-o", "%l"))
	w.until(o, func(seen domain.Observation) bool { return seen.Reason == "JobHeldUser" })

	w.wrap("squeue", `echo "slurm_load_jobs error: Unable to contact slurm controller" >&2; exit 1`)
	w.settings("{provision_timeout: 0}")
	require.Eventually(t, func() bool {
		_, err := w.site().Observe(w.ctx, []domain.Allocation{o.Allocation})
		return err != nil && strings.Contains(err.Error(), "Unable to contact")
	}, patience, 50*time.Millisecond)
	w.asUser("rm bin/squeue")
	w.restart()
	require.Contains(t, w.reach(o, domain.AllocationEnded).Reason, "provision_timeout")

	w.settings("{}")
	o = w.create(w.order("{resources: {infra: slurm/hpc/" + short + "}, config: {slurm: {sbatch_options: {time: '1:00:00', qos: any}}}}"))
	require.Contains(t, w.reach(o, domain.AllocationEnded).Reason, "PartitionTimeLimit; set a shorter `time`")
	require.Empty(t, w.queue("%A"))
}

func TestEndsAreInSlurmsWords(t *testing.T) {
	w := newWorld(t)
	// Each ends a running job. A broken connection to the head is what prompts a look.
	for want, end := range map[string]func(o *infra.Order){
		"ended as CANCELLED": func(o *infra.Order) { w.Exec("login", "scancel", o.Handle) },
		"ended as FAILED": func(o *infra.Order) {
			pid := w.asUser(`sed 's/.*"pid":\([0-9]*\).*/\1/' .aloft/slurm/*/allocations/*/node1/agent.json`)
			w.Exec(o.Nodes[1].Name, "sh", "-c", `kill -KILL "$0"`, pid)
		},
		"ended as PREEMPTED": func(o *infra.Order) {
			w.asUser(`sbatch -p main -w "$1" -c 31 --mem 1G -o /dev/null --wrap true`, o.Nodes[0].Name)
		},
	} {
		o := w.launch("{num_nodes: 2, resources: {infra: slurm/hpc/scavenge}, run: sleep 1000}")
		head := w.agent(o, 0)
		end(o)
		select {
		case <-head.Done():
		case <-w.ctx.Done():
			t.Fatal("the job goes on, and should have", want)
		}
		_, err := w.site().Dial(w.ctx, o.Allocation, 0)
		t.Log("as the watcher would, dialled again:", err)
		require.Contains(t, w.reach(o, domain.AllocationEnded).Reason, want)
		if want != "ended as FAILED" {
			remains, err := w.site().Remains(w.ctx, o.Allocation)
			require.NoError(t, err)
			changes, err := remains.Poll(w.ctx, agentapi.Cursor{}, 0)
			require.NoError(t, err)
			require.Contains(t, fmt.Sprint(changes.Events), "SIGTERM")
		}
		w.down(o)
		w.awaitEmptyQueue()
	}
}

func TestReleaseEndsARunningJob(t *testing.T) {
	w := sharingWorld(t)
	o := w.launch("run: trap '' TERM; sleep 1000")
	require.NoError(t, w.site().Release(w.ctx, o.Allocation))
	require.Empty(t, w.queue("%A"))
	require.NoError(t, w.site().Release(w.ctx, o.Allocation))
}

func TestBlockedNodesAreReachedThroughSrun(t *testing.T) {
	w := sharingWorld(t)
	o := w.launch("{num_nodes: 2, run: 'head -c 3000000 /dev/urandom | base64'}")
	for _, node := range o.Nodes {
		_, port, err := net.SplitHostPort(node.Addr)
		require.NoError(t, err)
		rule := []string{"to", w.Login, "ipproto", "tcp", "sport", port, "blackhole"}
		w.Exec(node.Name, append([]string{"ip", "rule", "add"}, rule...)...)
		t.Cleanup(func() { w.Exec(node.Name, append([]string{"ip", "rule", "del"}, rule...)...) })
	}
	w.wrap("srun", `printf 'noise 12\n34'; exec $real "$@"`)
	require.Greater(t, len(w.output(o)), 8_000_000)
	_, err := w.agent(o, 1).Poll(w.ctx, agentapi.Cursor{}, 0)
	require.NoError(t, err)
	require.Equal(t, 2, strings.Count(w.logged(), "--job-name=aloft-pipe"))
	w.down(o)
}

var rpcLine = regexp.MustCompile(`(?m)^\s*(\S+)\s+\(\s*\d+\) count:(\d+)`)

// calls counts the requests that the controller has had from the user.
func (w *world) calls() int {
	for _, m := range rpcLine.FindAllStringSubmatch(w.Exec("login", "sdiag"), -1) {
		if m[1] == w.user.Name {
			n, _ := strconv.Atoi(m[2])
			return n
		}
	}
	return 0
}

func TestStatusCallsDoNotGrowWithJobs(t *testing.T) {
	w := sharingWorld(t)
	all := []domain.Allocation{w.launch("name: up").Allocation}
	for range 80 {
		all = append(all, w.create(w.order(held)).Allocation)
	}
	observe := func() (settled bool) {
		seen, err := w.site().Observe(w.ctx, all)
		require.NoError(t, err)
		for i := range all {
			all[i].Observation = seen[i]
		}
		return all[len(all)-1].Reason == "JobHeldUser"
	}
	for !observe() {
		w.site().Await(w.ctx, all)
	}
	before, start := w.calls(), time.Now()
	for time.Since(start) < 10*time.Second {
		observe()
		time.Sleep(20 * time.Millisecond) // a watcher that is prompted all the time
	}
	require.Positive(t, before)
	require.LessOrEqual(t, w.calls()-before, int(6*time.Since(start).Minutes()))
}

func TestLaunchThatNeverLoggedInIsUndoneWithoutALogin(t *testing.T) {
	w := sharingWorld(t)
	o := w.order("name: none")
	w.restart()
	require.NoError(t, os.Remove(filepath.Join(w.home, ".slurm", "config")))
	_, err := w.site().Create(w.ctx, *o)
	require.Error(t, err)
	remains, err := w.site().Remains(w.ctx, o.Allocation)
	require.NoError(t, err)
	changes, err := remains.Poll(w.ctx, agentapi.Cursor{}, 0)
	require.NoError(t, err)
	require.Empty(t, changes.Events)
	w.down(o)
}
