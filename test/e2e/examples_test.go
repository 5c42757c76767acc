package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

// needsNetwork finds a URL or an installation outside the comments of a task file.
var needsNetwork = regexp.MustCompile(`(?m)^[^#\n]*(://|git@|\binstall\b)`)

// inRepository is a world whose commands start where the examples' own comments have them.
func inRepository(t *testing.T) *harness.World {
	w := newWorld(t)
	var err error
	w.Dir, err = filepath.Abs("../..")
	require.NoError(t, err)
	return w
}

func TestExamples(t *testing.T) {
	w := inRepository(t)
	files, err := filepath.Glob(filepath.Join(w.Dir, "examples", "*.yaml"))
	require.NoError(t, err)
	w.Run(append([]string{"validate"}, files...)...)

	var ran []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		if needsNetwork.Match(text) {
			t.Logf("%s needs the network", filepath.Base(file))
			continue
		}
		if bytes.Contains(text, []byte("aloft jobs launch")) { // each has a test below
			continue
		}
		// One that names another infrastructure, or needs what this machine lacks, has no local plan.
		if plan := w.Try("launch", "--dryrun", file); plan.Code != 0 {
			t.Logf("%s cannot run here: %s", filepath.Base(file), plan.Stderr)
			continue
		}
		require.NotEmpty(t, w.Run("launch", "-y", "-c", "example", "--down", file).Stdout, file)
		w.AwaitCluster("example", "")
		ran = append(ran, filepath.Base(file))
	}
	require.Contains(t, ran, "hello.yaml")
}

func TestCheckpointExample(t *testing.T) {
	w := inRepository(t)
	cli := w.Start("jobs", "launch", "-y", "examples/checkpoint.yaml", "--env", "STEPS=100000")
	cli.Expect("Saved step 10")
	preempt(w, "checkpoint-1")
	cli.Expect("Attempt 2 starts")
	w.Run("jobs", "cancel", "-y", "1")
	first := printed(w.Try("jobs", "logs", "1", "--attempt", "1").Stdout)
	saved := regexp.MustCompile(`^Saved (step \d+)$`).FindStringSubmatch(first[len(first)-1])
	require.NotNil(t, saved, first)
	require.Contains(t, printed(cli.Exits(domain.ExitCancelled).Stdout), "Attempt 2 starts after "+saved[1])

	require.Contains(t, printed(w.Run("jobs", "launch", "-y", "examples/checkpoint.yaml").Stdout), "Finished 20 steps")
}

func TestPipelineExample(t *testing.T) {
	r := inRepository(t).Run("jobs", "launch", "-y", "examples/pipeline.yaml")
	require.ElementsMatch(t, []string{"Wrote 100 numbers", "Node 0 has the sum 2550", "Node 1 has the sum 2500"}, printed(r.Stdout))
}

func TestGroupExample(t *testing.T) {
	r := inRepository(t).Run("jobs", "launch", "-y", "examples/group.yaml")
	require.Subset(t, printed(r.Stdout), []string{"The simulator began at 127.0.0.1", "Round 3 with the simulator at 127.0.0.1"})
}
