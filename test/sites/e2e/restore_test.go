//go:build sites

package e2e_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestARestoredServerAdoptsWhatRunsAndRepeatsNothing(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	submit := func(name, wait string) int {
		return l.Submit("--infra", "slurm", "--cpus", "1", `echo ran >> "$ALOFT_LOGIN_HOME/`+name+`"; `+wait)
	}
	finishes := submit("finishes", `until [ -e "$ALOFT_LOGIN_HOME/finish" ]; do sleep 0.1; done`)
	lasts := submit("lasts", awaitGo)
	l.AwaitTask(finishes, domain.TaskRunning)
	l.AwaitTask(lasts, domain.TaskRunning)
	l.Spawn(l.Command("aloftd", "backup", "backup.tar.gz")).Exits(0)
	l.touch("finish")
	l.Run("jobs", "wait", strconv.Itoa(finishes))
	l.KillServer()
	require.NoError(t, os.RemoveAll(l.AloftHome))

	l.Spawn(l.Command("aloftd", "restore", "backup.tar.gz")).Exits(0)
	l.AwaitTask(finishes, domain.TaskFailedController)
	l.touch("go")
	require.Equal(t, 1, l.AwaitTask(lasts, domain.TaskSucceeded).Attempt)
	require.Equal(t, "ran\nran\n", l.read("finishes")+l.read("lasts"))
	l.awaitFreeNodes()
}
