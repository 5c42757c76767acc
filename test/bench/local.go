package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// local measures the server, and clusters on its own machine.
var local = []benchmark{
	{"boot", boot},
	{"memory", idleMemory},
	{"status", atTwoSizes(status)},
	{"launch", launchAndExec},
	{"launch-nodes", atTwoSizes(launchNodes)},
	{"resync", atTwoSizes(resync)},
	{"log", atTwoSizes(logThroughput)},
}

func boot(s *session) {
	w := harness.New(s)
	load := func() float64 { return toExit(w, w.Command("aloftd", "--version")) }
	const loading = "loading the program: aloftd --version"
	s.measure(measure{
		name: "server healthy, first boot", unit: seconds, target: 2, runs: 5, floor: load, floorName: loading,
		figure: func() (took float64) {
			s.do(func() {
				fresh := harness.New(s)
				took = toExit(fresh, fresh.Command("aloft", "api", "start"))
			})
			return took
		},
	})
	w.Run("launch", "-c", "dev", "--infra", "local", "true")
	s.measure(measure{
		name: "server healthy, later boot", unit: seconds, target: 2, runs: 5, floor: load, floorName: loading,
		figure: func() float64 {
			w.StopServer()
			return toExit(w, w.Command("aloft", "api", "start"))
		},
	})
}

// idleMemory looks at a server that has done some work. No other may run
// meanwhile: processes of one program split its pages between their PSS.
func idleMemory(s *session) {
	if runtime.GOOS != "linux" {
		s.needs = "Linux's /proc"
		return
	}
	w := harness.New(s)
	w.Run("launch", "-c", "dev", "--infra", "local", "--down", "true")
	w.AwaitCluster("dev", "")
	idle := w.Spawn(w.Command(goProgram(w, `import "time"`, "println(1); time.Sleep(time.Hour)")))
	idle.ExpectStderr("1")
	pss := func(pid int) float64 { return float64(harness.Memory(pid, "smaps_rollup", "Pss")) }
	s.measure(measure{
		name: "idle server after a launch, PSS", unit: megabytes, target: 250e6, runs: 5,
		figure: func() float64 {
			time.Sleep(2 * time.Second)
			return pss(w.Server().PID)
		},
		floor: func() float64 { return pss(idle.PID()) }, floorName: "a Go program that sleeps",
	})
}

// goProgram builds a program from the body of its main function.
func goProgram(w *harness.World, imports, body string) string {
	build := exec.Command("go", "build", "-o", w.Path("program"), w.Write(w.Path("program.go"), "package main\n"+imports+"\nfunc main() {"+body+"}\n"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	w.Spawn(build).Exits(0)
	return w.Path("program")
}

func status(s *session) {
	clusters := s.size(100)
	w := s.world()
	for i := range clusters {
		w.Run("launch", "-c", fmt.Sprint("dev", i), "--infra", "local", "true")
	}
	require.Len(s, harness.JSON[[]rest.Cluster](w, "status"), clusters)
	empty := goProgram(w, "", "")
	s.measure(measure{
		name: fmt.Sprintf("status, %d clusters", clusters), unit: seconds, target: 0.05, runs: 31,
		figure: func() float64 { return toExit(w, w.Command("aloft", "status")) },
		floor:  func() float64 { return toExit(w, w.Command(empty)) }, floorName: "an empty Go program",
	})
}

func launchAndExec(s *session) {
	const script, output = "echo first output", "first output"
	w := harness.New(s)
	w.StartServer()
	bash := func() float64 { return toOutput(w, w.Command("bash", "-c", script), output) }
	s.measure(measure{
		name: "launch of a new cluster to first output", unit: seconds, target: 0.5, runs: 11, floor: bash, floorName: "bash -c echo",
		figure: func() float64 {
			w.Run("down", "dev")
			return toOutput(w, w.Command("aloft", "launch", "-c", "dev", "--infra", "local", script), output)
		},
	})
	s.measure(measure{
		name: "exec to first output", unit: seconds, target: 0.2, runs: 21, floor: bash, floorName: "bash -c echo",
		figure: func() float64 { return toOutput(w, w.Command("aloft", "exec", "dev", script), output) },
	})
}

func launchNodes(s *session) {
	nodes := s.size(20)
	w := s.world()
	w.StartServer()
	s.measure(measure{
		name: fmt.Sprintf("launch of %d nodes to first output", nodes), unit: seconds, runs: 5,
		figure: func() float64 {
			defer w.Run("down", "dev")
			return toOutput(w, w.Command("aloft", "launch", "-c", "dev", "--infra", "local", "--num-nodes", fmt.Sprint(nodes), "echo first"), "first")
		},
		floor: func() float64 { return bareJobs(w, nodes) }, floorName: bareJobsName,
	})
}

func resync(s *session) {
	files := s.size(10_000)
	w := s.world()
	for i := range files {
		w.Write(fmt.Sprintf("project/pkg%d/file%d.py", i/50, i), strings.Repeat(fmt.Sprintf("# file %5d\n", i), 80))
	}
	w.Run("launch", "-c", "dev", "--infra", "local", "--workdir", "project", "true")
	floor, floorName := []string{"rsync", "-a", "project/", "copy/"}, "rsync -a to an unchanged copy"
	if _, err := exec.LookPath("rsync"); err != nil {
		floor, floorName = []string{"find", "project", "copy", "-size", "+1000"}, "find, with a stat of each file on both sides"
	}
	toExit(w, w.Command("cp", "-Rp", "project", "copy"))
	s.measure(measure{
		name: fmt.Sprintf("exec with %d unchanged files, whole", files), unit: seconds, target: 1, runs: 7,
		figure: func() float64 {
			start := time.Now()
			r := w.Run("exec", "dev", "--workdir", "project", "true")
			require.Contains(s, r.Stderr, "nothing had changed")
			return time.Since(start).Seconds()
		},
		floor: func() float64 { return toExit(w, w.Command(floor[0], floor[1:]...)) }, floorName: floorName,
	})
}

func logThroughput(s *session) {
	size := s.size(1_000_000_000)
	script := fmt.Sprintf("yes %s | head -c %d", strings.Repeat("x", 99), size)
	// Each run has a world of its own, which frees the disk for the next.
	printing := func(command func(*harness.World) *exec.Cmd) (took float64) {
		s.do(func() {
			w := s.world()
			w.Patience = 10 * time.Minute
			var printed counter
			cmd := command(w)
			cmd.Stdout = &printed
			took = toExit(w, cmd)
			require.GreaterOrEqual(s, int(printed), size)
		})
		return took
	}
	s.measure(measure{
		name: fmt.Sprintf("%d MB of 100-byte lines, task to CLI", size/1e6), unit: seconds, runs: 3,
		figure: func() float64 {
			return printing(func(w *harness.World) *exec.Cmd {
				w.Run("launch", "-c", "dev", "--infra", "local")
				return w.Command("aloft", "exec", "dev", script)
			})
		},
		floor: func() float64 {
			return printing(func(w *harness.World) *exec.Cmd { return w.Command("bash", "-c", script+" | tee log && sync log") })
		},
		floorName: "the same script through tee to a file, then sync",
	})
}

// counter counts the bytes written to it.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
