package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestWorkspacesAndLimits(t *testing.T) {
	w := newWorld(t)
	w.Config(roomy + "limits: {gpus: 1}\nworkspaces:\n  remote: {local: {disabled: true}, slurm: {allowed_clusters: [hpc]}, ssh: {allowed_node_pools: all}}\n")
	refused := func(why string, args ...string) {
		t.Helper()
		result := w.Exits(1, args...)
		require.Contains(t, result.Stdout+result.Stderr, why)
	}
	refused("workspace remote does not allow local", launch("dev", "--workspace", "remote", "true")...)
	refused("workspace remote does not allow slurm/other, only hpc", "show-gpus", "--workspace", "remote", "--infra", "slurm/other")
	require.Contains(t, w.Run("workspaces", "list").Stdout, "slurm/hpc, kubernetes, ssh")

	w.Run("workspaces", "create", "vision", "--private", "--infra", "local")
	w.Run("workspaces", "use", "vision")
	w.Run(launch("dev", "--gpus", "H100:1", "true")...)
	require.Regexp(t, `WORKSPACE\n.*dev.*vision`, w.Run("status").Stdout)
	require.Equal(t, rest.NewAllowance(1, 1), harness.JSON[rest.Limits](w, "limits").GPUs)
	const full = "a limit of 1 GPU and holds 1"
	refused(full, launch("more", "--gpus", "H100:1", "true")...)
	w.Try("jobs", "launch", "-y", "-d", "--infra", "local", "--gpus", "H100:2", "true")
	require.Contains(t, *w.AwaitTask(1, domain.TaskFailedPrechecks).FailureReason, "it needs 2 GPUs")

	job := w.Submit("--infra", "local", "--gpus", "H100:1", "true")
	w.Until("the job says why it waits", func() bool { return strings.Contains(w.Tasks(job)[0].Details, full) })
	refused("cluster dev", "workspaces", "delete", "-y", "vision")
	w.Run("stop", "-y", "dev")
	require.Equal(t, "vision", w.AwaitTask(job, domain.TaskSucceeded).Workspace)

	w.Run("workspaces", "update", "vision", "--infra", "none")
	refused("workspace vision does not allow local", "start", "-y", "dev")
	w.Run("down", "-y", "dev")
	w.Until("only history is left", func() bool { return w.Try("workspaces", "delete", "-y", "vision").Code == 0 })
	refused(`no workspace "vision"`, launch("dev", "true")...)
}
