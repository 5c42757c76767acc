//go:build sites

package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/deployment"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestAStandbyTakesOverASiteWith2FA(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	l.deployed = true
	d := deployment.Start(l.World, deployment.Options{})
	t.Cleanup(func() { l.site.Exec("login", "scancel", "--user", l.user.Name) })
	launch, _ := l.withCode("launch", "-y", "-c", "dev", "--infra", "slurm", "echo before; "+awaitGo+"; echo after")
	launch.Expect("before")
	job := l.squeue("%i")
	for range d.APIs {
		require.Equal(t, job+"\n", l.Run("ssh", "dev", "--", "echo $SLURM_JOB_ID").Stdout)
	}
	require.Equal(t, 1, l.site.Logins(l.user), "only one of four processes has logged in")

	leader, _ := d.Leader()
	leader.Kill()
	l.Until("the site to need login", l.needsLogin)
	require.Equal(t, domain.ClusterUp, l.Cluster("dev").Status)
	login, _ := l.withCode("login", "hpc")
	login.Exits(0)
	l.touch("go")
	launch.Expect("after")
	launch.Exits(0)
	require.Equal(t, job, l.squeue("%i"))
	l.Run("down", "-y", "dev")
	l.awaitFreeNodes()
	require.Equal(t, 2, l.site.Logins(l.user))
}
