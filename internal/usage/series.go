// Package usage turns what the store holds of clusters into what people ask for: use
// over time, hours held in a period, and the phases of a launch. It does no I/O.
package usage

import (
	"math"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// roundSteps are the seconds that a point may cover; above them, any number of the last.
var roundSteps = []int64{10, 20, 30, 60, 120, 300, 600, 900, 1800, 3600}

// bucket gathers the samples of one kind that overlap a step.
type bucket struct {
	covered int64 // seconds
	nodes   []domain.Mean
}

// Span returns when the first of the samples begins and the last ends, in Unix seconds. Without any, last is 0.
func Span(s domain.Samples) (first, last int64) {
	first = math.MaxInt64
	for _, sample := range slices.Concat(s.Fine, s.Coarse) {
		first, last = min(first, sample.Time-sample.Seconds), max(last, sample.Time)
	}
	return first, last
}

// Series averages the samples after since into at most the given number of points, which is 2 or more.
// Each point takes the fine samples or the coarse ones, whichever cover more of it. node picks one rank.
func Series(s domain.Samples, since int64, points int, node *int) rest.Usage {
	u := rest.Usage{Step: roundSteps[0], Points: []rest.UsagePoint{}}
	first, last := Span(s)
	if first = max(first, since); first >= last {
		return u
	}
	u.Step = stepFor(last-first, int64(points-1)) // one is kept for the rounding at the start
	origin := first - first%u.Step                // so that a chart does not shift with each call
	fine, coarse := spread(s.Fine, first, origin, last, u.Step), spread(s.Coarse, first, origin, last, u.Step)
	for i, b := range fine {
		if coarse[i].covered > b.covered {
			b = coarse[i]
		}
		var cpus, memory, busy, gpuMemory []float32
		for rank := range b.nodes {
			r := b.nodes[rank].Reading()
			if r == nil || node != nil && rank != *node {
				continue
			}
			cpus, memory = append(cpus, r.CPUs), append(memory, r.MemoryGB)
			if g := r.GPU; g != nil {
				busy, gpuMemory, u.GPUMemoryGB = append(busy, g.Percent), append(gpuMemory, g.MemoryGB), max(u.GPUMemoryGB, g.TotalGB)
			}
		}
		if len(cpus) > 0 {
			u.Points = append(u.Points, rest.UsagePoint{
				Time: origin + int64(i)*u.Step, CPUs: across(cpus), MemoryGB: across(memory), GPUPercent: across(busy), GPUMemoryGB: across(gpuMemory),
			})
		}
	}
	return u
}

func stepFor(seconds, points int64) int64 {
	least := ceilDiv(seconds, points)
	if i, _ := slices.BinarySearch(roundSteps, least); i < len(roundSteps) {
		return roundSteps[i]
	}
	unit := roundSteps[len(roundSteps)-1]
	return ceilDiv(least, unit) * unit
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// spread gives each sample, from first on, to the steps that it overlaps.
func spread(samples []domain.Sample, first, origin, last, step int64) []bucket {
	buckets := make([]bucket, ceilDiv(last-origin, step))
	for _, s := range samples {
		divide(max(s.Time-s.Seconds, first)-origin, s.Time-origin, step, func(i, seconds int64) {
			b := &buckets[i]
			b.covered += seconds
			b.nodes = append(b.nodes, make([]domain.Mean, max(len(s.Nodes)-len(b.nodes), 0))...)
			for rank, r := range s.Nodes {
				b.nodes[rank].Add(r, seconds)
			}
		})
	}
	return buckets
}

// divide tells each how much of the range from start to end lies in each step, counted from 0.
func divide(start, end, step int64, each func(index, length int64)) {
	for start < end {
		next := min((start/step+1)*step, end)
		each(start/step, next-start)
		start = next
	}
}

func across(values []float32) *rest.Spread {
	if len(values) == 0 {
		return nil
	}
	var sum float64
	for _, v := range values {
		sum += float64(v)
	}
	return &rest.Spread{Mean: domain.Rounded(sum / float64(len(values))), Min: slices.Min(values), Max: slices.Max(values)}
}
