//go:build sites

package e2e_test

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

// The site's two GPU nodes have different models, so the task asks by count.
const gpuTask = `
num_nodes: 2
workdir: .
resources: {infra: slurm/hpc/gpu, accelerators: "GPU:2"}
secrets: {TOKEN: null}
setup: echo "setup on $(hostname)"
run: |
  echo "rank $SKYPILOT_NODE_RANK on $(hostname) as $(id -un), GPUs $CUDA_VISIBLE_DEVICES, $(cat data.txt), $TOKEN"
  if [ "$SKYPILOT_NODE_RANK" = 0 ]; then echo "srun reached" $(srun --ntasks=2 --nodes=2 hostname | sort); fi
`

func TestTwoNodeGPUTask(t *testing.T) {
	ways := map[string]int{"key": site.PortKey, "jump": site.PortJump, "totp": site.PortTOTP}
	for _, path := range []string{"tcp", "tcp blocked"} {
		for way, port := range ways {
			t.Run(way+", "+path, func(t *testing.T) {
				l := newLab(t, port)
				if path != "tcp" {
					l.site.BlockNodes()
				}
				l.Write("data.txt", "synced")
				l.Write("task.yaml", gpuTask)
				args := []string{"launch", "-y", "-v", "-c", "train", "--secret", "TOKEN=hunter2-hunter2", "task.yaml"}
				var shown string
				if port == site.PortTOTP {
					p, code := l.withCode(args...)
					shown = p.Exits(0).Stdout
					require.Equal(t, 1, strings.Count(shown, codePrompt))
					require.NotContains(t, shown, code)
				} else {
					result := l.Run(args...)
					shown = result.Stdout + result.Stderr
				}
				for _, line := range []string{
					"setup on c2", "setup on c3", "srun reached c2 c3", "sbatch ",
					"rank 0 on c2 as " + l.user.Name + ", GPUs 0,1, synced, <redacted>",
					"rank 1 on c3 as " + l.user.Name + ", GPUs 0,1, synced, <redacted>",
				} {
					require.Contains(t, shown, line)
				}
				_, err := l.site.Try("login", "grep", "-rq", "hunter2-hunter2", l.user.Home, "/var/lib/slurm")
				require.Error(t, err, "the secret is on the site's disk")

				require.Equal(t, "c3\n", l.Run("ssh", "train-worker1", "--", "hostname").Stdout)
				require.Contains(t, l.Exits(domain.ExitFailed, "exec", "train", "exit 7").Stderr, "exit code 7")
				steps := l.site.Exec("login", "squeue", "--steps", "--noheader", "--user", l.user.Name, "--format", "%j")
				require.Equal(t, path != "tcp", strings.Contains(steps, "aloft-pipe"), steps)

				seen := l.Scrape()
				require.Positive(t, seen.Sum("aloft_scheduler_call_seconds_count", "scheduler=slurm", "call=sbatch", "outcome=ok"))
				require.Equal(t, path != "tcp", seen.Sum("aloft_scheduler_call_seconds_count", "call=srun") > 0)
				require.EqualValues(t, 1, seen.Sum("aloft_launch_phase_seconds_count", "phase=nodes", "infra=slurm"))
				require.EqualValues(t, 1, seen.Sum("aloft_links_up"))
				require.EqualValues(t, 1, seen.Sum("aloft_link_logins_total", "outcome=ok"))
				require.Zero(t, seen.Sum("aloft_links_needing_login"))
				require.Regexp(t, `request=[0-9a-f-]{36} job=1 stage=run node=1`, l.site.Exec("login", "grep", "-rhI", "a script has started", l.user.Home+"/.aloft"))

				l.Run("down", "-y", "train")
				require.Empty(t, l.site.Exec("login", "find", l.user.Home, "-name", "data.txt"))
			})
		}
	}
}

func TestAJobRunsAndFreesItsNodesWhileTheServerIsDown(t *testing.T) {
	l := newLab(t, site.PortKey)
	free := l.fill()
	l.Write("data.txt", "synced")
	launch := l.Start("launch", "-c", "night", "--infra", "slurm/hpc/main", "--workdir", ".", "--down",
		`echo ran >>"$ALOFT_LOGIN_HOME/runs"; cat data.txt; echo; seq 3; exit 7`)
	launch.ExpectStderr("Waiting for nodes: Resources")
	require.Equal(t, "Resources", l.Cluster("night").Notice)
	require.Contains(t, l.Exits(1, "cancel", "night", "1").Stderr, "still waiting for its nodes")

	l.KillServer()
	free()
	l.Until("the job to run and end", func() bool { return l.read("runs") != "" && l.squeue("%i") == "" })

	l.StartServer()
	result := launch.Exits(domain.ExitFailed)
	require.Regexp(t, `^\(sky-cmd, pid=\d+\) synced\n.* 1\n.* 2\n.* 3\n$`, result.Stdout)
	require.Equal(t, new(7), l.Job("night", 1).ExitCode)
	require.Equal(t, "ran\n", l.read("runs"))
	l.AwaitCluster("night", "")
}

func TestAWaitingJobKeepsItsPlaceOverARestart(t *testing.T) {
	l := newLab(t, site.PortKey)
	free := l.fill()
	launch := l.Start("launch", "-c", "patient", "--infra", "slurm/hpc/main", `echo "job $SLURM_JOB_ID"`)
	launch.ExpectStderr("Waiting for nodes")
	id := l.squeue("%i")
	time.Sleep(soak())
	l.KillServer()
	l.StartServer()

	doomed := l.Start("launch", "-c", "doomed", "--infra", "slurm/hpc/main", "echo never")
	doomed.ExpectStderr("Waiting for nodes")
	l.Run("down", "-y", "doomed")
	require.Empty(t, doomed.Exits(1).Stdout)
	require.Equal(t, id, l.squeue("%i"))

	free()
	require.Contains(t, launch.Exits(0).Stdout, "job "+id+"\n")
}

func TestOneCopyRunsWhenSbatchsReplyIsLost(t *testing.T) {
	t.Parallel()
	const once = `echo "$SLURM_JOB_ID" >>"$ALOFT_LOGIN_HOME/runs"`
	check := func(l *lab) {
		require.Equal(l.t, l.squeue("%i")+"\n", l.read("runs"), "one job, which ran once")
		require.Equal(l.t, domain.JobSucceeded, l.Job("once", 1).Status)
	}
	t.Run("sbatch fails after submitting", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		l.wrapSbatch("/usr/bin/sbatch \"$@\" >/dev/null\necho 'sbatch: error: Socket timed out on send/recv operation' >&2\nexit 1\n")
		l.Run("launch", "-c", "once", "--infra", "slurm", once)
		check(l)
	})
	t.Run("the server is killed before the reply", func(t *testing.T) {
		l := sharingLab(t, site.PortKey)
		l.wrapSbatch("case \"$*\" in *--test-only*) exec /usr/bin/sbatch \"$@\";; esac\n/usr/bin/sbatch \"$@\" >/dev/null\necho >>~/submitted\nexec sleep 600\n")
		launch := l.Start("launch", "-c", "once", "--infra", "slurm", once)
		l.Until("sbatch to submit", func() bool { return l.read("submitted") != "" })
		l.KillServer()
		l.StartServer()
		launch.Exits(0)
		require.Equal(t, "\n", l.read("submitted"))
		check(l)
	})
}

func TestALostAllocationKeepsItsFiles(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	launch := l.Start("launch", "-c", "dev", "--infra", "slurm", "echo kept >~/note; echo started; sleep 600")
	launch.Expect("started")
	l.site.Exec("login", "scancel", l.squeue("%i"))
	launch.Exits(domain.ExitFailed)
	l.Until("the loss to be recorded", func() bool { return strings.Contains(l.Cluster("dev").LastEvent, "CANCELLED") })
	require.Equal(t, domain.ClusterInit, l.Cluster("dev").Status)
	require.Equal(t, domain.JobFailedDriver, l.Job("dev", 1).Status, "what the signal made the task exit with is not its result")

	l.Run("start", "dev")
	require.Contains(t, l.Run("exec", "dev", "cat ~/note").Stdout, "kept")
	l.Run("stop", "dev")
	l.awaitFreeNodes()
}

func TestFailoverFromSlurmToLocal(t *testing.T) {
	l := newLab(t, site.PortKey)
	l.Config("slurm: {provision_timeout: 1}\n")
	l.fill()
	l.Write("task.yaml", "resources: {ordered: [{infra: slurm/hpc/gpu}, {infra: local}]}\nrun: echo \"$SKYPILOT_CLUSTER_INFO\"\n")
	result := l.Run("launch", "-c", "either", "task.yaml")
	require.Contains(t, result.Stderr, "No nodes on slurm/hpc/gpu")
	require.Contains(t, result.Stdout, `"Local"`)
	require.Equal(t, domain.JobSucceeded, l.Job("either", 1).Status)
	require.Empty(t, l.squeue("%i"))
}

func TestBadInputRunsNothing(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	const command = `touch "$ALOFT_LOGIN_HOME/ran"`
	for cause, flags := range map[string][]string{
		"there is no Slurm site": {"--infra", "slurm/nowhere"},
		"main":                   {"--infra", "slurm/hpc/nosuch"}, // it lists the partitions
		"H100":                   {"--infra", "slurm", "--gpus", "B200"},
		"neither Pyxis":          {"--infra", "slurm", "--image-id", "docker:ubuntu"},
		"cluster name":           {"--infra", "slurm", "-c", "a;touch ran"},
		"line break":             {"--infra", "slurm", "--config", `slurm.sbatch_options.comment="a\n#SBATCH --wrap=id"`},
		"Invalid feature":        {"--infra", "slurm/hpc/main", "--config", "slurm.sbatch_options.constraint=$(touch ran)"},
	} {
		result := l.Try(append(append([]string{"launch"}, flags...), command)...)
		require.NotZero(t, result.Code, result)
		require.Contains(t, result.Stderr, cause)
	}
	require.Empty(t, harness.JSON[[]rest.Cluster](l.World, "status"))
	require.Empty(t, l.squeue("%i"))
	require.Empty(t, l.site.Exec("login", "find", l.user.Home, "-name", "ran"))

	l.StopServer()
	key, err := seal.LoadKey(filepath.Join(l.AloftHome, "secret.key"))
	require.NoError(t, err)
	db, err := store.Open(t.Context(), filepath.Join(l.AloftHome, "aloft.db"), key)
	require.NoError(t, err)
	require.NoError(t, db.ForgetHostKey(t.Context(), l.site.Login))
	_, err = db.RecordHostKey(t.Context(), l.site.Login, l.site.Exec("bastion", "ssh-keygen", "-y", "-f", "/etc/ssh/site_host_key"))
	require.NoError(t, errors.Join(err, db.Close()))
	require.Regexp(t, "host key .* changed.*aloft host-keys forget "+l.site.Login, l.Exits(1, "launch", "--infra", "slurm", command).Stderr)
	l.Run("host-keys", "forget", l.site.Login)
	l.Run("login", "hpc")
	require.Contains(t, l.Run("host-keys", "list").Stdout, "SHA256:")
}

func TestCheckAndGPUs(t *testing.T) {
	l := newLab(t, site.PortKey)
	require.Contains(t, l.Run("check", "slurm").Stdout, "slurm/hpc: Slurm 22.05")
	require.Contains(t, l.Run("launch", "-c", "one", "--infra", "slurm/hpc/gpu", "--gpus", "h100:3", `echo "$CUDA_VISIBLE_DEVICES"`).Stdout, " 0,1,2\n")
	require.Regexp(t, `slurm/hpc +H100 +1, 2, 4 +1 of 4`, l.Run("show-gpus").Stdout)

	ask := func(method, path string, body any, headers ...string) string {
		reply := l.Call(method, path, body, append(headers, rest.HeaderPrefer, rest.PreferWait)...)
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		return reply.Body
	}
	require.JSONEq(t, `[["hpc", [["A100", [1, 2], 2, 2], ["H100", [1, 2, 4], 4, 1]]]]`, ask("POST", "/slurm_gpu_availability", nil))
	require.JSONEq(t, `[["hpc", [["H100", [1, 2, 4], 4, 1]], null]]`,
		ask("POST", "/slurm_gpu_availability", rest.SlurmBody{QuantityFilter: 3}, rest.HeaderAPIVersion, "53"))
	nodes := ask("GET", "/slurm_node_info", nil)
	require.JSONEq(t, nodes, ask("POST", "/slurm_node_info", rest.SlurmBody{Site: "hpc"}))
	require.Contains(t, nodes, `{"node_name":"c2","slurm_cluster_name":"hpc","partition":"main,gpu,scavenge","node_state":"mix",`+
		`"gpu_type":"H100","total_gpus":4,"free_gpus":1,"vcpu_count":32,"memory_gb":64}`)
}
