package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

func TestLintPutsEachFindingAtItsLine(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const (
		files    = "run: ls\nworkdir: .\nfile_mounts:\n  /b: ./b\n  /a: ./a\n"
		pipeline = "name: a\nrun: ls\n---\nname: b\nrun: ls\n"
		unset    = "run: ls\nsecrets:\n  TOKEN:\n"
	)
	for name, c := range map[string]struct {
		body rest.LintBody
		want []string
	}{
		"sound":               {rest.LintBody{Task: "run: ls"}, nil},
		"a misspelling":       {rest.LintBody{Task: "run: ls\nresources:\n  acclerators: H100\n"}, []string{"error 3 acclerators"}},
		"a bad override":      {rest.LintBody{Task: "run: ls", Overrides: task.Overrides{Name: "a b"}}, []string{"error 0 --name"}},
		"a field of no use":   {rest.LintBody{Task: "run: ls\nresources:\n  disk_tier: high\n"}, []string{"warning 3 resources.disk_tier"}},
		"files to upload":     {rest.LintBody{Task: files}, nil},
		"files, no uploads":   {rest.LintBody{Task: files, NoUploads: true}, []string{"error 2 workdir", "error 4 file_mounts./b", "error 5 file_mounts./a"}},
		"a git workdir":       {rest.LintBody{Task: "run: ls\nworkdir: {url: 'https://example.org/a.git'}", NoUploads: true}, nil},
		"a pipeline as a job": {rest.LintBody{Task: pipeline, Managed: true}, nil},
		"one on a cluster":    {rest.LintBody{Task: pipeline}, []string{"error 4 pipeline"}},
		"an unset secret":     {rest.LintBody{Task: unset}, []string{"error 3 secrets.TOKEN"}},
		"a secret in a path": {
			rest.LintBody{Task: unset + "file_mounts:\n  /$TOKEN: ./a\n", NoUploads: true, Overrides: task.Overrides{Secrets: map[string]string{"TOKEN": "hunter2"}}},
			[]string{"error 5 file_mounts./" + task.Redacted},
		},
	} {
		status, reply := l.call("vic", "POST "+rest.PathLint, string(must(json.Marshal(c.body))))
		require.Equal(t, http.StatusOK, status, name)
		require.NotContains(t, reply, "hunter2", name)
		var report rest.Lint
		require.NoError(t, json.Unmarshal([]byte(reply), &report))
		var got []string
		for _, f := range report.Findings {
			got = append(got, fmt.Sprintf("%s %d %s%s", f.Severity, f.Line, f.Flag, f.Field))
		}
		require.Equal(t, c.want, got, "%s: %s", name, reply)
	}

	_, reply := l.call("bob", "POST "+rest.PathLint, `{"task": "name: fit\nnum_nodes: 2\nresources: {accelerators: 'H100:8', infra: slurm/hpc}\nenvs: {LR: }\nrun: ls"}`)
	require.Contains(t, reply, `"tasks":[{"name":"fit","resources":"2x[H100:8]","infra":"slurm/hpc"}],"unset":[{"name":"LR","line":4}]`)
}
