// Package sched decides which job runs when, and on which nodes and GPUs. It is
// a pure state machine: no I/O, no clock, no locks.
package sched

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/amount"
	"github.com/aloft-run/aloft/internal/domain"
)

// Capacity is what one node has.
type Capacity struct {
	CPUs float64
	GPUs int
}

// Demand is what a job needs.
type Demand struct {
	Nodes int
	CPUs  float64 // per node
	GPUs  float64 // per node: below 1 a share of one GPU, above 1 rounded up
	Setup bool    // once started, it holds later jobs back until [Scheduler.SetupDone]
	Slots []Slot  // where it must run; empty is anywhere
}

// Slot is a job's place on one node.
type Slot = domain.Slot

// Start says that a job may begin, in these slots, by rank.
type Start struct {
	Job   int
	Slots []Slot
}

type room struct {
	cpus amount.Amount
	gpus []amount.Amount
}

type entry struct {
	job int
	Demand
	slots []Slot
}

// Scheduler is a strict first-in, first-out queue over a fixed set of nodes.
type Scheduler struct {
	nodes   []Capacity
	free    []room
	waiting []entry
	started map[int]entry
	// While settingUp, setupJob holds the queue back.
	settingUp bool
	setupJob  int
}

// New returns an empty queue for nodes in cluster order.
func New(nodes []Capacity) *Scheduler {
	return &Scheduler{nodes: nodes, free: vacant(nodes), started: map[int]entry{}}
}

func vacant(nodes []Capacity) []room {
	rooms := make([]room, len(nodes))
	for i, n := range nodes {
		rooms[i] = room{cpus: amount.Of(n.CPUs), gpus: amount.FreeGPUs(n.GPUs)}
	}
	return rooms
}

// Check returns an ErrMismatch, which says what would fit, if d does not fit the idle cluster.
func (s *Scheduler) Check(d Demand) error {
	if _, ok := place(vacant(s.nodes), d); ok {
		return nil
	}
	counts := map[Capacity]int{}
	for _, n := range s.nodes {
		counts[n]++
	}
	var has []string
	for _, n := range s.nodes {
		if counts[n] > 0 {
			has = append(has, describe(counts[n], n.CPUs, float64(n.GPUs)))
			delete(counts, n)
		}
	}
	return domain.Errorf(domain.ErrMismatch, "the job needs %s, but the cluster has %s; ask for no more than that, or launch a larger cluster",
		describe(d.Nodes, d.CPUs, d.GPUs), strings.Join(has, ", and "))
}

func describe(nodes int, cpus, gpus float64) string {
	count := func(n float64, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprintf("%g %s", n, noun)
	}
	return count(float64(nodes), "node") + " with " + count(cpus, "CPU") + " and " + count(gpus, "GPU")
}

// Add queues a job whose demand has passed [Scheduler.Check].
func (s *Scheduler) Add(job int, d Demand) {
	s.waiting = append(s.waiting, entry{job: job, Demand: d})
}

// Next reserves room for the job at the front of the queue, if it can start now.
func (s *Scheduler) Next() (Start, bool) {
	if s.settingUp || len(s.waiting) == 0 {
		return Start{}, false
	}
	e := s.waiting[0]
	var ok bool
	if e.slots, ok = place(s.free, e.Demand); !ok {
		return Start{}, false
	}
	s.waiting = s.waiting[1:]
	s.started[e.job] = e
	s.adjust(e, -1)
	s.settingUp, s.setupJob = e.Setup, e.job
	return Start{Job: e.job, Slots: e.slots}, true
}

// SetupDone lets the jobs behind this one start.
func (s *Scheduler) SetupDone(job int) {
	if s.setupJob == job {
		s.settingUp = false
	}
}

// Remove takes a job out of the queue, or gives its room back.
func (s *Scheduler) Remove(job int) {
	s.SetupDone(job)
	if e, ok := s.started[job]; ok {
		s.adjust(e, +1)
		delete(s.started, job)
		return
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(e entry) bool { return e.job == job })
}

func (s *Scheduler) adjust(e entry, sign amount.Amount) {
	share := amount.OfEachGPU(e.GPUs)
	for _, slot := range e.slots {
		r := &s.free[slot.Node]
		r.cpus += sign * amount.Of(e.CPUs)
		for _, g := range slot.GPUs {
			r.gpus[g] += sign * share
		}
	}
}

// place picks the first nodes that have room, unless the demand names its own.
func place(rooms []room, d Demand) ([]Slot, bool) {
	if len(d.Slots) > 0 {
		share := amount.OfEachGPU(d.GPUs)
		return d.Slots, !slices.ContainsFunc(d.Slots, func(s Slot) bool {
			return s.Node < 0 || s.Node >= len(rooms) || rooms[s.Node].cpus < amount.Of(d.CPUs) ||
				slices.ContainsFunc(s.GPUs, func(g int) bool { return g < 0 || g >= len(rooms[s.Node].gpus) || rooms[s.Node].gpus[g] < share })
		})
	}
	var slots []Slot
	for node, r := range rooms {
		if len(slots) == d.Nodes {
			break
		}
		if r.cpus < amount.Of(d.CPUs) {
			continue
		}
		if gpus, enough := amount.PickGPUs(r.gpus, d.GPUs); enough {
			slots = append(slots, Slot{Node: node, GPUs: gpus})
		}
	}
	return slots, len(slots) == d.Nodes
}
