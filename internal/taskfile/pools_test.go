package taskfile_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func TestUnreachableAfter(t *testing.T) {
	const text = "resources: {job_recovery: {unreachable_after: %s}}"
	for value, want := range map[string]int{"10": 10, "5m": 300, "1m30s": 90, "7d": 604800} {
		require.Equal(t, want, parseTask(t, fmt.Sprintf(text, value)).Candidates[0].JobRecovery.UnreachableAfterSeconds)
	}
	for value, want := range map[string]string{"0": "from 10s to 7d", "9s": "from 10s to 7d", "8d": "from 10s to 7d", "soon": "whole number"} {
		_, err := taskfile.Parse("t.yaml", fmt.Appendf(nil, text, value), task.Overrides{})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n")
	}
}

func TestWhatHasAnEffectOnPools(t *testing.T) {
	require.Equal(t, task.Infra{Provider: task.SSH, Region: "lab"}, parseTask(t, "resources: {cloud: SSH, region: ssh-lab}").Candidates[0].Infra)
	require.Equal(t, "docker:x", parseTask(t, "resources: {infra: ssh, image_id: {ssh-lab: 'docker:x'}}").Candidates[0].ImageByRegion["lab"])
	const docker, lease = "config: {docker: {run_options: [--init]}}\n", "job_recovery: {unreachable_after: 5m}"
	for text, want := range map[string][]string{
		docker + "resources: {infra: ssh, image_id: 'docker:x', " + lease + "}":   nil,
		docker + "resources: {image_id: 'docker:x', " + lease + "}":               nil,
		docker + "resources: {infra: slurm, image_id: 'docker:x', " + lease + "}": {"config.docker", "resources.job_recovery"},
		docker + "resources: {infra: ssh}":                                        {"config.docker"},
		"config: {ssh: {provision_timeout: 5}}\nresources: {infra: ssh}":          {"config.ssh"},
	} {
		f := parse(t, text, task.Overrides{})
		var fields []string
		for _, n := range slices.Concat(f.AllNotices(), f.JobNotices()) {
			require.False(t, n.Refuse, n.Text())
			fields = append(fields, n.Field)
		}
		require.Equal(t, want, fields, text)
	}
}
