package browser

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

func TestAwkwardNamesAndOtherTabs(t *testing.T) {
	const formula = "=1+1+someone.with.a.very.long.name@a.department.of.an.institute.example.org"
	w := newWorld(t)
	owner := w.Person(formula, domain.RoleAdmin)
	owner.Submit("-n", "a-model-with-its-rate-and-its-batch-size-and-its-seed-in-the-name", "--infra", "local", "--env", "HF_TOKEN=hunter2", "echo started; sleep 86400")
	owner.Run("launch", "-y", "-d", "-c", "a-cluster-whose-name-says-all-that-it-is-meant-for", "--infra", "local", "true")
	b := chromium.Open(w)

	for _, page := range []string{"Jobs", "Clusters", "Usage"} {
		b.Click(page)
		b.See("h1", page)
		b.See("table", formula)
		for _, width := range []int64{390, 1280} {
			b.Do(chromedp.EmulateViewport(width, 900))
			b.Until(fmt.Sprintf("%s to fit in %d pixels", page, width),
				fmt.Sprintf(`innerWidth === %d && shown('html, .table').every((e) => e.scrollWidth <= e.clientWidth)`, width))
		}
	}
	require.Contains(t, savedHours(w, b), `,"'`+formula+`",`)

	b.Visit("jobs/1?tab=file")
	b.See(".task-file-head", "--env HF_TOKEN=<redacted>")

	// All tabs share six connections, so one that is hidden must end its wait for more of a log.
	chromium.Eval[bool](b, `const real = fetch;
		window.waits = new Set();
		window.fetch = (path, options) => {
			if (path.includes('known_size')) waits.add(options.signal);
			return real(path, options);
		}; true`)
	b.Click("Output")
	b.See(".log-lines", "started")
	const setHidden = `Object.defineProperty(document, 'hidden', {value: %t, configurable: true}); document.dispatchEvent(new Event('visibilitychange'));`
	const waiting = `[...waits].some((signal) => !signal.aborted)`
	b.Until("a wait for more", waiting)
	require.False(t, chromium.Eval[bool](b, fmt.Sprintf(setHidden, true)+waiting))
	chromium.Eval[bool](b, fmt.Sprintf(setHidden, false))
	b.Until("a new wait", waiting)

	// Another tab's sign-in is this one's too. A frame stands in for that tab.
	b.Visit("nowhere")
	b.See("main", "There is no such page")
	chromium.Eval[bool](b, fmt.Sprintf(`const other = document.body.appendChild(document.createElement('iframe')).contentWindow;
		fetch('/dashboard/session', {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify({token: %q})})
			.then((reply) => reply.json()).then(({key}) => other.localStorage.setItem('aloft.session', key)); true`, owner.Token()))
	b.ExpectRefusal(401, "/") // a call may have the new cookie and the old key
	b.See(".who", formula)
}

// savedHours downloads the usage page's file.
func savedHours(w *harness.World, b *chromium.Browser) string {
	b.Click("CSV")
	var saved []string
	w.Until("the file", func() bool {
		saved, _ = filepath.Glob(w.Path("downloads", "aloft-hours-*.csv"))
		return len(saved) > 0
	})
	return b.Download(filepath.Base(saved[0]))
}
