package browser

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

func TestAJobIsWatchedThroughARecoveryAndCancelled(t *testing.T) {
	w := newWorld(t)
	b := chromium.Open(w)
	b.See("main", "No jobs yet")
	id := w.Submit("-n", "train", "--secret", "FLAG=from-a-flag", w.Write("task.yaml", `# `+hostile+` from-a-flag
resources: {infra: local}
num_nodes: 2
secrets:
  HF: "hunter\x32"
run: |
  echo "attempt $ALOFT_ATTEMPT of node $SKYPILOT_NODE_RANK"
  printf '\033[31m%s\033[0m\n' "$(cat `+w.Write("hostile", hostile)+`)"
  exec sleep 86400
`))
	b.Click("train")
	b.See(".job-story", "Running on local", "with 2 nodes")
	b.See(".log-lines", "attempt 1 of node 0", "attempt 1 of node 1", hostile)
	b.See(".log-lines .ansi.ink", hostile)
	w.Until("both ranks' output to be stored", func() bool { return strings.Count(b.Text(".log-lines"), hostile) == 2 })

	require.True(t, w.LoseNode(*w.Tasks(id)[0].CurrentClusterName, 0))
	b.See(".job-story", "after 1 recovery", "Attempt 1 ended: ")
	b.See(".timeline-phase[data-kind=recovering]")
	b.See(".log-lines", "attempt 1 of node 1", "Attempt 2 of train", "attempt 2 of node 0", "attempt 2 of node 1")
	events := harness.JSON[[]rest.JobEvent](w, "jobs", "events", strconv.Itoa(id))
	lost := events[slices.IndexFunc(events, func(e rest.JobEvent) bool { return e.NewStatus == domain.TaskRecovering })]
	cause := strings.ToLower(strings.TrimPrefix(lost.Reason, "Attempt 1 ended: "))
	require.Contains(t, strings.ToLower(b.Text(".timeline-cause")), cause)

	b.Choose("Attempt", "Attempt 1")
	b.Choose("Rank", "Rank 1")
	b.See(".log-status", "Ended")
	require.Equal(t, []string{"attempt 1 of node 1"}, linesHolding(b, "attempt"))
	b.Click("Download")
	require.Equal(t, w.Run("jobs", "logs", strconv.Itoa(id), "--attempt", "1", "--no-follow").Stdout, b.Download("job-1-attempt-1.log"))

	b.Click("Task file")
	b.See(".task-file", hostile, "HF: <redacted>", "num_nodes: 2")
	require.NotRegexp(t, "hunter|from-a-flag", b.Text("main"))
	b.Click("Events")
	b.See("table", "Submitted by", "Recovering")
	b.Click("Launch log")
	b.See(".log-lines", "RECOVERING")
	require.Contains(t, b.Controls(".page-head"), "Workflow")

	b.Click("Cancel job")
	b.Click("Cancel the job")
	b.See(".job-story", "Cancelled after running")
	b.Lose(".page-head", "Cancel job")
	w.AwaitTask(id, domain.TaskCancelled)
}

// linesHolding lists the log's lines on the page that hold a text, from that text on.
func linesHolding(b *chromium.Browser, text string) (found []string) {
	for line := range strings.SplitSeq(b.Text(".log-line"), "\n") {
		if i := strings.Index(line, text); i >= 0 {
			found = append(found, line[i:])
		}
	}
	return found
}

func TestALongLogIsFollowedPagedAndSearched(t *testing.T) {
	w := newWorld(t)
	w.Submit("--infra", "local", fmt.Sprintf(`seq -f 'step %%g.' 20000; printf 'bar 1%%%%\rbar 50%%%%'
		until [ -e %s ]; do sleep 0.05; done; printf '\rbar 100%%%%\n'`, w.Path("go-on")))
	b := chromium.Open(w)
	b.Visit("jobs/1")
	b.See(".log-lines", "step 20000.", "bar 50%")
	b.See(".log-status", "Live")
	b.Until("the log to be scrolled to its end", `const s = shown('.log-scroller')[0]; s.scrollTop > 0 && s.scrollTop + s.clientHeight > s.scrollHeight - 2`)

	b.Click("Pause")
	b.See(".log-status", "Paused")
	w.Write(w.Path("go-on"), "")
	b.See(".job-story", "Succeeded")
	require.Equal(t, []string{"bar 50%"}, linesHolding(b, "bar"))
	b.Click("Follow")
	b.See(".log-status", "Ended")
	require.Equal(t, []string{"bar 100%"}, linesHolding(b, "bar"))

	// Earlier lines come without a gap, and the page lets go of later ones.
	w.Until("the page to drop the log's end", func() bool {
		b.Click("Load earlier lines")
		b.See(".log-above", "Load earlier lines")
		return len(linesHolding(b, "bar")) == 0
	})
	steps := linesHolding(b, "step")
	var first int
	_, err := fmt.Sscanf(steps[0], "step %d.", &first)
	require.NoError(t, err)
	require.Len(t, steps, 3000)
	require.Equal(t, fmt.Sprintf("step %d.", first+2999), steps[2999])

	b.Fill("Search the whole log", "STEP 77.")
	b.See(".log-status", "1 matching line")
	require.Equal(t, "step 77.", b.Text("mark"))
	b.Click("Show in context")
	b.See(".log-lines", "step 76.", "step 78.")
	b.See(".sought", "step 77.")
	b.Fill("Search the whole log", hostile)
	b.See(".log-scroller", "No line holds “"+hostile)
}

func TestTheJobsPageFiltersSortsAndKeepsToRoles(t *testing.T) {
	w := newWorld(t)
	w.Submit("-n", "steps", w.Write("pipeline.yaml", "name: first\nresources: {infra: local}\nrun: exit 3\n---\nname: second\nresources: {infra: local}\nrun: ls\n"))
	w.Submit("-n", "waits", "--infra", "local", "sleep 86400")
	b := chromium.Open(w)
	b.See("table", "steps", "/ first", "Failed", "Cancelled", "Running")
	b.See(".choices", "All\n3", "Running\n1", "Failed\n1")
	ids := func(want string) {
		t.Helper()
		w.Until("the rows of the jobs "+want, func() bool { return strings.Join(strings.Fields(b.Text("tbody td:first-child")), " ") == want })
	}
	ids("2 1 1")
	b.Click("Name")
	ids("1 1 2")
	b.Fill("Infra", "local")
	ids("1 2")
	b.Click("Failed\n1")
	ids("1")
	address := chromium.Eval[string](b, "location.search")
	require.Contains(t, address, "status=failed")
	b.Visit("jobs" + address)
	ids("1")
	b.Fill("Name", hostile)
	b.See("main", "No job matches")
	b.Click("Clear the filters")
	ids("2 1 1")
	b.Click("steps")
	b.See(".job-story", "Pipeline", "first", "Failed after running")
	b.See(".timeline", "second", "Task first is FAILED")

	// The job's owner, with a token that only reads.
	reader := w.Visitor()
	reader.Setenv("ALOFT_ENDPOINT", w.Endpoint())
	reader.Setenv("ALOFT_TOKEN", harness.Ask[rest.NewToken](w, rest.PathPersonalTokens, rest.TokenBody{TokenName: "reads", ReadOnly: true}).Token)
	b.Visit("jobs/2")
	b.See(".page-head", "Cancel job", "Workflow")
	b.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(reader.Run("dashboard").Stdout)))
	b.See(".who", "viewer")
	b.See("table", "waits")
	require.Empty(t, b.Controls(".page-head"))
	b.Click("waits")
	b.See(".job-story", "Running on local")
	require.Equal(t, []string{"Jobs"}, b.Controls(":is(.page-head, .job-summary)"))

	v := chromium.Open(w.Person("vic", domain.RoleViewer))
	v.See("table", "waits")
	require.Empty(t, v.Controls("tbody"))
	v.ExpectRefusal(403, "/jobs/detail")
	v.Visit("jobs/2")
	v.See("main", "You may not see this", "ask them or an admin")
	v.ExpectRefusal(404, "/jobs/detail")
	v.Visit("jobs/99")
	v.See("main", "There is no such job")
}
