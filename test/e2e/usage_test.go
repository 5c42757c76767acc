package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestABusyNodeShowsItsUseAndItsHours(t *testing.T) {
	needLinux(t)
	w := newWorld(t)
	w.Script("nvidia-smi", `case "$*" in *utilization*) printf '0, GPU-a, 90, 2048, 81920\n1, GPU-b, 10, 1024, 81920\n2, GPU-c, 55, 1, 40960\n'; exit;; esac`+"\n"+listGPUs)
	w.Run(launch("busy", "-d", "--num-nodes", "2", "--gpus", "H100:1", `while [ "$SKYPILOT_NODE_RANK" = 1 ]; do :; done`)...)

	ref := rest.ClusterRef{ClusterName: "busy"}
	points := func(node *int) []rest.UsagePoint {
		return harness.Ask[rest.Usage](w, rest.PathClusterUsage, rest.UsageBody{ClusterRef: ref, Node: node}).Points
	}
	w.Until("the worker shows as busier than the head, and each has its own GPU", func() bool {
		worker := points(new(1))
		return slices.ContainsFunc(points(nil), func(p rest.UsagePoint) bool {
			busiest := slices.ContainsFunc(worker, func(q rest.UsagePoint) bool { return q.Time == p.Time && q.CPUs.Mean == p.CPUs.Max })
			return busiest && p.CPUs.Max > 0.02 && p.CPUs.Max > 2*p.CPUs.Min && p.MemoryGB.Max > 0 &&
				p.GPUPercent != nil && *p.GPUPercent == rest.Spread{Mean: 50, Min: 10, Max: 90}
		})
	})

	w.Run("down", "-y", "busy")
	require.NotEmpty(t, points(nil), "they outlast the cluster")
	detail := harness.Ask[rest.ClusterDetail](w, rest.PathClusterDetail, ref)
	require.Len(t, detail.NodeList, 2)
	require.Len(t, detail.Phases, 4)
	var costs rest.CostSummary
	require.NoError(t, json.Unmarshal([]byte(w.Run("cost-report", "-o", "json").Stdout), &costs))
	require.Len(t, costs.Clusters, 1)
	require.Positive(t, costs.Total.GPUHours)
	require.InDelta(t, 2*costs.Clusters[0].Duration, costs.Total.GPUHours*3600, 1.01)
	require.Regexp(t, `busy +- .* TERMINATED `, w.Run("cost-report").Stdout)
}
