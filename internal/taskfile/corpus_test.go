package taskfile_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// TestCorpus reads SkyPilot's own examples, where a copy lies beside the repository.
func TestCorpus(t *testing.T) {
	const dir = "../../../shared/corpus"
	data, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("there is no corpus")
	}
	require.NoError(t, err)
	type summary struct {
		Name     *string            `json:"name"`
		NumNodes int                `json:"num_nodes"`
		Envs     map[string]*string `json:"envs"`
	}
	var expected map[string][]summary
	require.NoError(t, json.Unmarshal(data, &expected))
	require.NotEmpty(t, expected)

	for name, want := range expected {
		t.Run(name, func(t *testing.T) {
			text, err := taskfile.Read(filepath.Join(dir, name))
			require.NoError(t, err)
			f, err := taskfile.Parse(name, text, task.Overrides{})
			require.NoError(t, err)
			var got struct{ Tasks []summary }
			roundTrip(t, taskfile.Report(f), &got)
			require.Equal(t, want, got.Tasks)

			var stored task.File
			roundTrip(t, f, &stored)
			require.Equal(t, f, &stored)
			for _, n := range f.AllNotices() {
				require.Positive(t, n.Line, n.Text())
			}
		})
	}
}

func roundTrip(t require.TestingT, from, to any) {
	data, err := json.Marshal(from)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, to))
}
