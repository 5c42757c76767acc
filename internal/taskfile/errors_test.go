package taskfile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func refuse(t *testing.T, text string, o task.Overrides) *taskfile.Error {
	t.Helper()
	_, err := taskfile.Parse("t.yaml", []byte(text), o)
	var list *taskfile.Error
	require.ErrorAs(t, err, &list, "%.200s", text)
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	require.NotContains(t, err.Error(), "hunter2")
	return list
}

func TestErrorsGiveLineCauseAndFix(t *testing.T) {
	for _, c := range [][2]string{
		{"name: a\n\nresources:\n  acclerators: H100", "t.yaml:4: acclerators: did you mean accelerators?"},
		{"nodes: 2", ":1: nodes: did you mean num_nodes?"},
		{"cpus: 2", ":1: cpus: belongs under resources"},
		{"resources:\n  run: x", ":2: run: belongs at the top level"},
		{"resources:\n\u00a0\u00a0cpus: 2", "no-break space"},
		{"name:\u00a0a\nrun: x", ":1: there is a no-break space"},
		{"name: a\nresources:\n  cpus: “4+”", ":3: YAML takes a curly quote for text"},
		{"```yaml\nrun: x\n```", ":1: this is a Markdown code fence"},
		{"resources: {cpus:2}", "put a space after the colon"},
		{"name: g\nexecuton: parallel\n---\nrun: x", ":2: executon: did you mean execution?"},
		{"name: g\nprimary_tasks: [a]\n---\nname: a", ":2: primary_tasks: is only for job groups"},
		{"execution: parallel\nprimary_tasks: [b]\n---\nname: a", ":2: primary_tasks: no task is named b"},
		{"name: a\nrun: x\n---\nname: a", ":4: name: an earlier task has this name"},
		{"echo hi", ":1: this is not a task"},
		{"run: [a, b]", ":1: run: expected text"},
		{"name: ../x", ":1: name: is not a valid name"},
		{"name: $(id)", ":1: name: is not a valid name"},
		{"name: " + strings.Repeat("a", 129), "at most 128"},
		{"num_nodes: 0", "num_nodes: expected a whole number from 1 to 10000"},
		{"num_nodes: 99999999999999999999", "num_nodes: expected a whole number"},
		{`run: "a\0b"`, ":1: run: holds a NUL"},
		{"name: a\nrun: a\x00b", ":2: found a NUL"},
		{"name: a\nrun: \x1b[0m", ":2: found a control character"},
		{"name: a\nrun: caf\xe9", ":2: the text is not UTF-8"},
		{"resources: {image_id: " + strings.Repeat("x", 1025) + "}", "image_id: is over 1024 bytes"},
		{"envs: {A: " + strings.Repeat("x", 128<<10) + "}", "envs.A: is over 128 KB"},
		{"file_mounts: {~/a/../../b: x}", "climbs out"},
		{"secrets: {D: ../hunter2}\nfile_mounts: {/a/$D: x}", ":2: file_mounts./a/$D: the destination climbs out"},
		{"file_mounts: {/a/: x}", "ends with /"},
		{"file_mounts: {~root/a: x}", "another user's home"},
		{"file_mounts:\n  /a: x\n  //a: y", ":3: file_mounts.//a: is the same destination as on line 2"},
		{"file_mounts: {/a: }", "has no source"},
		{"workdir: .\nfile_mounts: {~/sky_workdir: x}", "is where the workdir goes"},
		{"workdir: {ref: main}", "workdir: has no url"},
		{"workdir: {url: --upload-pack=x}", "is not a git URL"},
		{"workdir: {url: 'ext::sh'}", "is not a git URL"},
		{"workdir: {url: a, ref: -x}", "is not a branch"},
		{"pool: {workers: 1}\nservice: {replicas: 1}", "pool: cannot be used with service"},
		{`config: {slurm: {sbatch_options: {qos: "a\nb"}}}`, "sbatch_options.qos: holds a line break"},
		{`config: {slurm: {sbatch_options: {"a b": c}}}`, "is not the name of an sbatch option"},
		{"config: {slurn: {}}", "did you mean slurm?"},
		{"resources: {infra: slrum}", "did you mean slurm?"},
		{"resources: {infra: k8s, region: r}", "region: cannot be used with infra"},
		{"resources: {cpus: .inf}", "resources.cpus: expected a number"},
		{"resources: {memory: '1,5'}", "resources.memory: expected a size"},
		{"resources: {accelerators: 8}", "expected a model and a count"},
		{"resources: {accelerators: H100:0}", "the count must be above 0"},
		{"resources: {ports: 70000}", "expected a port"},
		{"resources: {autostop: 1:30}", "resources.autostop: expected a whole number"},
		{"resources: {disk_tier: hihg}", "did you mean high?"},
		{"resources: {instance_type: 4CPU--16GB, cpus: 8}", "does not agree"},
		{"resources: {any_of: []}", "is empty"},
		{"resources: {any_of: [{}], ordered: [{}]}", "cannot be used with any_of"},
		{"resources: {gpus: {A, B}, ordered: [{}]}", "cannot be used with ordered"},
		{"resources: {gpus: [A, B], any_of: [{}]}", "order of preference"},
		{"resources: {any_of: [{priority: 1}, {}]}", ":1: resources.priority: differs between candidates"},

		{"name: a\nresources:\n  cpus: 1\n  memory: 2\n use_spot: no\nrun: x\n", ":5: not valid YAML: the line does not fit"},
		{"name: a\nresources:\n\tcpus: 1\nrun: x\n", ":3: not valid YAML: a tab"},
		{"name: \"a\nnum_nodes: 1\nrun: x\n", ":1: not valid YAML: a quote is never closed"},
		{"name: a\nrun: echo a: b\nsetup: x\n", `:2: not valid YAML: unexpected ": "`},
		{"run: |\n  a\nb\nsetup: x\n", `:3: not valid YAML: expected "key: value"`},

		// Slips that put a secret where a parser would quote it.
		{"secrets:\n  A: *hunter2\nrun: x", ":2: not valid YAML: an alias"},
		{"secrets:\n  A: !hunter2", ":2: a value starts with !"},
		{"secrets:\n  A=hunter2", ":1: secrets: expected a map"},
		{"secrets: {A:hunter2}", ":1: secrets: a variable's name is not valid"},
		{"secrets: [A=hunter2]", ":1: secrets: a variable's name is not valid"},
		{"secrets: {A: [hunter2]}", ":1: secrets.A: expected text"},
		{"secrets: {A: hunter2}\nfile_mounts: {/a: {mode: $A}}", ":2: file_mounts./a.mode: expected one of"},
		{"run: |\n  a\ncurl -u hunter2 -H Accept: x", ":3: curl: "},
	} {
		require.ErrorContains(t, refuse(t, c[0], task.Overrides{}), c[1])
	}
}

func TestSeveralProblemsAtOnce(t *testing.T) {
	err := refuse(t, "resources:\n  cpus: many\n  any_of: [{}, {memory: 1}]\nnum_nodes: -1\nrnu: x\n", task.Overrides{})
	var lines []int
	for _, p := range err.Problems {
		lines = append(lines, p.Line)
	}
	require.Equal(t, []int{2, 4, 5}, lines)

	err = refuse(t, numbered("k%d: 1\n", 100), task.Overrides{})
	require.Len(t, err.Problems, 20)
	require.True(t, err.More)
}

func TestFlagErrorsNameTheFlag(t *testing.T) {
	for want, o := range map[string]task.Overrides{
		"--name: ":          {Name: "a b"},
		"--num-nodes: ":     {NumNodes: new(0)},
		"--infra: ":         {Infra: "moon"},
		"--cpus: ":          {CPUs: "0"},
		"--gpus: ":          {GPUs: "H100:x"},
		"--ports: ":         {Ports: []string{"9-1"}},
		"--git-ref: ":       {GitRef: "main"},
		"--git-url: ":       {GitURL: "u", Workdir: "."},
		"--env: ":           {Envs: map[string]string{"1A": "x"}},
		"--secret: A: ":     {Secrets: map[string]string{"A": "hunter2\x00"}},
		"--config: expect":  {Config: []string{"slurm"}},
		"--config: not val": {Config: []string{"slurm.cpu_partition=["}},
		"--config: cpu_partiton: did you mean cpu_partition?": {Config: []string{"slurm.cpu_partiton=a"}},
	} {
		err := refuse(t, "run: x", o)
		require.True(t, strings.HasPrefix(err.Error(), want), "%s: %v", want, err)
	}
}

func numbered(format string, count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i+1)
	}
	return b.String()
}

func TestLimits(t *testing.T) {
	bomb, mergeBomb := "a0: &a0 [x]\n", "a0: &a0 {x: 1}\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		mergeBomb += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	long := strings.Repeat("x", 100_000)
	for _, c := range [][2]string{
		{"run: " + strings.Repeat("x", taskfile.MaxBytes), "over the limit of 1 MB"},
		{bomb, "expands to over"},
		{mergeBomb, "expands to over"},
		{"run: &a " + long + "\nb: [" + strings.Repeat("*a,", 100) + "]", "expands to over"},
		{"envs: {A: " + long + "}\nworkdir: " + strings.Repeat("$A", 100), "expands to over"},
		{"resources: {accelerator_args: {tpu_name: " + long + "}, any_of: [" + numbered("{cpus: %d},", 100) + "]}", "expands to over"},
		{"envs: &a {A: *a}", "remove the loop"},
		{"envs: &a {<<: *a}", "remove the loop"},
		{"run: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested too deeply"},
		{"run: " + strings.Repeat("[", 500_000), "nested too deeply"},
		{"resources: {any_of: [" + numbered("{cpus: %d},", 1001) + "]}", "over 1000 candidates"},
		{strings.Repeat("run: x\n---\n", 1001), "over 1000 tasks"},
		{"envs:\n" + numbered("  V%d: x\n", 1001), "over 1000 entries"},
	} {
		require.ErrorContains(t, refuse(t, c[0], task.Overrides{}), c[1])
	}
}

// Whatever shape each field has, the result is an Error or a file that can be stored and reported.
func TestAnyShape(t *testing.T) {
	keys := strings.Fields(`name resources num_nodes workdir url ref file_mounts envs secrets run config volumes volume_mounts pool
		service managed_secrets inputs any_of ordered accelerators gpus infra cloud zone cpus memory instance_type autostop hook hooks
		events job_recovery ports labels image_id slurm sbatch_options kubernetes pod_config gcp mode source size execution
		primary_tasks termination_delay _cluster_config_overrides << A /a`)
	scalars := []string{"null", "''", "1", "-1", ".nan", "yes", "A", "$A", "parallel", "H100:1", "4CPU--8GB", "s3://b", "2026-01-02", "[]", "{}"}
	var value func(t *rapid.T, depth int) string
	entries := func(t *rapid.T, depth int) string {
		var parts []string
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 3).Draw(t, "keys") {
			parts = append(parts, key+": "+value(t, depth))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	value = func(t *rapid.T, depth int) string {
		switch shape := rapid.IntRange(0, 3).Draw(t, "shape"); {
		case depth == 0 || shape == 0:
			return rapid.SampledFrom(scalars).Draw(t, "scalar")
		case shape == 1:
			return "[" + value(t, depth-1) + ", " + value(t, depth-1) + "]"
		}
		return entries(t, depth-1)
	}
	rapid.Check(t, func(t *rapid.T) {
		doc := entries(t, 3)
		for _, text := range []string{doc, "resources: " + doc, "config: " + doc, "file_mounts: {/a: " + doc + "}", doc + "\n---\nrun: x"} {
			f, err := taskfile.Parse("t.yaml", []byte(text), task.Overrides{})
			if err != nil {
				require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
				continue
			}
			var stored task.File
			roundTrip(t, f, &stored)
			require.Equal(t, f, &stored)
			require.Len(t, taskfile.Report(f).Tasks, len(f.Tasks))
			require.False(t, slices.ContainsFunc(f.Tasks, func(t task.Task) bool { return len(t.Candidates) == 0 || t.NumNodes < 1 }))
		}
	})
}
