// Package workerpool decides for a worker pool: which job goes where, and which
// workers come and go. It is pure: no I/O, no clock, no locks.
package workerpool

import (
	"cmp"
	"math"
	"slices"

	"github.com/aloft-run/aloft/internal/amount"
	"github.com/aloft-run/aloft/internal/domain"
)

// node is what is free on one node.
type node struct {
	cpus, memory amount.Amount
	gpus         []amount.Amount
}

type room struct {
	worker domain.Worker
	nodes  []node
	jobs   int
}

// Floor is the free room on the workers that take jobs.
type Floor struct{ rooms []*room }

// NewFloor returns the room that the workers' running jobs leave.
func NewFloor(workers []domain.Worker) *Floor {
	f := new(Floor)
	for _, w := range workers {
		if !w.TakesJobs() {
			continue
		}
		p := w.Cluster.Placement
		r := &room{worker: w, nodes: make([]node, p.Nodes)}
		for i := range r.nodes {
			r.nodes[i] = node{amount.Of(p.CPUs), amount.Of(p.MemoryGB), amount.FreeGPUs(int(math.Ceil(p.GPUs)))}
		}
		for _, loan := range w.Loans {
			if !loan.Run.Status.Finished() {
				r.take(loan.Share)
			}
		}
		f.rooms = append(f.rooms, r)
	}
	// The newest version first, and then the oldest worker, so that the others fall idle and can go.
	slices.SortFunc(f.rooms, func(a, b *room) int {
		return cmp.Or(b.worker.Version-a.worker.Version, a.worker.Number-b.worker.Number)
	})
	return f
}

// MaxJobs is the most that a worker runs at once, however little they ask for.
const MaxJobs = 256

// Place takes room for a job on the first worker that has it. need says what the job would take of a
// worker with a given placement, and false if it cannot run there.
func (f *Floor) Place(need func(domain.Placement) (domain.Need, bool)) (domain.Worker, domain.Share, bool) {
	for _, r := range f.rooms {
		n, suits := need(*r.worker.Cluster.Placement)
		if !suits || r.jobs >= MaxJobs {
			continue
		}
		if share, fits := r.find(n); fits {
			r.take(share)
			return r.worker, share, true
		}
	}
	return domain.Worker{}, domain.Share{}, false
}

func (r *room) find(need domain.Need) (domain.Share, bool) {
	share := domain.Share{Need: need}
	for i, n := range r.nodes {
		if len(share.Slots) == need.Nodes {
			break
		}
		if n.cpus < amount.Of(need.CPUs) || n.memory < amount.Of(need.MemoryGB) {
			continue
		}
		if gpus, enough := amount.PickGPUs(n.gpus, need.GPUs); enough {
			share.Slots = append(share.Slots, domain.Slot{Node: i, GPUs: gpus})
		}
	}
	return share, len(share.Slots) == need.Nodes
}

func (r *room) take(share domain.Share) {
	r.jobs++
	for _, slot := range share.Slots {
		n := &r.nodes[slot.Node]
		n.cpus -= amount.Of(share.CPUs)
		n.memory -= amount.Of(share.MemoryGB)
		for _, g := range slot.GPUs {
			n.gpus[g] -= amount.OfEachGPU(share.GPUs)
		}
	}
}
