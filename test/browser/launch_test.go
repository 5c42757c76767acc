package browser

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/chromium"
)

func TestLaunchingAPastedFile(t *testing.T) {
	w := newWorld(t)
	b := chromium.Open(w)
	b.ClickIn("nav", "Launch")
	b.See(".findings", "No errors")

	// Each fault is shown at its line, and stops the launch.
	b.Fill("Task file", "name: fit\nresources:\n  acclerators: H100\n'"+strings.ReplaceAll(hostile, "'", "''")+"': 1\n")
	b.See(".findings", "Line 3", "did you mean accelerators?", "Line 4", "<img")
	b.See(`.marks .bad[data-line="3"]`, "did you mean accelerators?")
	b.ClickIn("main", "Launch")
	b.See("main [role=alert]", "Nothing was launched")
	require.Equal(t, "acclerators: H100", chromium.Eval[string](b, "getSelection().toString()"))

	const task = "name: fit\nresources:\n  disk_tier: high\nsecrets:\n  TOKEN:\nrun: echo \"$WORD, of ${#TOKEN} letters\"\n"
	b.Fill("Task file", task+"workdir: .\nfile_mounts:\n  /data: ./data\n")
	b.See(`.marks .warn[data-line="3"]`)
	b.See(`.marks .bad[data-line="5"]`, "has no value")
	b.See(`.marks .bad[data-line="7"]`, "name a git repository")
	b.See(`.marks .bad[data-line="9"]`, "launch this file with the aloft command")

	b.Fill("Task file", task)
	b.Fill("Value of TOKEN", "hunter2")
	b.Click("Variable")
	b.Fill("Name of the variable", "WORD")
	b.Fill("Value of the variable", "a secret")
	b.Fill("Name", "not a name")
	b.See(".findings", "is not a valid name")
	b.Fill("Name", "pasted")
	b.Fill("Where", "local")
	b.See(".findings", "No errors", "on local")
	b.Lose(".marks .bad", "")
	b.ClickIn("main", "Launch")
	b.Until("the job's page", "location.pathname === '/dashboard/jobs/1'")
	w.AwaitTask(1, domain.TaskSucceeded)
	require.Equal(t, "pasted", w.Tasks(1)[0].JobName)
	require.Contains(t, w.Run("jobs", "logs", "1").Stdout, "a secret, of 7 letters")
	require.NotContains(t, chromium.Eval[string](b, "JSON.stringify([localStorage, sessionStorage])"), "hunter2")

	// What only a site can refuse is said in the launch's dialog, and the file stays.
	b.ClickIn("nav", "Launch")
	b.Click("Cluster")
	b.Fill("Name", "dev")
	b.Fill("Task file", "resources: {infra: local, cpus: 64}\nrun: echo up\n")
	b.ClickIn("main", "Launch")
	b.See("dialog [role=alert]", "this machine has 8 CPUs")
	b.Click("Close")
	b.Fill("Task file", "resources: {infra: local, cpus: 1}\nrun: echo up\n")
	b.Choose("Take it down", "After an idle hour")
	b.ClickIn("main", "Launch")
	b.Until("the cluster's page", "location.pathname === '/dashboard/clusters/dev'")
	dev := w.Cluster("dev")
	require.Equal(t, []any{domain.ClusterUp, 60, true}, []any{dev.Status, dev.Autostop, dev.ToDown})
}
