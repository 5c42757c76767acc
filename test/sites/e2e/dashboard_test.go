//go:build sites

package e2e_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/sites/site"
)

const hpcCard = `[data-key="slurm/hpc"]`

// answerIn types an answer to the question that the browser shows, or is about to.
func answerIn(b *chromium.Browser, answer string) {
	b.Until("a question", `document.activeElement.name === 'answer' && document.activeElement.checkVisibility()`)
	b.Press(answer)
	b.Click("Continue")
}

func TestTheDashboardTakesAOneTimeCode(t *testing.T) {
	chromium.Need(t)
	l := sharingLab(t, site.PortTOTP)
	// The login node twice: as a jump host that wants a password, and then for the code.
	l.hosts(fmt.Sprintf("Host hpc\n  Port %d\n  ProxyJump gate\nHost gate\n  HostName %s\n  Port %d\n  PreferredAuthentications password\n",
		site.PortTOTP, l.site.Login, site.PortPassword))
	l.Config("slurm: {allowed_clusters: [hpc]}\n")
	l.rerouted = false      // it leaves no cluster to reach
	l.Try("check", "slurm") // in a pipe, so it cannot ask
	l.Until("the site to need login", l.needsLogin)
	look := l.Call(http.MethodPost, "/capacity", rest.CapacityBody{Infra: "slurm/hpc", Unattended: true})
	followed := l.Call(http.MethodGet, "/api/stream?request_id="+look.Header.Get(rest.HeaderRequestID), nil)
	require.Equal(t, http.StatusOK, followed.Status)
	require.NotContains(t, followed.Body, "sky-interactive", "the page's own look asks nothing, even of one who follows it")
	b := chromium.Open(l.World)

	// Every page says so. A login that is cancelled changes nothing.
	b.See(".notices", "slurm/hpc", "needs your login")
	b.Click("Log in")
	b.See(".login-prompt", l.user.Name+"@"+l.site.Login+"'s password")
	b.Click("Cancel")
	b.See("dialog [role=alert]", "was cancelled")
	b.Click("Close")

	b.Click("Infrastructure")
	b.See(hpcCard, "Needs login")
	b.ClickIn(hpcCard, "Log in")
	answerIn(b, l.user.Password)
	b.See(".login-prompt", "hpc has a question", codePrompt)
	answerIn(b, "000001")
	b.See(".login-prompt", "That was not accepted", codePrompt)
	require.Equal(t, "password ", chromium.Eval[string](b, `const e = document.querySelector('[name=answer]'); e.type + ' ' + e.value`))
	code := l.site.Code(l.user)
	answerIn(b, code)

	// How many are free is up to the tests beside this one.
	b.See(hpcCard+` [data-model="H100"] [data-node="c2"]`, "of 4 free")
	b.See(hpcCard+` [data-model="A100"] [data-node="c3"]`, "of 2 free")
	b.See(hpcCard+` [data-model="CPUs"] [data-node="c1"]`, "of 32 free")
	b.Lose("dialog", "")
	require.False(t, l.needsLogin())
	require.Equal(t, 2, l.site.Logins(l.user))

	alone := "(^|[^0-9a-f.])" + code + "([^0-9a-f]|$)"
	require.NotRegexp(t, alone, chromium.Eval[string](b, "JSON.stringify([localStorage, sessionStorage]) + document.body.innerHTML"))
	found, _ := exec.Command("grep", "-rlaE", alone, l.AloftHome).Output() // it fails when it finds nothing
	require.Empty(t, string(found), "the code was stored")
}

func TestAFirstLoginFromTheDashboard(t *testing.T) {
	chromium.Need(t)
	_, ann, _ := newTeam(t, site.PortPassword)
	b := chromium.Open(ann.World)
	b.Click("Infrastructure")
	b.ClickIn(hpcCard, "Add your account")
	b.Fill("User name on the site", ann.user.Name)
	b.Click("Continue")
	b.See("dialog", "ssh-ed25519 ")
	b.Click("Once logged in, add the key there for me")
	b.Click("Log in")
	answerIn(b, ann.user.Password)
	b.See(hpcCard+` [data-node="c2"]`, "of 4 free")
	require.Contains(t, ann.read(".ssh/authorized_keys"), ann.Run("login", "hpc", "--key").Stdout)
}
