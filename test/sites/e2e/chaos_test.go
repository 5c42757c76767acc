//go:build sites

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

// The task holds a lock while it runs, so a second copy finds it taken.
const ledgerTask = `exec 9>>"$ALOFT_LOGIN_HOME/ledger%d"; flock -n 9 || echo overlap >&9; echo start >&9; sleep 1; echo end >&9`

// TestCancelsAndKillsAtAnyMoment strikes each job somewhere between its submission and its end.
// The seed fixes the order of the faults; where each one lands depends on the machine.
func TestCancelsAndKillsAtAnyMoment(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	random, jobs := rand.New(rand.NewPCG(1, 0)), 12
	if soak() > 0 {
		jobs = 200
	}
	var cancelled []int
	for id := 1; id <= jobs; id++ {
		require.Equal(t, id, l.Submit("--infra", "slurm", fmt.Sprintf(ledgerTask, id)))
		time.Sleep(time.Duration(2500*random.Float64()*random.Float64()) * time.Millisecond)
		switch id % 4 {
		case 0:
			l.KillServer()
			l.StartServer()
		case 1:
			l.site.Exec("login", "scancel", "--user", l.user.Name)
		default:
			l.Try("jobs", "cancel", "-y", strconv.Itoa(id)) // it may have ended
			cancelled = append(cancelled, id)
		}
	}
	for id := 1; id <= jobs; id++ {
		l.Until(fmt.Sprint("the end of job ", id), func() bool { return l.managed(id).ScheduleState == domain.ScheduleDone })
		row, ledger := l.managed(id), l.read(fmt.Sprint("ledger", id))
		about := fmt.Sprintf("job %d: %q\n%s", id, ledger, l.Story(id))
		require.NotContains(t, ledger, "overlap", about)
		require.LessOrEqual(t, strings.Count(ledger, "start"), row.Attempt, about)
		if row.Status != domain.TaskCancelled || !slices.Contains(cancelled, id) {
			require.Equal(t, domain.TaskSucceeded, row.Status, about)
			require.True(t, strings.HasSuffix(ledger, "start\nend\n"), about)
		}
	}
	l.awaitFreeNodes()
	require.Empty(t, l.site.Exec("login", "ls", l.user.Home+"/.aloft/slurm"))
}
