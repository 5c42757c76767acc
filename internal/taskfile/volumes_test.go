package taskfile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func TestAVolumesFile(t *testing.T) {
	const text = "\ufeffname: data\r\ntype: k8s-pvc\r\ninfra: k8s/arn:aws/prod\r\nsize: 2Ti\r\nlabels: {team: a}\r\n" +
		"config: {access_mode: readwritemany, storage_class_name: nfs, namespace: lab}\r\n"
	want := domain.Volume{Name: "data", Kind: task.Kubernetes, Site: "arn:aws/prod", Spec: domain.VolumeSpec{
		SizeGB: 2048, AccessMode: domain.ReadWriteMany, StorageClass: "nfs", Namespace: "lab", Labels: map[string]string{"team": "a"},
	}}
	got, err := taskfile.ParseVolume("v.yaml", []byte(text), taskfile.VolumeFlags{})
	require.NoError(t, err)
	require.Equal(t, want, got)

	want.Name, want.Site, want.Spec.SizeGB, want.Spec.Existing = "other", "", 0.5, true
	got, err = taskfile.ParseVolume("v.yaml", []byte(text), taskfile.VolumeFlags{Name: "other", Infra: "k8s", Size: "512MB", UseExisting: new(true)})
	require.NoError(t, err)
	require.Equal(t, want, got)

	for text, want := range map[string]string{
		"":                                   "has no name",
		"name: a":                            "has no size",
		"name: A_b\nsize: 1":                 "v.yaml:1: name:",
		"name: a\nsize: -1":                  "v.yaml:2: size:",
		"name: a\nsize: 1\ninfra: slurm":     "only on Kubernetes",
		"name: a\nsize: 1\ntype: runpod":     "expected one of k8s-pvc",
		"name: a\nsize: 1\nlables: {}":       "did you mean labels",
		"name: a\nsize: 1\ncpus: 1":          "unknown field",
		"name: a\nsize: 1\n---\nname: b":     "one volume",
		"name: a\nconfig: {namespace: ../x}": "config.namespace",
		"- a":                                "not a volume",
	} {
		_, err := taskfile.ParseVolume("v.yaml", []byte(text), taskfile.VolumeFlags{})
		require.ErrorContains(t, err, want, text)
	}
}

func TestATasksVolumes(t *testing.T) {
	want := []task.Volume{
		{Path: "/a", Name: "data", SubPath: "runs/1"},
		{Path: "~/b", Scratch: domain.VolumeSpec{SizeGB: 5, AccessMode: domain.ReadWriteMany}},
	}
	for _, text := range []string{
		"envs: {N: 1}\nvolumes: {/a: {name: data, sub_path: runs/$N}, ~/b: {size: 5, config: {access_mode: ReadWriteMany}}}",
		`volume_mounts:
- {path: /a, volume_name: data, sub_path: runs/1, is_ephemeral: false, volume_config: {name_on_cloud: x}}
- {path: ~/b, volume_name: "", is_ephemeral: true, volume_config: {size: "5", type: "", config: {access_mode: ReadWriteMany}}}`,
	} {
		f := parse(t, text, task.Overrides{})
		require.Equal(t, want, f.Tasks[0].Volumes)
		require.Empty(t, f.AllNotices())
	}
	for text, want := range map[string]string{
		"{/a: {name: v, size: 1}}":         "remove either size or name",
		"{/a: {name: v, sub_path: ../up}}": "leads out of the volume",
		"{/a: {name: v, labels: {}}}":      "unknown field",
		"{/a: v, //a: w}":                  "same path",
		"{/a: }":                           "names no volume",
	} {
		_, err := taskfile.Parse("t.yaml", []byte("volumes: "+text), task.Overrides{})
		require.ErrorContains(t, err, want, text)
	}
}
