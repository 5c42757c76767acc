package infra

import (
	"math"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// Need returns what a task takes of a worker with the given placement, as the first of its candidates that
// fits; or else why none does. What it leaves unsaid is not counted, but one that asks for nothing takes its nodes whole.
func Need(p domain.Placement, t *task.Task) (need domain.Need, misfit string) {
	var reasons []string
	for _, want := range t.Candidates {
		if Refusal(want) != nil {
			continue
		}
		need = domain.Need{Nodes: t.NumNodes, CPUs: want.CPUs.Value}
		if need.CPUs == 0 && want.Memory.PerCPU {
			need.CPUs = p.CPUs
		}
		need.MemoryGB = askedGB(want.Memory, need.CPUs)
		if want.Accelerator != nil {
			if need.GPUs = want.Accelerator.Count; need.GPUs > 1 {
				need.GPUs = math.Ceil(need.GPUs)
			}
		}
		if need == (domain.Need{Nodes: t.NumNodes}) {
			need.CPUs, need.MemoryGB, need.GPUs = p.CPUs, p.MemoryGB, p.GPUs
		}
		want.Memory = task.Memory{GB: need.MemoryGB}
		reason := Misfit(p, t.NumNodes, want, false)
		if reason == "" {
			return need, ""
		}
		reasons = append(reasons, reason)
	}
	if len(reasons) == 0 {
		return need, "none of its candidates can run"
	}
	return need, strings.Join(slices.Compact(reasons), ", or ")
}

// FitsPool fails if a task could run on none of the workers that a pool may get.
func FitsPool(pool domain.WorkerPool, t *task.Task) (err error) {
	for _, p := range slices.Backward(pool.Shapes) {
		_, misfit := Need(p, t)
		if misfit == "" {
			return nil
		}
		err = domain.Errorf(domain.ErrMismatch, "the job can never fit pool %s, whose workers are %s on %s: %s; "+
			"ask for less, or give the pool larger workers with `aloft jobs pool apply`", pool.Name, p.Size(), p.Infra(), t.Redact(misfit))
	}
	return err
}
