// Package chromium drives the dashboard in a headless Chromium, as a person would: by what is on the screen.
package chromium

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// Browser has one tab and a profile of its own. The test fails if its console gets an error that was not expected.
type Browser struct {
	w   *harness.World
	ctx context.Context

	mu       sync.Mutex
	errors   []string
	expected []*regexp.Regexp
}

// Skipper is a test that can be skipped.
type Skipper interface {
	harness.T
	Skip(args ...any)
}

// Need skips a test if there is no Chromium, except in CI, which must have one.
func Need(t Skipper) {
	if Path() == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs chromium")
		t.Skip("needs chromium on the PATH")
	}
}

// Path is the browser's program, or "" if there is none.
func Path() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// New starts a browser that is not signed in.
func New(w *harness.World) *Browser {
	w.T.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(Path()), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &Browser{w: w, ctx: ctx}
	b.ExpectError("ERR_NETWORK_CHANGED") // a test site's hosts come and go, and a browser then drops what it is connecting
	console, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range console {
			if err != nil {
				return
			}
			b.note(message)
		}
	}()
	w.T.Cleanup(func() {
		if w.T.Failed() {
			w.T.Logf("the browser shows:\n%.3000s", b.text("body"))
		}
		closeTab()
		stop()
		<-read
		for _, text := range b.errors {
			if !slices.ContainsFunc(b.expected, func(e *regexp.Regexp) bool { return e.MatchString(text) }) {
				w.T.Errorf("the browser's console has an error: %s", text)
			}
		}
	})
	_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: w.Path("downloads"),
	})
	require.NoError(w.T, err)
	return b
}

// Open starts a browser, and signs in with the link that the world's `aloft dashboard` prints.
func Open(w *harness.World) *Browser {
	w.T.Helper()
	b := New(w)
	b.Do(chromedp.Navigate(strings.TrimSpace(w.Run("dashboard").Stdout)))
	b.See("nav", "Jobs")
	return b
}

func (b *Browser) note(message chromedp.ConsoleMessage) {
	if message.Type == chromedp.ConsoleError || message.IsException() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.errors = append(b.errors, fmt.Sprintf("%s (%s:%d)", message.Text, message.URL, message.Line+1))
	}
}

// ExpectError allows the console errors that match a pattern.
func (b *Browser) ExpectError(pattern string) {
	b.expected = append(b.expected, regexp.MustCompile(pattern))
}

// ExpectRefusal allows the line that a browser itself logs when the server answers a route with an error's status.
func (b *Browser) ExpectRefusal(status int, route string) {
	b.ExpectError(fmt.Sprintf(`status of %d .*%s`, status, regexp.QuoteMeta(route)))
}

// Do runs chromedp's own actions.
func (b *Browser) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.w.T.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, b.w.Patience)
	defer cancel()
	require.NoError(b.w.T, chromedp.Do(ctx, actions...))
}

// Visit loads a page afresh, such as "jobs/1".
func (b *Browser) Visit(page string) {
	b.w.T.Helper()
	b.Do(chromedp.Navigate(b.w.Endpoint() + rest.PathDashboard + "/" + page))
}

// ClearCache makes the next visit like a first one, but for the session.
func (b *Browser) ClearCache() {
	b.w.T.Helper()
	_, err := chromedp.Call(b.ctx, network.ClearBrowserCache, cdp.Empty{})
	require.NoError(b.w.T, err)
}

// Download waits for a file to be saved, and returns its content.
func (b *Browser) Download(name string) string {
	b.w.T.Helper()
	var content []byte
	b.w.Until("the download of "+name, func() bool {
		var err error
		content, err = os.ReadFile(b.w.Path("downloads", name))
		partial, _ := os.Stat(b.w.Path("downloads", name+".crdownload"))
		return err == nil && len(content) > 0 && partial == nil
	})
	return string(content)
}
