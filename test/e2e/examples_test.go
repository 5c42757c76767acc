package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// needsNetwork finds a URL or an installation outside the comments of a task file.
var needsNetwork = regexp.MustCompile(`(?m)^[^#\n]*(://|git@|\binstall\b)`)

func TestExamples(t *testing.T) {
	w := newWorld(t)
	var err error
	w.Dir, err = filepath.Abs("../..") // as the examples' own comments have it
	require.NoError(t, err)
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
