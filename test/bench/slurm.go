package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

var slurm = []benchmark{
	{"slurm-launch", onSite(slurmLaunch)},
	{"slurm-ssh", atTwoSizes(onSite(slurmSSH))},
	{"slurm-echo", onSite(slurmEcho)},
	{"slurm-srun", atTwoSizes(onSite(slurmSrun))},
	{"slurm-calls", onSite(slurmCalls)},
	{"slurm-jobs", onSite(slurmJobs)},
	{"slurm-node-loss", onSite(slurmNodeLoss)},
	{"slurm-warm", onSite(slurmWarmWorker)},
	{"slurm-workers", atTwoSizes(onSite(slurmWorkerPool))},
}

// lab is a world that uses the test site.
type lab struct {
	*harness.World
	site *site.Site
}

func onSite(run func(*session, lab)) func(*session) {
	return func(s *session) {
		if !site.Up() {
			s.needs = sitesUp
			return
		}
		l := lab{site: site.Get(s), World: s.world()}
		l.Write(filepath.Join(l.Home, ".slurm", "config"), fmt.Sprintf("Host site\n  HostName %s\n  User %s\n  IdentityFile %s\n",
			l.site.Login, l.site.Alice.Name, l.site.SSHKey))
		l.Patience = 5 * time.Minute // a busy machine is to give slow figures, not none
		l.Run("launch", "-c", "dev", "--infra", "slurm", "true")
		run(s, l)
	}
}

// direct runs a command on the login node with plain ssh, and the cipher that a cluster's host entry prefers.
func (l lab) direct(args ...string) *exec.Cmd {
	return l.Command("ssh", append([]string{"-F", l.site.SSHConfig, "-c", "aes128-gcm@openssh.com", "site"}, args...)...)
}

// proxied runs one in the cluster.
func (l lab) proxied(args ...string) *exec.Cmd {
	return l.Command("ssh", append([]string{"-F", filepath.Join(l.AloftHome, "ssh_config"), "dev"}, args...)...)
}

var beats int

// offbeat makes each run start at another moment of the second by which Slurm schedules.
func offbeat() {
	beats++
	time.Sleep(time.Duration(beats*370%1000) * time.Millisecond)
}

const bareSbatchName = "sbatch to its first command, on the login node"

func (l lab) bareSbatch() float64 {
	offbeat()
	nanos, err := strconv.ParseFloat(l.site.Exec("login", "runuser", "-u", l.site.Alice.Name, "--", "sh", "-ec", `cd; rm -f bare.out
		start=$(date +%s%N); sbatch -Q -o bare.out --wrap 'date +%s%N'
		until [ -s bare.out ]; do sleep 0.05; done; echo $(($(cat bare.out) - start)); rm bare.out`), 64)
	require.NoError(l.T, err)
	return nanos / 1e9
}

func slurmLaunch(s *session, l lab) {
	s.measure(measure{
		name: "Slurm: launch to first output", unit: seconds, runs: 9, beside: func(floor float64) float64 { return floor + 1 },
		figure: func() float64 {
			offbeat()
			defer l.Run("down", "-y", "one")
			return toOutput(l.World, l.Command("aloft", "launch", "-c", "one", "--infra", "slurm", "echo first"), "first")
		},
		floorName: bareSbatchName, floor: l.bareSbatch,
	})
	s.measure(measure{
		name: "Slurm: exec to first output", unit: seconds, runs: 15, beside: func(floor float64) float64 { return floor },
		figure:    func() float64 { return toOutput(l.World, l.Command("aloft", "exec", "dev", "echo first"), "first") },
		floorName: "a fresh ssh site true", floor: func() float64 { return toExit(l.World, l.direct("true")) },
	})
}

// throughput measures a copy of some megabytes each way. Half the floor's speed is twice its time.
func throughput(s *session, l lab, name string, megabytes int, floorName string, floor func(command string) *exec.Cmd) {
	megabytes = s.size(megabytes)
	size := strconv.Itoa(megabytes * 1e6)
	up := func(ssh func(string) *exec.Cmd) float64 {
		zeros, err := os.Open("/dev/zero")
		require.NoError(s, err)
		defer zeros.Close()
		cmd := ssh("wc -c")
		cmd.Stdin = io.LimitReader(zeros, int64(megabytes*1e6))
		return toOutput(l.World, cmd, size)
	}
	down := func(ssh func(string) *exec.Cmd) float64 {
		// It lingers, since kubectl exec can drop what is under way when its command ends.
		cmd, received, start := ssh("head -c "+size+" /dev/zero; sleep 2"), new(arrivals), time.Now()
		cmd.Stdout = received
		l.Spawn(cmd).Exits(0)
		require.EqualValues(s, megabytes*1e6, received.counter)
		return received.last.Sub(start).Seconds()
	}
	for i, way := range []func(func(string) *exec.Cmd) float64{up, down} {
		s.measure(measure{
			name: fmt.Sprintf("%s: %d MB %s", name, megabytes, []string{"up", "down"}[i]), unit: seconds, runs: 3,
			beside:    func(floor float64) float64 { return 2 * floor },
			figure:    func() float64 { return way(func(command string) *exec.Cmd { return l.proxied(command) }) },
			floorName: floorName, floor: func() float64 { return way(floor) },
		})
	}
}

// arrivals is a counter that notes when it was last written to.
type arrivals struct {
	counter
	last time.Time
}

func (a *arrivals) Write(p []byte) (int, error) {
	a.last = time.Now()
	return a.counter.Write(p)
}

func slurmSSH(s *session, l lab) {
	throughput(s, l, "SSH proxy", 1000, "direct ssh to the login node", func(command string) *exec.Cmd { return l.direct(command) })
}

func slurmEcho(s *session, l lab) {
	// One client asks for the status as fast as it is answered, under the floor as under the figure.
	done := make(chan struct{})
	var busy sync.WaitGroup
	busy.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				harness.Ask[[]rest.Cluster](l.World, "/status", rest.StatusBody{})
			}
		}
	})
	defer busy.Wait()
	defer close(done)
	for _, q := range []struct {
		name            string
		quantile, slack float64
	}{{"median", 0.5, 0.002}, {"p99", 0.99, 0.010}} {
		s.measure(measure{
			name: "SSH proxy: keystroke echo, " + q.name + ", API busy", unit: seconds, runs: 3,
			beside:    func(floor float64) float64 { return floor + q.slack },
			figure:    func() float64 { return echo(s, l.proxied("-tt", "cat >/dev/null"), q.quantile) },
			floorName: "direct ssh to the login node", floor: func() float64 { return echo(s, l.direct("-tt", "cat >/dev/null"), q.quantile) },
		})
	}
}

// echo returns a quantile of the time that a remote terminal takes to echo a key.
func echo(s *session, ssh *exec.Cmd, quantile float64) float64 {
	const warmUp, keys = 20, 500
	in, err := ssh.StdinPipe()
	require.NoError(s, err)
	out, err := ssh.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, ssh.Start())
	defer func() {
		_ = ssh.Process.Kill()
		_ = ssh.Wait()
	}()
	var times []float64
	for key := []byte{'x'}; len(times) < warmUp+keys; time.Sleep(2 * time.Millisecond) {
		start := time.Now()
		_, err := in.Write(key)
		require.NoError(s, err)
		_, err = io.ReadFull(out, key)
		require.NoError(s, err)
		require.Equal(s, "x", string(key))
		times = append(times, time.Since(start).Seconds())
	}
	return slices.Sorted(slices.Values(times[warmUp:]))[int(quantile*keys)]
}

func slurmSrun(s *session, l lab) {
	l.site.BlockNodes()
	l.StopServer() // it would go on using the connection that it has
	job := strings.TrimSpace(l.Spawn(l.proxied("echo $SLURM_JOB_ID")).Exits(0).Stdout)
	throughput(s, l, "SSH proxy by srun", 100, "ssh to the login node, then srun", func(command string) *exec.Cmd {
		return l.direct("srun --jobid=" + job + " --overlap --unbuffered " + command)
	})
}

var statusCalls = regexp.MustCompile(`(?m)^\s*REQUEST_\w*INFO\w*\s+\(\s*\d+\)\s+count:(\d+)`)

const shortestWindow = 20 * time.Second

func slurmCalls(s *session, l lab) {
	count := func() (calls float64) {
		for _, m := range statusCalls.FindAllStringSubmatch(l.site.Exec("login", "sdiag"), -1) {
			n, _ := strconv.ParseFloat(m[1], 64)               // it is digits
			if !strings.Contains(m[0], "REQUEST_STATS_INFO") { // sdiag's own
				calls += n
			}
		}
		return calls
	}
	// nextCall waits for one, and returns when it came and how many had come before it.
	nextCall := func() (time.Time, float64) {
		before := count()
		l.Until("a status call", func() bool {
			time.Sleep(100 * time.Millisecond)
			return count() > before
		})
		return time.Now(), before
	}
	// The rate is taken from one call to a later one. A window of a fixed length would hold
	// one round of calls more or fewer, depending on where between two rounds it began.
	perMinute := func() float64 {
		time.Sleep(5 * time.Second) // for the last start to be over
		start, before := nextCall()
		time.Sleep(shortestWindow)
		end, after := nextCall()
		return (after - before) / end.Sub(start).Minutes()
	}
	l.Run("exec", "-d", "dev", "sleep 3600")
	one := perMinute()
	for i := range 79 {
		l.Run("launch", "--async", "-c", fmt.Sprint("job", i), "--infra", "slurm", "--cpus", "1", "sleep 3600")
	}
	l.Until("80 jobs", func() bool { return len(harness.JSON[[]rest.Request](l.World, "api", "status")) == 0 })
	require.Len(s, strings.Fields(l.site.Exec("login", "squeue", "-h", "-t", "RUNNING", "-o", "%i")), 80)
	s.measure(measure{
		name: "Slurm: status calls a minute, 80 jobs", unit: number, target: 6, runs: 1,
		figure: perMinute, floorName: "the same with 1 job", floor: func() float64 { return one },
	})
}
