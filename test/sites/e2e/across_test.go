//go:build sites

package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/kubesite"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestAJobThatLosesItsSlurmNodesFinishesOnKubernetes(t *testing.T) {
	t.Parallel()
	kube := kubesite.Get(t)
	kube.Share() // its own tests run meanwhile
	namespace := kube.Namespace()
	l := newLab(t, site.PortKey)
	kube.Equip(l.World, namespace)
	l.Write("input", "the same files\n")
	l.Write("task.yaml", fmt.Sprintf(`
num_nodes: 2
workdir: .
resources:
  ordered:
    - {infra: slurm}
    - {infra: k8s, cpus: 0.05, memory: 0.1, image_id: "docker:%s"}
run: |
  echo "attempt $ALOFT_ATTEMPT on ${IMAGE_NAME:-Slurm} has $(cat input)"
  [ -z "$SLURM_JOB_ID" ] || sleep 600
`, kubesite.Debian))
	launch := l.Start("jobs", "launch", "task.yaml")
	launch.Expect("attempt 1 on Slurm has the same files")
	job := l.squeue("%i")
	l.site.Exec("login", "scancel", job)

	require.Contains(t, launch.Exits(0).Stdout, "attempt 2 on debian has the same files")
	require.Equal(t, 1, l.AwaitTask(1, domain.TaskSucceeded).RecoveryCount)
	require.Regexp(t, "(?s)Slurm job "+job+" ended as CANCELLED.*kubernetes/admin", l.Story(1))
	require.Empty(t, kube.Kubectl("--namespace", namespace, "get", "pods", "--output=name"))
}
