package taskfile_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func parse(t require.TestingT, text string, o task.Overrides) *task.File {
	f, err := taskfile.Parse("t.yaml", []byte(text), o)
	require.NoError(t, err)
	return f
}

func parseTask(t require.TestingT, text string) task.Task {
	f := parse(t, text, task.Overrides{})
	require.Len(t, f.Tasks, 1)
	return f.Tasks[0]
}

const everything = `name: train
num_nodes: 3
workdir: {url: "https://$TOKEN@git.example/r.git", ref: 1.10}
envs: {SET: é, MODEL: small, LATER: }
secrets: {TOKEN: hunter2, KEY: }
file_mounts:
  /data/${MODEL}: ~/sets/$SET/$UNKNOWN/${MODEL:-x}
  /b/$TOKEN: {name: $TOKEN, source: [a, b], store: s3, mode: copy, persistent: no}
  /a: s3://bucket/key
volumes: {/v: shared, /w: {size: 2Ti, type: k8s-pvc}}
resources: {cpus: 4+, ports: 80, labels: {team: ml}}
config:
  slurm:
    cpu_partition: cpu
    sbatch_options: {time: 12:00:00, mail_type: END, exclusive: true, qos: null}
  kubernetes: {pod_config: {spec: {hostIPC: yes, mode: 0644}}, provision_timeout: -1, kueue: {local_queue_name: q}}
  hooks: [{run: save}]
setup: pip install x
run: |
  echo "$TOKEN ✓ 🚀" # kept

  	indented
`

func TestEveryField(t *testing.T) {
	f := parse(t, everything, task.Overrides{})
	got := f.Tasks[0]
	require.Equal(t, "train", f.Name)
	require.Equal(t, 3, got.NumNodes)
	require.Equal(t, "echo \"$TOKEN ✓ 🚀\" # kept\n\n\tindented\n", got.Run)
	require.Equal(t, &task.Workdir{URL: "https://hunter2@git.example/r.git", Ref: "1.10"}, got.Workdir)
	require.Equal(t, []task.UnsetVar{{Name: "LATER", Line: 4}, {Name: "KEY", Secret: true, Line: 5}}, got.Unset)
	require.Equal(t, []task.Mount{
		{Dest: "/a", Bucket: &task.Bucket{Sources: []string{"s3://bucket/key"}, Persistent: true, Mode: "COPY"}},
		{Dest: "/b/hunter2", Bucket: &task.Bucket{Name: "hunter2", Sources: []string{"a", "b"}, Store: "s3", Mode: "COPY"}},
		{Dest: "/data/small", Source: "~/sets/é/$UNKNOWN/${MODEL:-x}"},
	}, got.Mounts)
	require.Equal(t, []task.Volume{{Path: "/v", Name: "shared"}, {Path: "/w", Scratch: domain.VolumeSpec{SizeGB: 2048}}}, got.Volumes)
	require.Equal(t, task.Config{
		Slurm: task.SlurmConfig{CPUPartition: "cpu", SbatchOptions: []task.SbatchOption{
			{Name: "time", Value: "12:00:00"}, {Name: "mail-type", Value: "END"}, {Name: "exclusive", Bare: true}, {Name: "qos", Off: true},
		}},
		Kubernetes: task.PodConfig{Pod: []byte(`{"spec":{"hostIPC":true,"mode":420}}`), ProvisionTimeout: new(-1), Queue: "q"},
		Hooks:      []task.Hook{{Run: "save", Events: []string{"stop", "preemption", "down"}, TimeoutSeconds: 3600}},
	}, got.Config)

	var stored task.File
	roundTrip(t, f, &stored)
	require.Equal(t, f, &stored)
}

func TestReport(t *testing.T) {
	report := taskfile.Report(parse(t, everything, task.Overrides{}))
	data, err := json.Marshal(report)
	require.NoError(t, err)
	require.NotContains(t, string(data), "hunter2")
	require.Equal(t, "https://<redacted>@git.example/r.git", report.Tasks[0].Workdir.URL)
	require.Equal(t, map[string]*string{"TOKEN": new(task.Redacted), "KEY": nil}, report.Tasks[0].Secrets)
	all := strings.Join(report.Warnings, "\n")
	for _, want := range []string{
		"t.yaml:4: envs.LATER: has no value; pass --env LATER=", "t.yaml:5: secrets.KEY: has no value; pass --secret KEY=",
		"t.yaml:8: file_mounts./b/<redacted>: the name holds a secret",
	} {
		require.Contains(t, all, want)
	}

	data, err = json.Marshal(taskfile.Report(parse(t, "run: x", task.Overrides{})))
	require.NoError(t, err)
	require.JSONEq(t, `{"tasks":[{"name":null,"num_nodes":1,"envs":{},"secrets":{},"run":"x","resources":[{}]}],"warnings":[]}`, string(data))
}

// The expected values are those of str(yaml.safe_load(...)) in Python.
func TestScalarsReadAsInPython(t *testing.T) {
	for written, want := range map[string]string{
		"yes": "True", "Off": "False", "y": "y", "tRue": "tRue", `"yes"`: "yes", "!!str 010": "010", "!!float 1": "1.0", `""`: "",
		"010": "8", "08": "08", "0x10": "16", "0b11": "3", "0o10": "0o10", "1_000": "1000", "1:30": "90", "-0": "0", "+5": "5",
		"123456789012345678901234567890": "123456789012345678901234567890",
		"3.10":                           "3.1", "1.0e-4": "0.0001", "1e-4": "1e-4", "1.0e4": "1.0e4", "0.00001": "1e-05", "1.": "1.0", ".5": "0.5", "-.5": "-.5",
		"1.0e+16": "1e+16", "1:30.5": "90.5", "-.inf": "-inf", ".NaN": "nan", "1.2.3": "1.2.3",
		"2026-01-02": "2026-01-02", "2026-1-2T3:04:05.5Z": "2026-01-02 03:04:05.500000+00:00",
	} {
		require.Equal(t, want, parseTask(t, "envs:\n  V: "+written).Envs["V"], written)
	}
}

func TestRespeltValuesAreWarnedOf(t *testing.T) {
	text := "envs:\n  PY: 3.10\n  N: 5\n  DEBUG: true\nsecrets:\n  PIN: 0123\n"
	remarks := parse(t, text, task.Overrides{}).Remarks
	require.Len(t, remarks, 2)
	require.Equal(t, []string{"envs.PY", "secrets.PIN"}, []string{remarks[0].Field, remarks[1].Field})
}

func TestPastedTextIsKeptAndWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"secrets:\n  T: “hunter2”":                       "t.yaml:2: secrets.T: starts with a curly quote",
		"envs: {A: b\u00a0}":                             "envs.A: holds a no-break or invisible space",
		"workdir: \u200bsrc":                             "workdir: holds a no-break or invisible space",
		"run: |\n  cd x\n  train \\ \n    --fast":        `run: line 2 of the script has a blank after its \`,
		"setup: pip\u00a0install x":                      "setup: line 1 of the script has a no-break",
		"run: train --name “a b”":                        "run: line 1 of the script has a curly quote",
		"run: “train”":                                   "run: line 1 of the script has a curly quote",
		"envs: {A: '“b”', B: it’s, C: \"1\u00a0€\"}":     "",
		"run: |\n  echo '“a”\u00a0' \\\n  b # “c” \\ \n": "",
	} {
		remarks := parse(t, text, task.Overrides{}).Remarks
		if want == "" {
			require.Empty(t, remarks, text)
			continue
		}
		require.Len(t, remarks, 1, text)
		require.Contains(t, remarks[0].In("t.yaml"), want)
		require.NotContains(t, remarks[0].Text(), "hunter2")
	}
	require.Equal(t, "“b”", parseTask(t, "envs: {A: “b”}").Envs["A"])
}

func TestAnchorsMergesAndRepeats(t *testing.T) {
	f := parse(t, `_metadata:
  a: &a {X: a, Y: a}
  b: &b {X: b, Z: b}
envs:
  Y: own
  <<: [*a, *b]
setup: &script echo hi
run: first
run: *script
`, task.Overrides{})
	require.Equal(t, map[string]string{"X": "a", "Y": "own", "Z": "b"}, f.Tasks[0].Envs)
	require.Equal(t, "echo hi", f.Tasks[0].Run)
	require.Equal(t, []string{"t.yaml:9: run: is given twice, so the value on line 8 has no effect; remove one"}, taskfile.Report(f).Warnings)
}

func TestSubstitutionIsOnePassAfterFlags(t *testing.T) {
	f := parse(t, `envs: {A: file, B: $A, C: env}
secrets: {C: secret}
workdir: $A/$B/$C
service: {readiness_probe: {path: /$A, headers: {X-$A: $C}}}
`, task.Overrides{Envs: map[string]string{"A": "flag"}})
	require.Equal(t, "flag/$A/secret", f.Tasks[0].Workdir.Path)
	require.JSONEq(t, `{"readiness_probe":{"path":"/flag","headers":{"X-flag":"secret"}}}`, string(f.Tasks[0].Service))
}

func TestWindowsFileReadsLikeACleanOne(t *testing.T) {
	data := []byte{0xff, 0xfe}
	for _, u := range utf16.Encode([]rune(strings.ReplaceAll(everything, "\n", "\r\n"))) {
		data = append(data, byte(u), byte(u>>8))
	}
	require.Equal(t, parse(t, everything, task.Overrides{}), parse(t, string(data), task.Overrides{}))
}

func TestScriptMayStartWithATab(t *testing.T) {
	require.Equal(t, "\techo\n", parseTask(t, "run: |2\n  \techo\n").Run)
}

func TestDocuments(t *testing.T) {
	f := parse(t, "name: job\n---\nname: a\n---\nrun: x\n---\n", task.Overrides{})
	require.Equal(t, "job", f.Name)
	require.Equal(t, []string{"a", "job-1"}, []string{f.Tasks[0].Name, f.Tasks[1].Name})
	require.Equal(t, "pipeline", f.ClusterNotices()[0].Field)

	f = parse(t, "name: g\nexecution: parallel\nprimary_tasks: [a]\ntermination_delay: {default: 30s, b: 2m}\n---\nname: a\n---\nname: b\n", task.Overrides{})
	require.Equal(t, task.Parallel, f.Execution)
	require.Equal(t, []string{"a"}, f.PrimaryTasks)
	require.Equal(t, map[string]int{"default": 30, "b": 120}, f.TerminationDelay)

	require.Equal(t, "alone", parseTask(t, "name: alone").Name)
	require.Contains(t, parse(t, "# nothing\n", task.Overrides{}).Notices()[0].Message, "empty")
	require.Equal(t, &task.Pool{MinWorkers: 1, MaxWorkers: 3}, parseTask(t, "pool: {min_workers: 1, max_workers: 3}").Pool)

	secrets := parseTask(t, "secrets: [secrets:HELD, MINE]\nmanaged_secrets: [{KEY: {mount_path: /k}}]")
	require.Equal(t, []string{"HELD", "KEY"}, secrets.ManagedSecrets)
	require.ErrorContains(t, secrets.MissingVars(), "--secret MINE=")
}

func TestSkyPilotClientText(t *testing.T) {
	const text = "name: sky-cmd\n---\n\nname: sky-cmd\n\nresources:\n  disk_size: 256\n\nnum_nodes: 1\n\nrun: echo hi\n\n" +
		"file_mounts: {}\n\nfile_mounts_mapping: {}\n\nvolumes: {}\n_metadata: {git_commit: abc}\n_user_specified_yaml: 'run: echo hi'\n"
	f := parse(t, text, task.Overrides{})
	require.Len(t, f.Tasks, 1)
	require.Empty(t, f.AllNotices())

	moved := parseTask(t, "resources: {_cluster_config_overrides: {slurm: {cpu_partition: c}}}")
	require.Equal(t, "c", moved.Config.Slurm.CPUPartition)
}

// Each of these is well formed, and must not be dropped in silence.
func TestNothingIsDroppedInSilence(t *testing.T) {
	for refuse, texts := range map[bool][]string{
		true: {
			"service: {replicas: 1}", "{volumes: {/v: v}, resources: {infra: slurm}}", "volume_mounts: [{path: v, volume_name: v}]",
			"managed_secrets: [A]", "secrets: {secrets:A: }", "api_server_access: true",
			"file_mounts: {/d: oci://abc}", "resources: {cloud: AWS}", "resources: {instance_type: p3.2xlarge}",
			"resources: {use_spot: true}",
			"resources: {volumes: [{path: /v}]}", "resources: {accelerator_args: {tpu_vm: no}}", "resources: {local_disk: nvme}",
		},
		false: {
			"inputs: {gs://b: 7}", "outputs: {m: 0.1}", "config: {gcp: {a: b}}", "config: {docker: {run_options: -v}}",
			"config: {nvidia_gpus: {disable_ecc: true}}", "resources: {disk_size: 1TB}", "resources: {disk_tier: best}",
			"resources: {network_tier: best}", "resources: {max_hourly_cost: 2}",
		},
	} {
		for _, text := range texts {
			notices := parse(t, "\n"+text, task.Overrides{}).AllNotices()
			require.Len(t, notices, 1, text)
			require.Equal(t, refuse, notices[0].Refuse, text)
			require.Equal(t, 2, notices[0].Line, text)
			require.Equal(t, !refuse, strings.Contains(notices[0].Message, "has no effect"), text)
		}
	}
}

func TestOverrides(t *testing.T) {
	f := parse(t, everything, task.Overrides{
		Name: "other", NumNodes: new(1), Workdir: "./$MODEL", Ports: []string{"none"},
		Envs: map[string]string{"LATER": "010"}, Secrets: map[string]string{"KEY": ""},
		Config: []string{"slurm.sbatch_options.time=1:00:00", "slurm.sbatch_options.exclusive=false"},
	})
	got := f.Tasks[0]
	require.Equal(t, []string{"other", "other"}, []string{f.Name, got.Name})
	require.Equal(t, 1, got.NumNodes)
	require.Equal(t, &task.Workdir{Path: "./small"}, got.Workdir)
	require.Empty(t, got.Candidates[0].Ports)
	require.Equal(t, "010", got.Envs["LATER"])
	require.NoError(t, got.MissingVars())
	require.Equal(t, []task.SbatchOption{
		{Name: "time", Value: "1:00:00"}, {Name: "mail-type", Value: "END"}, {Name: "exclusive", Off: true}, {Name: "qos", Off: true},
	}, got.Config.Slurm.SbatchOptions)

	require.Equal(t, "v2", parse(t, everything, task.Overrides{GitRef: "v2"}).Tasks[0].Workdir.Ref)
}

func TestAnyCommandSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cmd := strings.ReplaceAll(rapid.String().Draw(t, "cmd"), "\x00", "")
		require.Equal(t, cmd, parseTask(t, string(taskfile.FromCommand(cmd))).Run)
	})
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "t.yaml")
	_, err := taskfile.Read(path)
	require.ErrorContains(t, err, "t.yaml: no such file")
	_, err = taskfile.Read(dir)
	require.ErrorContains(t, err, "is a folder")

	require.NoError(t, os.WriteFile(path, make([]byte, taskfile.MaxBytes), 0o600))
	data, err := taskfile.Read(path)
	require.NoError(t, err)
	require.Len(t, data, taskfile.MaxBytes)
	require.NoError(t, os.Truncate(path, taskfile.MaxBytes+1))
	_, err = taskfile.Read(path)
	require.ErrorContains(t, err, "1 MB")
}
