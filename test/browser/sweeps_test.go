package browser

import (
	"testing"

	"github.com/aloft-run/aloft/test/chromium"
)

func TestASweepIsOneLineThatLeadsToItsMembers(t *testing.T) {
	w := newWorld(t)
	b := chromium.Open(w)
	w.SubmitSweep("--infra", "local", "-n", "grid", "--max-parallel", "1", "--sweep", "x=bad,<b>slow</b>,last",
		`[ "$x" != bad -o -e `+w.Path("mended")+` ] && exec sleep 86400`)
	b.See(".jobs", "1 failed, 1 running, 1 waiting")
	b.Click("grid")
	b.See(".jobs", "bad", "<b>slow</b>", "Waiting for its turn")
	w.Write("mended", "")
	b.Click("Retry failed")
	b.Click("Run again")
	b.See(".sweep-summary", "1 running, 2 waiting")
	b.See(".jobs", "Retry of")
	b.Click("Cancel sweep")
	b.Click("Cancel the sweep")
	b.See(".sweep-summary", "3 jobs: 3 cancelled")
	b.Click("#3")
	b.See(".job-summary", "x=<b>slow</b>")
}
