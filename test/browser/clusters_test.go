package browser

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chromium"
)

func TestAClustersLifeAndItsHours(t *testing.T) {
	w := newWorld(t)
	vic, b := w.Person("vic", domain.RoleViewer), chromium.Open(w)
	b.Click("Clusters")
	b.See("main", "No clusters", "aloft launch")

	w.Script("nvidia-smi", `case "$*" in *utilization*) echo '0, GPU-a, 73, 2048, 81920';; *) echo '0, NVIDIA H100 80GB HBM3';; esac`)
	task := w.Write("task.yaml", "name: train\nsetup: echo ready\nrun: |\n  cat <<'END'\n  "+hostile+"\n  END\n  sleep 9999\n")
	w.Run("launch", "-y", "-d", "--infra", "local", "--gpus", "H100:1", "-c", "dev", task)
	b.Click("dev")
	b.See("[aria-label=Overview]", "Running job 1, train.", "aloft ssh dev", "H100:1, 4 CPUs")
	b.See(".log-lines", hostile)
	b.See(".launch-phases", "Getting nodes", "Running setup")
	b.See("table[aria-label=Nodes]", "head", "127.0.0.1")
	b.See(".cluster-events", "Up on local.")
	b.ClickIn("[aria-label='Which log']", "Launch")
	b.See(".log-lines", "Cluster dev is up")
	if runtime.GOOS == "linux" {
		b.See(".chart figcaption", "73%", "2 of 80 GB", "CPUs", "Memory")
	}

	// A viewer sees the row and its hours, and nothing to press.
	v := chromium.Open(vic)
	v.Click("Clusters")
	v.See("table[aria-label=Clusters]", "dev")
	require.Empty(t, v.Controls("tbody"))
	require.NotContains(t, v.Controls("main"), "Launch")
	v.ExpectRefusal(http.StatusForbidden, rest.PathClusterDetail)
	v.Visit("clusters/dev")
	v.See("main", "You may not see this", "ask them or an admin")
	require.NotContains(t, v.Controls("main"), "Take down")

	b.Click("Autostop")
	b.Fill("Idle minutes", "90")
	b.Press(kb.Enter)
	b.See("[aria-label=Overview]", "Stop after 1h 30m idle")
	b.Click("Cancel job 1")
	b.Click("Cancel the job")
	b.See(".cluster-jobs", "Cancelled")
	b.Click("Stop")
	b.Click("Stop it")
	b.See(".page-head", "Stopped")
	b.ClickIn(".page-head", "Start")
	b.Click("Start it")
	b.See("[aria-label=Overview]", "Autostop is off")
	b.Click("Take down")
	b.Click("Take it down")
	b.See(".page-head", "Terminated")
	b.Lose("dialog", "")
	require.Equal(t, []string{"Clusters"}, b.Controls(".page-head"))

	b.Click("Usage")
	b.See("table[aria-label='By GPU']", "H100")
	b.See("table[aria-label='By workspace']", "default")
	chromium.Eval[bool](b, `document.querySelector('.chart-plot').focus(); true`)
	b.Press(kb.Home)
	b.See(".chart figcaption", "0 on ")
	require.Regexp(t, `^name,job_id,.*,gpu_hours,cpu_hours\r\n"dev","",.*"default","local","1x\(gpus=H100:1, [^"]*",\d+,[\d.e-]+,[\d.e-]+\r\n$`, savedHours(w, b))
	b.Click("dev")
	b.See(".page-head", "Terminated")
	b.ExpectRefusal(http.StatusNotFound, rest.PathClusterDetail)
	b.Visit("clusters/nothing")
	b.See("main", "There is no such cluster")

	job := w.Submit("--infra", "local", "--gpus", "H100:1", task)
	b.Visit(fmt.Sprintf("jobs/%d?tab=use", job))
	if runtime.GOOS == "linux" {
		b.See(".chart figcaption", "73%")
	}
	b.Click("Its cluster")
	b.See("[aria-label=Overview]", "Running job 1")
	require.Equal(t, []string{"Clusters", "Job 1"}, b.Controls(".page-head"), "it takes no orders")
}
