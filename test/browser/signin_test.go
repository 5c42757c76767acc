package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

func TestSigningInAndOut(t *testing.T) {
	w := newWorld(t)
	vic, b := w.Person("vic", domain.RoleViewer), chromium.New(w)
	b.ExpectRefusal(http.StatusUnauthorized, "/")
	link := strings.TrimSpace(w.Run("dashboard").Stdout)
	require.NotContains(t, link, w.Token())
	b.Do(chromedp.Navigate(link))
	b.See(".sidebar", "admin", "Launch", "Audit log")
	require.Empty(t, chromium.Eval[string](b, "location.hash"), "the code does not stay in the history")

	b.Visit("no/such/page")
	b.See("main", "There is no such page")
	b.Click("Theme: system. Change it")
	b.Click("Theme: light. Change it")
	b.Click("Sign out")
	b.See("h1", "Sign in to Aloft")
	require.Equal(t, "rgb(15, 17, 21)", chromium.Eval[string](b, "getComputedStyle(document.body).backgroundColor"), "the theme is remembered")

	b.Do(chromedp.Navigate(link))
	b.See("[role=alert]", "That link has been used", "aloft dashboard")

	b.Visit("jobs?name=x")
	b.Fill("Name", "vic")
	b.Fill("Password", "not the password")
	b.Press(kb.Enter)
	b.See("[role=alert]", "the password is wrong")
	b.Fill("Password", harness.Password)
	b.Press(kb.Enter)
	b.See(".account", "vic", "viewer")
	b.See("nav [aria-current]", "Jobs")
	require.Equal(t, "?name=x", chromium.Eval[string](b, "location.search"), "signing in keeps the address")
	require.Equal(t, []string{"Jobs", "Clusters", "Infrastructure", "Usage", "Tokens"}, b.Controls("nav"))

	b.Click("Sign out")
	b.Click("Use a token")
	b.Fill("Token", vic.Token())
	b.Click("Sign in")
	b.See(".account", "vic")
	harness.Ask[*struct{}](vic, rest.PathSignOut, nil) // revokes the token
	b.See("[role=alert]", "Your session has ended")
}

func TestThePolicyRefusesMarkupAndOtherOrigins(t *testing.T) {
	b := chromium.Open(newWorld(t))
	b.ExpectError("TrustedHTML|Content Security Policy")
	require.Equal(t, "TypeError", chromium.Eval[string](b, `try { document.body.innerHTML = '<b>bold</b>'; 'allowed' } catch (e) { e.name }`))
	require.Equal(t, "connect-src", chromium.Eval[string](b, `new Promise((resolve) => {
		addEventListener('securitypolicyviolation', (e) => e.effectiveDirective.startsWith('connect') && resolve(e.effectiveDirective));
		fetch('http://localhost:' + location.port + '/livez').catch(() => {});
	})`))
}
