//go:build sites

package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/sites/site"
)

func TestWorkerPoolOutlivesTheTimeLimit(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Run("jobs", "pool", "apply", "-y", "-p", "crew", l.Write("pool.yaml", `
pool: {workers: 1}
resources: {infra: slurm, cpus: 2, job_recovery: {grace_period: 30s}}
config: {slurm: {sbatch_options: {time: 1}}}
setup: echo ready > ~/word`))
	r := l.Run("jobs", "launch", "-y", "--pool", "crew", l.Write("job.yaml", `
resources: {cpus: 1, job_recovery: {warning_signal: USR1}}
run: |
  cd $ALOFT_CHECKPOINT_DIR
  if [ -e warned ]; then echo "resumed, $(cat ~/word)"; exit; fi
  trap 'touch warned; exit' USR1
  sleep 600 & wait`))
	require.Contains(t, r.Stdout, "resumed, ready")
	require.Contains(t, l.Story(1), "is about to reach its time limit of 1:00")
	require.NotContains(t, l.Story(1), "Attempt 2 runs on crew-worker-1,")
	l.Run("jobs", "pool", "down", "-y", "crew")
	l.awaitFreeNodes()
}
