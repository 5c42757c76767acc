//go:build sites

package production_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/deployment"
	"github.com/aloft-run/aloft/test/harness"
)

var upgradeFrom = flag.String("upgrade.from", "HEAD^", "the commit that the upgrade tests start on")

var previousDir string

func removePrevious() { _ = os.RemoveAll(previousDir) } // it is in the temporary folder anyway

// previousBuild lays the earlier commit's files over the checkout's, so that only what differs is compiled.
// A checkout without that commit has only its own to start on, and says so.
const previousBuild = `
cd "$(git rev-parse --show-toplevel)"
from=$1 dir=$2
if [ "$from" = 'HEAD^' ] && ! git cat-file -e "$from:internal/lease" 2>/dev/null; then
	echo "This checkout has no earlier commit with separate workers, so the upgrade is from HEAD."
	from=HEAD
fi
git archive "$from" | tar -x -C "$dir"
{ git diff --name-only --no-renames "$from"; git ls-files --others --exclude-standard; } | {
	printf '{"Replace": {'
	while read -r file; do
		[ -e "$dir/$file" ] && old=$dir/$file || old=
		printf '%s"%s": "%s"' "$comma" "$file" "$old"
		comma=,
	done
	echo '}}'
} >"$dir/overlay.json"
stamp=github.com/aloft-run/aloft/internal/version
CGO_ENABLED=0 go build -overlay "$dir/overlay.json" -o "$dir/bin/" \
	-ldflags "-s -w -X $stamp.Version=0.0.0-previous -X $stamp.Commit=$(git rev-parse "$from")" ./cmd/...`

var buildPrevious = sync.OnceValues(func() (said []byte, err error) {
	if previousDir, err = os.MkdirTemp("", "aloft-previous-"); err != nil {
		return nil, err
	}
	return exec.Command("sh", "-ec", previousBuild, "sh", *upgradeFrom, previousDir).CombinedOutput()
})

func previous(t *testing.T) string {
	said, err := buildPrevious()
	require.NoError(t, err, "%s", said)
	t.Logf("%s", said)
	return filepath.Join(previousDir, "bin")
}

func TestARollingUpgradeLosesNothing(t *testing.T) {
	w := newWorld(t)
	old := previous(t)
	d := deployment.Start(w, deployment.Options{Bin: old})
	leader, standby := d.Leader()
	var swaps []func()
	for _, m := range slices.Concat([]*deployment.Member{standby, leader}, d.APIs) {
		swaps = append(swaps, func() {
			m.Stop()
			m.Bin = harness.BinDir(t)
			m.Start()
		})
	}
	upgradeUnderLoad(t, w, old, swaps...)
	require.NotContains(t, leader.Stderr()+standby.Stderr(), "lost the lease", "it was handed over")
}

func TestAnUpgradeOfTheEmbeddedServerLosesNothing(t *testing.T) {
	w := newWorld(t)
	old := previous(t)
	w.Config("local: {cpus: 8, memory_gb: 64}")
	w.Spawn(w.Command(filepath.Join(old, "aloft"), "api", "start")).Exits(0)
	upgradeUnderLoad(t, w, old, func() {
		w.StopServer()
		w.StartServer()
	})
}

// upgradeUnderLoad makes each swap in the middle of a launch, a recovery and log tails, all from the old client.
func upgradeUnderLoad(t *testing.T, w *harness.World, old string, swaps ...func()) {
	oldCLI := func(args ...string) *harness.Process { return w.Spawn(w.Command(filepath.Join(old, "aloft"), args...)) }
	wait, open := gate(w, "end")
	count := fmt.Sprintf(`i=0; until [ -e %s ]; do i=$((i+1)); echo "line $i"; sleep 0.05; done; echo "last $i"`, w.Path("end"))
	tails := []*harness.Process{
		oldCLI("launch", "-y", "--infra", "local", "-c", "dev", count),
		oldCLI("jobs", "launch", "-y", "--infra", "local", "-n", "counter", count),
	}
	for _, tail := range tails {
		tail.Expect("line 1\n")
	}
	w.Write("project/data", "uploaded before\n")
	starts := w.Path("starts")
	oldCLI("jobs", "launch", "-y", "-d", "--infra", "local", "-n", "frail", "--workdir", "project", "cat data >>"+starts+"; "+wait).Exits(0)
	require.NoError(t, os.RemoveAll(filepath.Join(w.Dir, "project")))
	const frail = 2
	loseNode := func(attempt int) {
		awaitLines(w, starts, attempt)
		require.True(t, w.LoseNode(*w.AwaitTask(frail, domain.TaskRunning).CurrentClusterName, 0))
	}

	var launches []*harness.Process
	for i, swap := range swaps {
		loseNode(i + 1)
		name := fmt.Sprint("mid", i)
		launches = append(launches, oldCLI("launch", "-y", "--infra", "local", "-c", name, "echo >>"+w.Path(name)))
		w.Until("the launch to be accepted", func() bool { return w.Cluster(name).Name == name })
		swap()
	}
	loseNode(len(swaps) + 1) // this recovery is all the new server's, and needs the old upload
	awaitLines(w, starts, len(swaps)+2)
	require.Contains(t, w.Run("exec", "dev", "echo on the old agent").Stdout, "on the old agent")
	require.Equal(t, "shell\n", w.Run("ssh", "dev", "--", "echo shell").Stdout)

	open()
	for i, launch := range launches {
		launch.Exits(0)
		require.Equal(t, 1, countLines(w.Path(fmt.Sprint("mid", i))))
	}
	for _, tail := range tails {
		lines := regexp.MustCompile(`(line|last) (\d+)\n`).FindAllStringSubmatch(tail.Exits(0).Stdout, -1)
		for i, line := range lines[:len(lines)-1] {
			require.Equal(t, strconv.Itoa(i+1), line[2], "each line comes once, in order")
		}
		require.Equal(t, []string{"last", strconv.Itoa(len(lines) - 1)}, lines[len(lines)-1][1:])
	}
	require.Equal(t, len(swaps)+1, w.AwaitTask(frail, domain.TaskSucceeded).RecoveryCount)
	require.Equal(t, len(swaps)+2, countLines(starts))
}
