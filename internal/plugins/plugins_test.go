package plugins

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
	"github.com/aloft-run/aloft/plugin"
)

// load reads a file whose class "test" notes each shutdown, and then panics.
func load(t *testing.T, text string, stopped *[]string) (Set, error) {
	path := filepath.Join(t.TempDir(), "plugins.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	type parameters struct {
		Name  string `yaml:"name"`
		Count int    `yaml:"count"`
	}
	class := plugin.NewClass("test", func(_ context.Context, _ plugin.Host, p parameters) (*plugin.Plugin, error) {
		if p.Name == "" {
			return nil, errors.New("give it a name")
		}
		return &plugin.Plugin{Name: p.Name, Shutdown: func(context.Context) error {
			*stopped = append(*stopped, p.Name)
			panic("oops")
		}}, nil
	})
	return Load(t.Context(), Options{File: path, Classes: []plugin.Class{class}, Log: zap.NewNop()})
}

func TestABadFileStopsTheStart(t *testing.T) {
	const entry = "plugins:\n- class: test\n"
	for text, want := range map[string]string{
		"plugin: []":                         `line 1: unknown field "plugin"`,
		entry + "  parameter: {}":            `line 3: unknown field "parameter"`,
		entry + "  parameters:\n    nam: a":  `line 4: unknown field "nam"`,
		entry + "  parameters: {count: 1.5}": `"1.5", where a whole number`,
		"---\n---\n" + entry:                 "line 3: this is a second",
		entry:                                `cannot load "test" (line 2): give it a name`,
		entry + "  parameters: {name: a/b}":  `its name is "a/b"`,
		"plugins:\n- class: my.Python":       "no such class, only aloft.HTTP, test",
		"plugins:\n- parameters: {}":         "has no class",
		"plugins: []\n---\n" + entry:         "second YAML document",
		"plugins: [{class: aloft.HTTP, parameters: {url: 'http://plugin.invalid'}}]":        "in the clear",
		"plugins: [{class: aloft.HTTP, parameters: {url: 'http://127.0.0.1:1'}}]":           "secret_file is missing",
		"plugins: [{class: test, parameters: &p {name: a}}, {class: test, parameters: *p}]": "is called a too",
	} {
		_, err := load(t, text, new([]string))
		require.ErrorContains(t, err, want, text)
	}
}

func TestAFileMayListNone(t *testing.T) {
	for _, text := range []string{"", "# none\n", "plugins:\n", "---\nplugins: []\n---\n"} {
		set, err := load(t, text, nil)
		require.NoError(t, err, text)
		require.Empty(t, set.Plugins)
	}
	_, err := Load(t.Context(), Options{File: filepath.Join(t.TempDir(), "missing")})
	require.NoError(t, err)
}

func TestAFailedStartShutsDownInReverse(t *testing.T) {
	var stopped []string
	_, err := load(t, "plugins: [{class: test, parameters: {name: a}}, {class: test, parameters: {name: b, count: 2}}, {class: test}]", &stopped)
	require.Error(t, err)
	require.Equal(t, []string{"b", "a"}, stopped)
}

func TestAPluginThatHangsIsLeftBehind(t *testing.T) {
	require.ErrorContains(t, Set{}.guard(t.Context(), time.Millisecond, func(context.Context) error {
		<-t.Context().Done()
		return nil
	}), "it took over 1ms")
}

const twoCandidates = `
run: login hunter2
envs: {A: b, COPY: hunter2}
secrets: {KEY: hunter2}
resources:
  memory: 4x
  any_of: [{accelerators: "nvidia:80GB+:2", ports: 80}, {infra: slurm/hpc, ports: 81}]
config: {kubernetes: {pod_config: {metadata: {annotations: {a: hunter2}}}}}
`

func review(t *testing.T, change func(*plugin.Task)) (task.Task, []string, error) {
	file, err := taskfile.Parse("task", []byte(twoCandidates), task.Overrides{})
	require.NoError(t, err)
	set := Set{Plugins: []plugin.Plugin{{Name: "p", Policy: func(_ context.Context, launch *plugin.Launch) error {
		change(&launch.Tasks[0])
		return nil
	}}}}
	changes, err := set.Review(t.Context(), plugin.Launch{}, file.Tasks, []string{"hunter2"})
	return file.Tasks[0], changes, err
}

func TestAPolicysChanges(t *testing.T) {
	var seen string
	got, changes, err := review(t, func(shown *plugin.Task) { seen = shown.Run + shown.Envs["COPY"] + string(shown.PodConfig) })
	require.NoError(t, err)
	require.NotContains(t, seen, "hunter2")
	require.Empty(t, changes)
	file, _ := taskfile.Parse("task", []byte(twoCandidates), task.Overrides{})
	require.Equal(t, file.Tasks[0], got)

	got, changes, err = review(t, func(shown *plugin.Task) {
		shown.Run, shown.Envs["NEW"] = "module load cuda\n"+shown.Run, ""
		shown.Candidates[0].AcceleratorCount, shown.Candidates[0].Labels["team"] = 1, `a "<b>" é`
		shown.Candidates[0], shown.Candidates[1] = shown.Candidates[1], shown.Candidates[0]
	})
	require.NoError(t, err)
	require.Equal(t, "module load cuda\nlogin hunter2", got.Run)
	require.Equal(t, map[string]string{"A": "b", "COPY": "hunter2", "NEW": ""}, got.Envs)
	require.True(t, got.Ordered)
	require.Equal(t, 81, got.Candidates[0].Ports[0].From)
	require.Equal(t, `a "<b>" é`, got.Candidates[1].Labels["team"])
	require.Len(t, changes, 5)
	require.Contains(t, changes, "The policy p changed resources.accelerators from nvidia:80GB+:2 to nvidia:80GB+:1.")
}

func TestAPolicysChangesAreChecked(t *testing.T) {
	for want, change := range map[string]func(*plugin.Task){
		"nodes":          func(t *plugin.Task) { t.NumNodes = 0 },
		"cpus":           func(t *plugin.Task) { t.Candidates[0].CPUs = "many" },
		"count":          func(t *plugin.Task) { t.Candidates[0].AcceleratorCount = -1 },
		"idle_minutes":   func(t *plugin.Task) { t.Candidates[0].Autostop = &plugin.Autostop{Enabled: true, IdleMinutes: -1} },
		"priority":       func(t *plugin.Task) { t.Candidates[1].Priority = 1 },
		"index 2":        func(t *plugin.Task) { t.Candidates[0].Index = 2 },
		"0 candidates":   func(t *plugin.Task) { t.Candidates = nil },
		"env":            func(t *plugin.Task) { t.Envs["a b"] = "c" },
		"task's secrets": func(t *plugin.Task) { t.Envs["KEY"] = "c" },
		"not edited":     func(t *plugin.Task) { t.Run = t.Run[1:] },
		"must stay":      func(t *plugin.Task) { t.Name = "other" },
	} {
		_, _, err := review(t, change)
		require.ErrorContains(t, err, "the policy p failed, so nothing was launched", want)
		require.ErrorContains(t, err, want)
	}
}
