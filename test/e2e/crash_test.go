package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// trial is one launch of two nodes, whose server is taken away and brought back.
type trial struct {
	*harness.World
	gate gate
	cli  *harness.Process
	// setup and run go in the middle of the task's scripts.
	setup, run string
	code       int // of the task
	// release lets a held launch go on, together with opening the gate.
	release func()
}

const linesEachHalf = 150

// start launches the task. Each script notes in a ledger that it has started.
func (tr *trial) start(env []string, args ...string) {
	tr.Write("task.yaml", fmt.Sprintf(`
num_nodes: 2
setup: |
  echo setup $SKYPILOT_SETUP_NODE_RANK >> %[1]s
  echo "$SKYPILOT_SETUP_NODE_RANK: setup begins"
  %[2]s
  echo "$SKYPILOT_SETUP_NODE_RANK: setup ends"
run: |
  echo run $SKYPILOT_NODE_RANK >> %[1]s
  for i in $(seq %[4]d); do echo "$SKYPILOT_NODE_RANK: early $i"; done
  %[3]s
  for i in $(seq %[4]d); do echo "$SKYPILOT_NODE_RANK: late $i"; done
  touch %[1]s.$SKYPILOT_NODE_RANK
  until [ -e %[1]s.0 -a -e %[1]s.1 ]; do sleep 0.02; done 2>/dev/null # bash says "Terminated" if the other rank's failure ends the sleep
  exit %[5]d
`, tr.Path("ledger"), tr.setup, tr.run, linesEachHalf, tr.code))
	cmd := tr.Command("aloft", launch("dev", append(args, "task.yaml", "--down")...)...)
	cmd.Env = append(cmd.Env, env...)
	tr.cli = tr.Spawn(cmd)
}

// verify checks that the outage left no trace but lost time.
func (tr *trial) verify(t *testing.T) {
	exit := domain.ExitSucceeded
	if tr.code != 0 {
		exit = domain.ExitFailed
	}
	r := tr.cli.Exits(exit)
	require.Equal(t, []string{"run 0", "run 1", "setup 0", "setup 1"}, fileLines(tr.Path("ledger")), "each script ran once")
	for _, rank := range []string{"0: ", "1: "} {
		want := []string{rank + "setup begins", rank + "setup ends"}
		for _, half := range []string{"early ", "late "} {
			for i := range linesEachHalf {
				want = append(want, fmt.Sprint(rank, half, i+1))
			}
		}
		require.Equal(t, want, slices.DeleteFunc(printed(r.Stdout), func(line string) bool { return !strings.HasPrefix(line, rank) }))
	}
	require.Len(t, lines(r.Stdout), 2*(2+2*linesEachHalf))
	require.Equal(t, r.Stdout, tr.Exits(exit, "logs", "dev", "1").Stdout, "the stored log")

	jobs := harness.Ask[[]rest.Job](tr.World, "/queue", rest.ClusterRef{ClusterName: "dev"})
	require.Len(t, jobs, 1)
	require.Equal(t, &tr.code, jobs[0].ExitCode)
	tr.AwaitCluster("dev", "")
	requireNoClusters(tr.World)
	launches := slices.DeleteFunc(harness.JSON[[]rest.Request](tr.World, "api", "status", "-a"),
		func(r rest.Request) bool { return r.Name != string(domain.RequestLaunch) })
	require.Len(t, launches, 1)
	require.Equal(t, domain.RequestSucceeded, launches[0].Status)
}

// phases each bring a launch to some point and hold it there.
var phases = map[string]func(*trial){
	"upload": func(tr *trial) {
		const size = 8 << 20
		tr.Write("project/big", strings.Repeat("x", size))
		tr.run = fmt.Sprintf("[ $(wc -c < big) = %d ] || exit 9", size)
		line := newLine(tr.World, func(sent int, _ []byte) bool { return sent > size/2 })
		tr.start(line.env, "--workdir", "project")
		line.awaitStall()
		tr.release = line.cut
	},
	"admitted": func(tr *trial) { // the launch is recorded, and the CLI never hears of it
		line := newLine(tr.World, func(_ int, reply []byte) bool {
			return strings.Contains(strings.ToLower(string(reply)), strings.ToLower(rest.HeaderRequestID))
		})
		tr.start(line.env)
		line.awaitStall()
		tr.release = line.cut
	},
	"planning": func(tr *trial) {
		tr.Script("nvidia-smi", tr.gate.String()+"\n"+listGPUs)
		tr.start(nil, "--gpus", "H100:1")
		tr.gate.await(2) // the first is the check at boot
	},
	"provisioning": func(tr *trial) {
		tr.startServerWithSlowAgents()
		tr.start(nil)
		tr.gate.await(2)
	},
	"git fetch": func(tr *trial) {
		tr.startWithSlowGit()
	},
	"sync": func(tr *trial) {
		tr.startWithSlowGit()
		tr.release = tr.freezeAgent(1)
		tr.gate.open()
		tr.awaitHeadSynced()
	},
	"submit": func(tr *trial) {
		tr.startWithSlowGit()
		thawWorker := tr.freezeAgent(1)
		tr.gate.open()
		tr.awaitHeadSynced()
		tr.release = tr.freezeAgent(0)
		thawWorker()
		// The job's row comes just before the call to the head. It does not come
		// if the head froze before it had answered the sync, which is a fair moment too.
		giveUp := time.Now().Add(3 * time.Second)
		tr.Until("the job's row", func() bool { return tr.Job("dev", 1).Status == domain.JobInit || time.Now().After(giveUp) })
	},
	"setup": func(tr *trial) {
		tr.setup = tr.gate.String()
		tr.start(nil)
		tr.cli.Expect("setup begins")
		tr.gate.await(2)
	},
	"run": func(tr *trial) {
		tr.run, tr.code = tr.gate.String(), 7
		tr.start(nil)
		tr.cli.Expect(fmt.Sprint("early ", linesEachHalf))
		tr.gate.await(2)
	},
	"teardown": func(tr *trial) { // what setup left behind is slow to die
		tr.setup = fmt.Sprintf("(trap '%s; exit' TERM; while :; do sleep 0.05; done) >/dev/null 2>&1 &", tr.gate)
		tr.start(nil)
		tr.gate.await(1)
	},
}

// startServerWithSlowAgents runs the server from a folder where the agent beside it waits at the gate first.
func (tr *trial) startServerWithSlowAgents() {
	bin := harness.BinDir(tr.T)
	tr.Script("aloft-agent", fmt.Sprintf("%s\nexec '%s/aloft-agent' \"$@\"", tr.gate, bin))
	original, server := filepath.Join(bin, "aloftd"), tr.Path("bin", "aloftd")
	if os.Link(original, server) != nil { // another file system
		tr.Spawn(tr.Command("cp", original, server)).Exits(0)
	}
	tr.Spawn(tr.Command(server))
	tr.Until("the server", tr.ServerRunning)
	tr.StartServer()
}

// startWithSlowGit returns once the agents are up and the server waits for git.
func (tr *trial) startWithSlowGit() {
	repo := filepath.Dir(tr.Write("repo/version", "one\n"))
	commit(tr.World, repo)
	git, err := exec.LookPath("git")
	require.NoError(tr.T, err)
	tr.Script("git", fmt.Sprintf(`case " $* " in *" fetch "* | *" clone "*) %s;; esac; exec '%s' "$@"`, tr.gate, git))
	tr.run = "grep -q one version || exit 9"
	tr.start(nil, "--git-url", "file://"+repo)
	tr.gate.await(1)
}

func (tr *trial) awaitHeadSynced() {
	tr.Until("the workdir on the head", func() bool {
		found, _ := filepath.Glob(filepath.Join(tr.AloftHome, "clusters/dev-*/node0/sky_workdir/version"))
		return len(found) > 0
	})
}

func (tr *trial) freezeAgent(rank int) (thaw func()) {
	agent, err := os.FindProcess(agentPID(tr.World, rank))
	require.NoError(tr.T, err)
	require.NoError(tr.T, agent.Signal(syscall.SIGSTOP))
	thaw = func() { _ = agent.Signal(syscall.SIGCONT) } // it may have ended
	tr.T.Cleanup(thaw)
	return thaw
}

func trialIn(w *harness.World) *trial {
	return &trial{World: w, gate: newGate(w, "gate"), release: func() {}}
}

func interruptPhase(t *testing.T, phase string, takeAway func(*harness.World)) {
	tr := trialIn(newWorld(t))
	phases[phase](tr)
	takeAway(tr.World)
	tr.release()
	tr.gate.open()
	tr.StartServer()
	tr.verify(t)
}

func TestServerKilled(t *testing.T) {
	t.Parallel()
	for phase := range phases {
		t.Run(phase, func(t *testing.T) { interruptPhase(t, phase, (*harness.World).KillServer) })
	}
}

func TestServerStopped(t *testing.T) {
	t.Parallel()
	for _, phase := range []string{"upload", "planning", "git fetch", "sync", "run"} {
		t.Run(phase, func(t *testing.T) { interruptPhase(t, phase, (*harness.World).StopServer) })
	}
}

// The gaps between the phases cannot be held open, so these kills fall where they may.
func TestServerKilledAtRandom(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tr := trialIn(newWorld(t))
			tr.code = int(seed % 2)
			tr.Write("project/file", "text")
			tr.StartServer()
			tr.start(nil, "--workdir", "project")
			tr.cli.ExpectStderr("Uploaded")
			random := rand.New(rand.NewPCG(seed, 0))
			for range 2 {
				time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond << seed))))
				tr.KillServer()
				tr.StartServer()
			}
			tr.verify(t)
		})
	}
}

func TestServerKilledDuringDown(t *testing.T) {
	w := newWorld(t)
	running, dying := newGate(w, "running"), newGate(w, "dying")
	job := w.Start(launch("dev", "--gpus", "A100:1", fmt.Sprintf("trap '%s; echo bye; exit' TERM; echo hello; %s 2>/dev/null", dying, running))...)
	running.await(1)
	down := w.Start("down", "dev")
	dying.await(1)
	w.KillServer()
	dying.open()
	w.StartServer()
	down.Exits(0)
	require.Contains(t, printed(job.Exits(103).Stdout), "hello")
	requireNoClusters(w)
	w.Run(launch("next", "--gpus", "A100:1", "true")...) // the GPU came back
}
