package e2e

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

func awaitBackoff(w *harness.World, job int) {
	w.T.Helper()
	w.Until(fmt.Sprintf("job %d to wait for nodes", job), func() bool { return w.Tasks(job)[0].ScheduleState == domain.ScheduleBackoff })
}

func TestJobsGetABusyGPUInOrder(t *testing.T) {
	w := newWorld(t)
	w.Run(launch("dev", "--gpus", "A100")...)
	wait := []string{"jobs", "wait"}
	for i, priority := range []string{"0", "0", "-5", "10", "0", "10", "0"} {
		id := submit(w, "--gpus", "A100", "--priority="+priority, fmt.Sprintf("echo -n %d >> %s", i+1, w.Path("order")))
		if wait = append(wait, strconv.Itoa(id)); id == 1 || id == 4 {
			awaitBackoff(w, id)
		}
	}
	require.Empty(t, runs(w, "AloftJob='2'"), "it is only a row while one like it waits")
	w.Run(managed("--gpus", "H100", "true")...)
	w.Run("jobs", "cancel", "-y", "1") // its own clock could let it in at any moment
	w.Run("down", "-y", "dev")
	w.Exits(domain.ExitCancelled, wait...)
	require.Equal(t, []string{"462573"}, fileLines(w.Path("order")))
	requireNoClusters(w)
}

func TestGroupThatFitsOnlyInPartFailsAtOnce(t *testing.T) {
	w := newWorld(t)
	group := func(second string) []string {
		return managed(w.Write("group.yaml", fmt.Sprintf(
			"name: pair\nexecution: parallel\n---\nresources: {accelerators: 'H100:2'}\nrun: 'true'\n---\nresources: {accelerators: %s}\nrun: 'true'\n", second)))
	}
	require.Contains(t, w.Exits(domain.ExitFailed, group("H100")...).Stderr, "FAILED_PRECHECKS: the job group fits nowhere: its tasks need H100:3 at once, and local has 2")
	w.Run(group("A100")...)
}

func TestStrategySaysWhereARecoveryLooksFirst(t *testing.T) {
	w := newWorld(t)
	task := w.Write("task.yaml", `
resources:
  accelerators: [H100:1, A100:1]
  job_recovery: {recover_on_exit_codes: 9}
run: echo on $CUDA_VISIBLE_DEVICES; [ $ALOFT_ATTEMPT = 2 ] || exit 9
`)
	require.Contains(t, printed(w.Run(managed(task)...).Stdout), "on 2")
	require.Equal(t, map[string]float64{"A100": 1}, w.Tasks(1)[0].Accelerators)
	w.Run(managed(task, "--job-recovery", "FAILOVER")...)
	require.Equal(t, []string{"on 0"}, printed(w.Run("jobs", "logs", "2", "--attempt", "2").Stdout))
}
