// Package amount counts shares of a node. A head agent and the server, which hands
// a pool's jobs to it, must agree on what fits, so both count here.
package amount

import (
	"cmp"
	"math"
	"slices"
)

// Amount is in millionths of a CPU, a gigabyte or a GPU, so that taking and giving back leave no rounding error.
type Amount int64

const whole Amount = 1_000_000

// Of rounds down, so that three thirds fit in one, but never to nothing.
func Of(x float64) Amount {
	if x <= 0 {
		return 0
	}
	return max(1, Amount(min(x, math.MaxInt32)*float64(whole)+1e-3))
}

// FreeGPUs returns n GPUs of which nothing is taken.
func FreeGPUs(n int) []Amount { return slices.Repeat([]Amount{whole}, n) }

// OfEachGPU returns what a job takes of each GPU that it gets: below 1 a share of one, above 1 whole ones.
func OfEachGPU(gpus float64) Amount { return min(Of(gpus), whole) }

// PickGPUs returns the indices of the GPUs for a job, given what is free of each, and whether there are enough.
// It takes the fullest first, so that fractions leave whole GPUs whole.
func PickGPUs(free []Amount, gpus float64) ([]int, bool) {
	count, each := int(math.Ceil(min(gpus, math.MaxInt32))), OfEachGPU(gpus)
	var found []int
	for g, left := range free {
		if left >= each {
			found = append(found, g)
		}
	}
	if len(found) < count {
		return nil, false
	}
	slices.SortStableFunc(found, func(a, b int) int { return cmp.Compare(free[a], free[b]) })
	return found[:count], true
}
