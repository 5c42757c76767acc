package task_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

func TestParseInfra(t *testing.T) {
	for text, want := range map[string]task.Infra{
		"":              {},
		"*":             {},
		"Local":         {Provider: task.Local},
		"*/eu":          {Region: "eu"},
		"slurm/hpc/":    {Provider: task.Slurm, Region: "hpc"},
		"slurm/*/gpu":   {Provider: task.Slurm, Zone: "gpu"},
		"k8s/Arn:x/y/z": {Provider: task.Kubernetes, Region: "Arn:x/y/z"},
		"ssh/lab":       {Provider: task.SSH, Region: "lab"},
	} {
		got, err := task.ParseInfra(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
		again, err := task.ParseInfra(got.String())
		require.NoError(t, err)
		require.Equal(t, want, again, text)
	}
	for _, text := range []string{"moon", "slurm/a/b/c", "slurm//gpu", "slurm/a\nb"} {
		_, err := task.ParseInfra(text)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err), text)
	}
}

func TestMissingVars(t *testing.T) {
	require.NoError(t, new(task.Task).MissingVars())
	err := (&task.Task{Unset: []task.UnsetVar{{Name: "A"}, {Name: "B", Secret: true}}}).MissingVars()
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	require.ErrorContains(t, err, "--env A=")
	require.ErrorContains(t, err, "--secret B=")
}

func TestRedact(t *testing.T) {
	tk := task.Task{Secrets: map[string]string{"EMPTY": "", "SHORT": "red", "LONG": "red-fox"}}
	require.Equal(t, "/<redacted>/<redacted>/x", tk.Redact("/red-fox/red/x"))
}

func TestOnlyRunnablePlacesHaveNoNotice(t *testing.T) {
	require.Empty(t, task.Resources{}.Notices())
	require.Empty(t, task.Resources{Infra: task.Infra{Provider: task.Local}, DiskGB: task.DefaultDiskGB}.Notices())

	notices := task.Resources{Infra: task.Infra{Provider: "aws"}, Lines: task.Lines{"resources.infra": 3}}.Notices()
	require.Len(t, notices, 1)
	require.True(t, notices[0].Refuse)
	require.Contains(t, notices[0].In("t.yaml"), "t.yaml:3: resources.infra: aws is a public cloud")
}
