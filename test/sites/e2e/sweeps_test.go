//go:build sites

package e2e_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

// sweepUnderASubmitLimit needs a site that enforces accounts.
func sweepUnderASubmitLimit(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Config("slurm: {call_budget: {per_minute: 300, burst: 3}, sbatch_options: {account: lab, qos: " + l.enrol("MaxSubmitJobsPerUser=2") + "}}\n")
	l.wrapSbatch("echo \"$*\" >>~/asked\nexec /usr/bin/sbatch \"$@\"\n")
	asked := func() (jobs []string) {
		for _, call := range regexp.MustCompile(`--job-name=(grid-\d)`).FindAllStringSubmatch(l.read("asked"), -1) {
			jobs = append(jobs, call[1])
		}
		return jobs
	}

	id := l.SubmitSweep("-n", "grid", "--infra", "slurm/hpc/main", "--num-jobs", "5", awaitGo)
	l.AwaitMember(id, 0, domain.TaskRunning)
	l.Until("the third member to be refused twice", func() bool {
		return strings.Count(l.Run("jobs", "logs", "4", "--controller", "--no-follow").Stdout, "Trying again") >= 2
	})
	require.Contains(t, l.Run("jobs", "logs", "4", "--controller", "--no-follow").Stdout, "QOSMaxSubmitJobPerUserLimit")
	require.Equal(t, []string{"grid-2", "grid-3", "grid-4"}, slices.Compact(asked()), "those behind it ask nothing")

	l.touch("go")
	require.Contains(t, l.Run("jobs", "wait", id).Stdout, "5 SUCCEEDED")
	require.Equal(t, []string{"grid-2", "grid-3", "grid-4", "grid-5", "grid-6"}, slices.Compact(asked()))
	t.Logf("sbatch was called for %v", asked())

	id = l.SubmitSweep("--infra", "slurm/hpc/main", "--config", "slurm.sbatch_options.qos=nosuch", "--num-jobs", "100", "true")
	require.Contains(t, l.Exits(domain.ExitFailed, "jobs", "wait", id).Stdout, "100 FAILED_PRECHECKS")
	require.Equal(t, 3, strings.Count(l.read("asked"), "--qos=nosuch"))
}
