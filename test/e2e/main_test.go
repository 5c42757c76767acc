package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores. -parallel still wins.
	_ = flag.Set("test.parallel", strconv.Itoa(min(8, 2*runtime.NumCPU()))) // testing declares it
	m.Run()
	harness.RemoveBuilt()
}

// roomy keeps what fits on a local cluster from depending on the machine.
const roomy = "local:\n  cpus: 8\n  memory_gb: 64\n"

// newWorld makes the test parallel, and gives it a machine with two H100 and one A100.
func newWorld(t *testing.T) *harness.World {
	t.Parallel()
	w := harness.New(t)
	w.Config(roomy)
	w.Script("nvidia-smi", listGPUs)
	return w
}

const listGPUs = `[ "$*" = "--query-gpu=index,name --format=csv,noheader" ] || exit 2
printf '0, NVIDIA H100 80GB HBM3\n1, NVIDIA H100 80GB HBM3\n2, NVIDIA A100-SXM4-40GB\n'`

// needLinux skips a test that looks at processes through /proc.
func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
}

// launch is the arguments of a launch on a local cluster.
func launch(cluster string, args ...string) []string {
	return append([]string{"launch", "-y", "--infra", "local", "-c", cluster}, args...)
}

// gate holds scripts until the test opens it.
type gate struct {
	w    *harness.World
	path string
}

func newGate(w *harness.World, name string) gate {
	g := gate{w, w.Path(name)}
	w.T.Cleanup(g.open)
	return g
}

// String is the shell command that says it has arrived, and waits.
func (g gate) String() string {
	return fmt.Sprintf("{ echo here >> %[1]s.arrived; until [ -e %[1]s.open ]; do sleep 0.05; done; }", g.path)
}

// await waits until n scripts have arrived.
func (g gate) await(n int) {
	g.w.T.Helper()
	g.w.Until(fmt.Sprintf("%d at the gate %s", n, filepath.Base(g.path)), func() bool { return len(fileLines(g.path+".arrived")) >= n })
}

func (g gate) open() { g.w.Write(g.path+".open", "") }

// fileLines returns the sorted lines of a file that scripts append to; none if it is missing.
func fileLines(path string) []string {
	data, _ := os.ReadFile(path)
	return slices.Sorted(slices.Values(lines(string(data))))
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

var rankPrefix = regexp.MustCompile(`(?m)^\([^()]*pid=\d+[^()]*\) `)

// printed returns the lines of a job's log without their prefixes.
func printed(log string) []string { return lines(rankPrefix.ReplaceAllString(log, "")) }

// nodeHome is a local node's $HOME.
func nodeHome(w *harness.World, cluster string, rank int) string {
	w.T.Helper()
	return only(w, filepath.Join(w.AloftHome, "clusters", cluster+"-*", "node"+strconv.Itoa(rank)))
}

// agentPID is the process id of an agent of the local cluster "dev".
func agentPID(w *harness.World, rank int) int {
	w.T.Helper()
	contact, err := statedir.ReadContact(only(w, filepath.Join(w.AloftHome, "clusters", "dev-*", "agents", "*", "node"+strconv.Itoa(rank))))
	require.NoError(w.T, err)
	return contact.PID
}

func only(w *harness.World, pattern string) string {
	w.T.Helper()
	found, err := filepath.Glob(pattern)
	require.NoError(w.T, err)
	require.Len(w.T, found, 1, pattern)
	return found[0]
}

// processesWith lists the world's processes whose command line holds the text.
func processesWith(w *harness.World, text string) []harness.Running {
	return slices.DeleteFunc(w.Processes(), func(p harness.Running) bool { return !strings.Contains(strings.Join(p.Args, " "), text) })
}

func awaitNoAgents(w *harness.World) {
	w.T.Helper()
	w.Until("the agents to exit", func() bool { return len(processesWith(w, "aloft-agent")) == 0 })
}

// clusterFolders lists the clusters that have files on this machine.
func clusterFolders(w *harness.World) []string {
	found, _ := filepath.Glob(filepath.Join(w.AloftHome, "clusters", "*-*"))
	return found
}

// requireNoClusters checks that nothing is listed, stored or running.
func requireNoClusters(w *harness.World) {
	w.T.Helper()
	require.Empty(w.T, harness.JSON[[]rest.Cluster](w, "status"))
	require.Empty(w.T, clusterFolders(w))
	awaitNoAgents(w)
}

// history is the reasons of a cluster's events, one to a line.
func history(w *harness.World, cluster string) string {
	w.T.Helper()
	var reasons []string
	for _, e := range harness.JSON[[]rest.Event](w, "events", cluster, "-v") {
		reasons = append(reasons, e.Reason)
	}
	return strings.Join(reasons, "\n")
}

// commit makes a git repository of a folder, unless it is one, and commits all that is in it.
func commit(w *harness.World, dir string) {
	w.T.Helper()
	cmd := w.Command("sh", "-ec", "git init -q -b main; git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm Change")
	cmd.Dir = dir
	w.Spawn(cmd).Exits(0)
}
