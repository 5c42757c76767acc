//go:build sites

// Package production_test drives separate APIs and workers on real PostgreSQL and Temporal.
package production_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aloft-run/aloft/test/harness"
)

func TestMain(m *testing.M) {
	defer harness.RemoveBuilt()
	defer removePrevious()
	_ = flag.Set("test.parallel", "3") // they mostly wait for leases; the command line still wins
	m.Run()
}

// newWorld makes the test parallel, and gives it a machine with an A100.
func newWorld(t *testing.T) *harness.World {
	t.Parallel()
	w := harness.New(t)
	w.Script("nvidia-smi", "echo '0, NVIDIA A100-SXM4-40GB'")
	return w
}

// gate is a shell command that waits until the test has opened it.
func gate(w *harness.World, name string) (wait string, open func()) {
	return fmt.Sprintf("until [ -e %s ]; do sleep 0.05; done", w.Path(name)), func() { w.Write(w.Path(name), "") }
}

// awaitLines waits until scripts have added n lines to a file.
func awaitLines(w *harness.World, path string, n int) {
	w.T.Helper()
	w.Until(fmt.Sprint(n, " lines in ", path), func() bool { return countLines(path) >= n })
}

func countLines(path string) int {
	text, _ := os.ReadFile(path) // missing until the first
	return strings.Count(string(text), "\n")
}
