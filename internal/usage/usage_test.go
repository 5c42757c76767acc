package usage

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

var epoch = time.Unix(1_800_000_000, 0)

func hour(n int) time.Time { return epoch.Add(time.Duration(n) * time.Hour) }

func TestHoursAreThoseCountedOneByOne(t *testing.T) {
	const horizon = 400
	rapid.Check(t, func(t *rapid.T) {
		var holdings []domain.Holding
		for cluster := range rapid.IntRange(0, 6).Draw(t, "clusters") {
			h := domain.Holding{
				ClusterID: fmt.Sprint(cluster), Owner: &domain.User{Name: fmt.Sprint(cluster % 2)}, Workspace: fmt.Sprint(cluster % 3),
				Placement: &domain.Placement{Nodes: rapid.IntRange(1, 4).Draw(t, "nodes"), CPUs: 6, GPU: "H100", GPUs: rapid.SampledFrom([]float64{0, 0.5, 8}).Draw(t, "gpus")},
			}
			for range rapid.IntRange(1, 3).Draw(t, "spells") {
				h.Start, h.End = hour(rapid.IntRange(0, horizon).Draw(t, "start")), time.Time{}
				if rapid.Bool().Draw(t, "over") {
					h.End = hour(rapid.IntRange(0, horizon).Draw(t, "end")) // even before its start, as a wrong clock may have it
				}
				holdings = append(holdings, h)
			}
		}
		since := rapid.IntRange(-20, horizon).Draw(t, "since")
		until := since + rapid.IntRange(1, 8*horizon).Draw(t, "length")
		s := Summarize(holdings, hour(since), hour(until), hour(horizon), Listing{Limit: 6})

		var want rest.Hours
		steps, byUser := make([]float64, len(s.Steps)), map[string]float64{}
		for n := since; n < min(until, horizon); n++ {
			for _, h := range holdings {
				if !hour(n).Before(h.Start) && (h.End.IsZero() || hour(n).Before(h.End)) {
					gpus := h.Placement.GPUs * float64(h.Placement.Nodes)
					want.GPUHours, want.CPUHours = want.GPUHours+gpus, want.CPUHours+6*float64(h.Placement.Nodes)
					steps[int64(n-since)*3600/s.Step] += gpus
					byUser[h.Owner.Name] += gpus
				}
			}
		}
		require.Equal(t, want, s.Total.Hours)
		for i, step := range s.Steps {
			require.Equal(t, steps[i], step.GPUHours)
		}
		for _, g := range s.Users {
			require.Equal(t, byUser[g.Name], g.GPUHours)
		}
		var workspaces, models, rows float64
		for _, g := range s.Workspaces {
			workspaces += g.GPUHours
		}
		for _, g := range s.GPUs {
			models += g.GPUHours
		}
		for i, c := range s.Clusters {
			rows += c.GPUHours
			require.Equal(t, float64(c.Duration)/3600*6*float64(c.NumNodes), c.CPUHours)
			require.GreaterOrEqual(t, s.Clusters[max(i-1, 0)].GPUHours, c.GPUHours)
		}
		require.Equal(t, []float64{want.GPUHours, want.GPUHours, want.GPUHours}, []float64{workspaces, models, rows})
		require.Len(t, s.Clusters, s.Total.Clusters)

		latest := Summarize(holdings, hour(since), hour(until), hour(horizon), Listing{Limit: 1, Latest: true})
		require.Equal(t, s.Total, latest.Total)
		require.Len(t, latest.Clusters, min(1, len(s.Clusters)))
		for _, c := range s.Clusters {
			require.GreaterOrEqual(t, latest.Clusters[0].LaunchedAt, c.LaunchedAt)
		}
	})
}

func sample(end, seconds int64, cpus ...float32) domain.Sample {
	s := domain.Sample{Time: end, Seconds: seconds}
	for _, c := range cpus {
		s.Nodes = append(s.Nodes, &domain.Reading{CPUs: c})
	}
	return s
}

func TestSeriesPrefersFineSamplesAndLeavesGaps(t *testing.T) {
	samples := domain.Samples{Coarse: []domain.Sample{sample(3300, 300, 1, 3), sample(3900, 300, 5, 5)}}
	for end := int64(3760); end <= 3900; end += 10 {
		samples.Fine = append(samples.Fine, sample(end, 10, 8, 6))
	}
	got := map[int64]rest.Spread{}
	for _, p := range Series(samples, 0, 9, nil).Points {
		got[p.Time] = *p.CPUs
	}
	low, even, high := rest.Spread{Mean: 2, Min: 1, Max: 3}, rest.Spread{Mean: 5, Min: 5, Max: 5}, rest.Spread{Mean: 7, Min: 6, Max: 8}
	require.Equal(t, map[int64]rest.Spread{3000: low, 3120: low, 3240: low, 3600: even, 3720: even, 3840: high}, got)
	require.Equal(t, []rest.UsagePoint{{Time: 3890, CPUs: &rest.Spread{Mean: 6, Min: 6, Max: 6}, MemoryGB: &rest.Spread{}}}, Series(samples, 3890, 9, new(1)).Points)
	require.Empty(t, Series(domain.Samples{}, 0, 9, nil).Points)
}

func TestSeriesKeepsToItsPoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var samples domain.Samples
		end := epoch.Unix()
		for range rapid.IntRange(1, 50).Draw(t, "samples") {
			end += rapid.Int64Range(1, 100_000).Draw(t, "pause")
			samples.Fine = append(samples.Fine, sample(end, rapid.Int64Range(1, 400).Draw(t, "seconds"), 2))
		}
		most := rapid.IntRange(2, 300).Draw(t, "points")
		u := Series(samples, rapid.Int64Range(0, end-1).Draw(t, "since"), most, nil)
		require.NotEmpty(t, u.Points)
		require.LessOrEqual(t, len(u.Points), most)
		for _, p := range u.Points {
			require.Equal(t, float32(2), p.CPUs.Mean)
		}
	})
}

func TestPhases(t *testing.T) {
	for want, m := range map[string]domain.Milestones{
		"plan 9…":                                {Requested: hour(0)},
		"plan 1 nodes 8…":                        {Requested: hour(0), Placed: hour(1)},
		"plan 1 nodes 2":                         {Requested: hour(0), Placed: hour(1), Ended: hour(3)},
		"plan 1 files 1 nodes 7…":                {Requested: hour(0), Placed: hour(1), Submitted: hour(2)},
		"plan 1 nodes 1 files 3":                 {Requested: hour(0), Placed: hour(1), Up: hour(2), Returned: hour(5)},
		"nodes 1 files 1 start 0":                {Placed: hour(1), Up: hour(2), Submitted: hour(3), Started: hour(2), Running: hour(2)},
		"plan 1 files 1 nodes 2 start 1 setup 3": {Requested: hour(0), Placed: hour(1), Submitted: hour(2), Up: hour(4), Started: hour(5), Running: hour(8)},
	} {
		var got string
		for _, p := range Phases(m, hour(9)) {
			if got += fmt.Sprintf(" %s %g", p.Name, p.Seconds/3600); p.Open {
				got += "…"
			}
		}
		require.Equal(t, " "+want, got)
	}
}
