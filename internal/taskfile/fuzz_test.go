package taskfile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// What is read from a resource string is printed as a string that means the same.
func FuzzResources(f *testing.F) {
	f.Add("4+", "16GB+", "H100:8", "slurm/hpc/gpu")
	f.Add("0.5", "4x", "nvidia:80GB+:2", "k8s/arn:aws/a")
	f.Add("1e2", "512Mi", "4090", "*/hpc")
	f.Add("", "none", "L4:0.25", "ssh/pool")
	f.Fuzz(func(t *testing.T, cpus, memory, gpus, infra string) {
		for _, flags := range []task.Overrides{{CPUs: cpus}, {Memory: memory}, {GPUs: gpus}, {Infra: infra}} {
			file, err := taskfile.Parse("task", nil, flags)
			if err != nil {
				require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
				continue
			}
			want := file.Tasks[0].Candidates[0]
			printed := task.Overrides{CPUs: want.CPUs.String(), Memory: want.Memory.String(), Infra: want.Infra.String()}
			if want.Accelerator != nil {
				require.Positive(t, want.Accelerator.Count)
				printed.GPUs = want.Accelerator.String()
			}
			file, err = taskfile.Parse("task", nil, printed)
			require.NoError(t, err, "%+v", flags)
			got := file.Tasks[0].Candidates[0]
			got.Lines, want.Lines = nil, nil
			require.Equal(t, want, got, "%+v", flags)
		}
	})
}

// A file is refused as invalid, or gives tasks that can be run and stored.
func FuzzTaskFile(f *testing.F) {
	for _, seed := range []string{
		"", "run: |\n  ls\nnum_nodes: 2\nenvs: {A: 1, B: }\nsecrets: {K: v}\nfile_mounts: {/d/$A: ./x}\n",
		"name: p\n---\nrun: a\n---\nresources: &r\n  ordered: [{cpus: 2}, {<<: {accelerators: [A100, L4:2]}}]\n  ports: 80-82\n",
		"resources: {autostop: {idle_minutes: 5m}, labels: {a: b}}\nconfig: {slurm: {sbatch_options: {qos: hi}}}\n", "run: [", "a: *b",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := taskfile.Parse("task", data, task.Overrides{})
		if err != nil {
			require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
			return
		}
		require.NotEmpty(t, file.Tasks)
		for _, one := range file.Tasks {
			require.Positive(t, one.NumNodes)
			require.NotEmpty(t, one.Candidates)
			for _, m := range one.Mounts {
				require.NotContains(t, strings.Split(m.Dest, "/"), "..")
			}
		}
		stored, err := json.Marshal(file)
		require.NoError(t, err)
		var read task.File
		require.NoError(t, json.Unmarshal(stored, &read))
		again, err := json.Marshal(read)
		require.NoError(t, err)
		require.Equal(t, string(stored), string(again))
	})
}

// Variables that were read from an env file come back the same once quoted.
func FuzzEnvFile(f *testing.F) {
	for _, seed := range []string{"A=b # c\nexport B = 'x\\'y'\r\nC=\"${A}\\n${D:-e}\"\n", "A=\"open", "=", "\ufeffA=$b"} {
		f.Add([]byte(seed))
	}
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	f.Fuzz(func(t *testing.T, data []byte) {
		vars, err := taskfile.ParseEnvFile("env", data)
		if err != nil {
			require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
			return
		}
		for name, value := range vars {
			require.Regexp(t, `^[a-zA-Z_]\w*$`, name)
			if strings.ContainsAny(value, "\r\ufeff") { // which a file cannot hold as they are
				continue
			}
			again, err := taskfile.ParseEnvFile("env", fmt.Appendf(nil, "%s='%s'\n", name, quote.Replace(value)))
			require.NoError(t, err)
			require.Equal(t, map[string]string{name: value}, again)
		}
	})
}
