//go:build sites

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestOneLoginServesALaunchThirtyTailsAndTenShells(t *testing.T) {
	l := newLab(t, site.PortTOTP)
	l.site.LimitSessions(l.user, 1)
	// Without -y the plan comes first. Its prompt must not swallow the answer to the question after it.
	launch, _ := l.withCode("launch", "-d", "-c", "dev", "--infra", "slurm", "--gpus", "H100:2", "echo first; "+awaitGo+"; echo last")
	launch.Expect("Proceed?")
	launch.Send("y\r")
	launch.Exits(0)

	var tails, shells []*harness.Process
	for range 30 {
		tails = append(tails, l.Start("logs", "dev", "1"))
	}
	for range 10 {
		shells = append(shells, l.Spawn(l.Command("ssh", "-F", filepath.Join(l.AloftHome, "ssh_config"), "dev",
			`echo "$(hostname) $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES $(grep freezer /proc/self/cgroup)"; `+awaitGo)))
	}
	job := l.squeue("%i")
	for _, p := range tails {
		p.Expect("first")
	}
	for _, p := range shells {
		p.Expect(fmt.Sprintf("c2 %s 0,1 ", job))
		p.Expect("/job_" + job + "/")
	}
	l.touch("go")
	for _, p := range tails {
		require.Contains(t, p.Exits(0).Stdout, "last")
	}
	for _, p := range shells {
		p.Exits(0)
	}
	require.Contains(t, l.Try("ssh", "dev-worker1", "--", "true").Stderr, "out of range")
	l.Run("down", "-y", "dev")
	require.Equal(t, 1, l.site.Logins(l.user))
}

func TestJobsGoOnWhileTheSiteNeedsLogin(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	launch, _ := l.withCode("launch", "-y", "-c", "dev", "--infra", "slurm",
		`echo before; `+awaitGo+`; echo unseen; echo >"$ALOFT_LOGIN_HOME/done"`)
	launch.Expect("before")

	l.dropLink()
	l.Until("the site to need login", l.needsLogin)
	seen := l.Scrape()
	require.Equal(t, []float64{0, 1, 1}, []float64{seen.Sum("aloft_links_up"), seen.Sum("aloft_links_needing_login"), seen.Sum("aloft_link_drops_total")})
	status := l.Run("status")
	require.Contains(t, status.Stdout, "UP")
	require.Contains(t, status.Stderr, "slurm/hpc needs login")
	require.Contains(t, l.Try("ssh", "dev", "--", "true").Stderr, "aloft login hpc")
	l.touch("go")
	l.Until("the job to end unseen", func() bool { return l.read("done") != "" })
	require.Equal(t, domain.JobRunning, l.Job("dev", 1).Status, "nothing is guessed")

	waiting := l.Start("exec", "dev", "echo afterwards") // in a pipe, so it cannot ask
	waiting.ExpectStderr("aloft login hpc")
	l.KillServer()
	l.StartServer()
	l.Until("the site to need login after a restart", l.needsLogin)
	require.Equal(t, 1, l.site.Logins(l.user))

	code := l.site.Code(l.user)
	login := l.Command("aloft", "login", "hpc")
	login.Stdin = strings.NewReader(code + "\n")
	l.Spawn(login).Exits(0)
	require.False(t, l.needsLogin())
	require.Contains(t, launch.Exits(0).Stdout, "unseen")
	require.Contains(t, waiting.Exits(0).Stdout, "afterwards")
	require.Equal(t, 2, l.site.Logins(l.user))

	found, _ := exec.Command("grep", "-rlaE", "(^|[^0-9a-f.])"+code+"([^0-9a-f]|$)", l.AloftHome).Output() // it fails when it finds nothing
	require.Empty(t, string(found), "the code was stored")
}

func TestARemovedSiteNoLongerNeedsLogin(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	l.Try("check", "slurm") // in a pipe, so it cannot ask
	l.Until("the site to need login", l.needsLogin)
	const warning = "slurm/hpc needs login"
	config := filepath.Join(l.Home, ".slurm", "config")

	l.Write(config, "Host other\n")
	require.NotContains(t, l.Run("status").Stderr, warning)
	require.NotContains(t, l.Run("login").Stdout, "hpc")

	l.usePort(site.PortTOTP)
	require.Contains(t, l.Run("status").Stderr, warning)

	require.NoError(t, os.Remove(config))
	require.NotContains(t, l.Run("status").Stderr, warning)
}

func TestAWrongCodeLeavesNothing(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	launch := l.StartOnTerminal("launch", "-y", "-c", "dev", "--infra", "slurm", "echo never")
	for _, wrong := range []string{"000001", "000002", "000003"} {
		launch.Expect(codePrompt)
		launch.Send(wrong + "\r")
	}
	shown := launch.Exits(1).Stdout
	require.Regexp(t, `Error:.*hpc.*(code|answer)`, shown)
	require.Equal(t, 3, strings.Count(shown, codePrompt))
	require.Empty(t, harness.JSON[[]rest.Cluster](l.World, "status"))
	require.Zero(t, l.site.Logins(l.user))

	check, _ := l.withCode("check", "slurm")
	require.Contains(t, check.Exits(0).Stdout, "Slurm 22.05")
}

func TestAPurgeEndsAJobWhoseLoginHasLapsed(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	login, _ := l.withCode("login", "hpc")
	login.Exits(0)
	l.AwaitTask(l.Submit("--infra", "slurm", awaitGo), domain.TaskRunning)
	l.dropLink()
	l.Until("the site to need login", l.needsLogin)

	l.Run("jobs", "cancel", "--async", "1")
	require.Equal(t, domain.TaskCancelling, l.Tasks(1)[0].Status)
	l.Run("jobs", "cancel", "--purge", "1")
	l.AwaitTask(1, domain.TaskCancelled)
	require.NotEmpty(t, l.squeue("%i"), "nothing could end it there")
	l.touch("go")
	l.awaitFreeNodes()
}
