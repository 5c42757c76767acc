package sched

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestFractionsShareOneGPU(t *testing.T) {
	s := New([]Capacity{{CPUs: 1, GPUs: 2}})
	for job := range 7 {
		s.Add(job, Demand{Nodes: 1, CPUs: 0.1, GPUs: 1.0 / 6})
		start, ok := s.Next()
		require.True(t, ok)
		require.Equal(t, []int{job / 6}, start.Slots[0].GPUs)
	}
}

// The model counts in quarters, which floats hold exactly.
func TestAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Capacity {
			return Capacity{CPUs: float64(rapid.IntRange(1, 3).Draw(t, "cpus")), GPUs: rapid.IntRange(0, 3).Draw(t, "gpus")}
		}), 1, 4).Draw(t, "nodes")
		s := New(nodes)
		var demands []Demand // by job
		var waiting []int
		running, settingUp := map[int][]Slot{}, map[int]bool{}

		left := func(node int, running map[int][]Slot) (float64, []float64) {
			cpus, gpus := nodes[node].CPUs, slices.Repeat([]float64{1}, nodes[node].GPUs)
			for job, slots := range running {
				for _, slot := range slots {
					if slot.Node == node {
						cpus -= demands[job].CPUs
						for _, g := range slot.GPUs {
							gpus[g] -= min(demands[job].GPUs, 1)
						}
					}
				}
			}
			return cpus, gpus
		}
		roomy := func(d Demand, running map[int][]Slot) (found []int) {
			for node := range nodes {
				cpus, gpus := left(node, running)
				gpus = slices.DeleteFunc(gpus, func(free float64) bool { return free < min(d.GPUs, 1) })
				if cpus >= d.CPUs && float64(len(gpus)) >= d.GPUs {
					found = append(found, node)
				}
			}
			return found
		}

		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				d := Demand{
					Nodes: rapid.IntRange(1, 4).Draw(t, "nodes"),
					CPUs:  rapid.SampledFrom([]float64{0, 0.5, 1, 3}).Draw(t, "cpus"),
					GPUs:  rapid.SampledFrom([]float64{0, 0.25, 0.5, 0.75, 1, 2}).Draw(t, "gpus"),
					Setup: rapid.Bool().Draw(t, "setup"),
				}
				fits := len(roomy(d, nil)) >= d.Nodes
				require.Equal(t, fits, s.Check(d) == nil)
				if fits {
					s.Add(len(demands), d)
					waiting, demands = append(waiting, len(demands)), append(demands, d)
				}
			},
			"set up": func(t *rapid.T) {
				job := rapid.IntRange(0, len(demands)).Draw(t, "job")
				s.SetupDone(job)
				delete(settingUp, job)
			},
			"remove": func(t *rapid.T) {
				job := rapid.SampledFrom(slices.Concat([]int{-1}, waiting, slices.Sorted(maps.Keys(running)))).Draw(t, "job")
				s.Remove(job)
				waiting = slices.DeleteFunc(waiting, func(j int) bool { return j == job })
				delete(running, job)
				delete(settingUp, job)
			},
			"": func(t *rapid.T) {
				for {
					start, ok := s.Next()
					due := len(settingUp) == 0 && len(waiting) > 0 && len(roomy(demands[waiting[0]], running)) >= demands[waiting[0]].Nodes
					require.Equal(t, due, ok)
					if !ok {
						return
					}
					require.Equal(t, waiting[0], start.Job)
					d := demands[start.Job]
					want := roomy(d, running)[:d.Nodes]
					waiting, running[start.Job] = waiting[1:], start.Slots
					if d.Setup {
						settingUp[start.Job] = true
					}
					require.Len(t, start.Slots, d.Nodes)
					for rank, slot := range start.Slots {
						require.Equal(t, want[rank], slot.Node)
						require.Len(t, slot.GPUs, int(math.Ceil(d.GPUs)))
						cpus, gpus := left(slot.Node, running)
						require.GreaterOrEqual(t, slices.Min(append(gpus, cpus)), 0.0, "oversubscribed")
					}
				}
			},
		})
	})
}
