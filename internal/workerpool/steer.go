package workerpool

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// The pause after a setback doubles from the first to the longest.
	firstPause   = time.Second
	longestPause = 5 * time.Minute
	// youth is the age below which a worker's loss is a setback.
	youth = time.Minute
	// RollPatience is how long an update's new worker waits for nodes before an old one makes room.
	RollPatience = 30 * time.Second
)

// State is all that a pool's decisions depend on.
type State struct {
	Pool    domain.WorkerPool
	Workers []domain.Worker // those that are not gone, by number
	Waiting int             // jobs
}

// Move takes a worker to a later state.
type Move struct {
	Worker  domain.Worker // as it was
	To      domain.WorkerState
	Failure domain.WorkerFailure
	Reason  string
}

// Plan is what a pool is to do now.
type Plan struct {
	Course domain.Course
	Moves  []Move
	Launch int // new workers
	// Over says that the pool is closing and has no worker left.
	Over bool
	// Wake is when to decide again even if nothing happens; zero is never.
	Wake time.Time
}

// Changes reports whether the plan, made for s, does anything now.
func (p Plan) Changes(s State) bool {
	return len(p.Moves) > 0 || p.Launch > 0 || p.Over || p.Course != s.Pool.Course
}

type helm struct {
	State
	Plan
	now time.Time
}

// Steer decides which workers come and go. Once its plan is carried out, a second call does nothing until something happens or the plan's Wake comes.
func Steer(s State, now time.Time) Plan {
	s.Workers = slices.Clone(s.Workers)
	h := &helm{State: s, Plan: Plan{Course: s.Pool.Course}, now: now}
	for i := range h.Workers {
		h.observe(&h.Workers[i])
	}
	if s.Pool.Closing {
		h.trim(h.serving(anyVersion), 0, "Its pool is being taken down.")
	} else {
		h.scale()
		h.roll()
	}
	for i := range h.Workers {
		if w := &h.Workers[i]; w.State == domain.WorkerDraining && (len(w.Loans) == 0 || s.Pool.Closing) {
			h.move(w, domain.WorkerLeaving, w.Reason)
		}
	}
	if !s.Pool.Closing {
		h.replenish()
	}
	h.Over = s.Pool.Closing && !slices.ContainsFunc(h.Workers, func(w domain.Worker) bool { return w.State != domain.WorkerGone })
	return h.Plan
}

func (h *helm) move(w *domain.Worker, to domain.WorkerState, reason string) {
	h.Moves = append(h.Moves, Move{Worker: *w, To: to, Failure: w.Failure, Reason: reason})
	w.State, w.Reason = to, reason
}

// due reports whether a time has come, and otherwise has the pool woken then.
func (h *helm) due(when time.Time) bool {
	if when.After(h.now) && (h.Wake.IsZero() || when.Before(h.Wake)) {
		h.Wake = when
	}
	return !when.After(h.now)
}

// observe moves a worker on by what has become of its cluster.
func (h *helm) observe(w *domain.Worker) {
	starting, launched := w.State == domain.WorkerStarting, w.Launch.Finished()
	held := w.Cluster.Allocation
	switch {
	case w.State == domain.WorkerLeaving:
		if !w.Ordered && w.Cluster.Status != domain.ClusterTerminated { // someone has cancelled the down
			h.move(w, domain.WorkerLeaving, w.Reason)
		}
	case starting && w.Launch == domain.RequestFailed:
		h.fail(w, domain.WorkerFailedLaunch, "Its launch failed: "+w.LaunchError.Message)
	case starting && w.SetupCause == "" && w.Setup.ExitCode() == domain.ExitFailed:
		h.fail(w, domain.WorkerFailedSetup, "Its setup failed: "+cmp.Or(w.SetupReason, string(w.Setup))+".")
	case w.Cluster.Status == domain.ClusterTerminated || launched && held == nil:
		h.lose(w, w.Cluster.LastEvent)
	case launched && !w.HasNodes():
		h.lose(w, "It lost its nodes: "+cmp.Or(held.Reason, "they were given back")+".")
	case starting && launched && (w.Setup == "" || w.Setup == domain.JobSucceeded):
		if h.move(w, domain.WorkerReady, ""); w.Version == h.Pool.Version {
			h.Course.Failures, h.Course.Failure = 0, ""
		}
	case starting && launched && w.Setup.Finished():
		h.lose(w, "Its setup was interrupted.")
	}
	if w.State == domain.WorkerLeaving && w.Cluster.Status == domain.ClusterTerminated && len(w.Loans) == 0 {
		h.move(w, domain.WorkerGone, w.Reason)
	}
}

// fail removes a worker that will never be ready. Those that were launched together count as one try.
func (h *helm) fail(w *domain.Worker, how domain.WorkerFailure, reason string) {
	w.Failure = how
	h.move(w, domain.WorkerLeaving, reason)
	if c := &h.Course; w.Version == h.Pool.Version && (c.Failures == 0 || w.CreatedAt.After(c.SetbackAt)) {
		c.Failures, c.SetbackAt, c.Failure = c.Failures+1, h.now, fmt.Sprintf("Worker %d: %s", w.Number, reason)
	}
}

func (h *helm) lose(w *domain.Worker, reason string) {
	switch c := &h.Course; {
	case w.State == domain.WorkerDraining:
	case w.State == domain.WorkerReady && h.now.Sub(w.Cluster.LaunchedAt) >= youth:
		c.Losses, c.Failures = 0, min(c.Failures, domain.MaxPoolFailures-1) // its place may serve again
	case w.CreatedAt.After(c.SetbackAt):
		c.Losses, c.SetbackAt = c.Losses+1, h.now
	}
	h.move(w, domain.WorkerLeaving, reason)
}

type versions int

const (
	anyVersion versions = iota
	current
	outdated
)

// serving lists the workers that are starting or ready.
func (h *helm) serving(which versions) (found []*domain.Worker) {
	for i := range h.Workers {
		w := &h.Workers[i]
		if (w.State == domain.WorkerStarting || w.State == domain.WorkerReady) && (which == anyVersion || (which == current) == (w.Version == h.Pool.Version)) {
			found = append(found, w)
		}
	}
	return found
}

func count(workers []*domain.Worker, is func(*domain.Worker) bool) (n int) {
	for _, w := range workers {
		if is(w) {
			n++
		}
	}
	return n
}

func isReady(w *domain.Worker) bool { return w.State == domain.WorkerReady }

// scale sets the target by the queue's length.
func (h *helm) scale() {
	c, rule, serving := &h.Course, h.Pool.Scaling, h.serving(anyVersion)
	least := min(max(rule.Min, min(h.Waiting, 1)), rule.Max)
	c.Target = min(max(c.Target, least), rule.Max)
	// Each worker that is on its way will take a job.
	long := func() bool {
		return c.Target < rule.Max && h.Waiting-max(0, c.Target-count(serving, isReady)) > rule.Threshold
	}
	for h.lasted(&c.LongSince, long(), rule.Up) {
		c.Target++
	}
	needed := max(least, count(serving, func(w *domain.Worker) bool { return len(w.Loans) > 0 }))
	if h.lasted(&c.ShortSince, h.Waiting < rule.Threshold && needed < c.Target, rule.Down) {
		c.Target = needed
	}
}

// lasted reports whether a condition has held for a while, and if so starts the count again.
func (h *helm) lasted(since *time.Time, holds bool, while time.Duration) bool {
	if holds && since.IsZero() {
		*since = h.now
	}
	lasted := holds && h.due(since.Add(while))
	if lasted || !holds {
		*since = time.Time{}
	}
	return lasted
}

// roll drains the workers that the target, or an update, leaves no use for.
func (h *helm) roll() {
	target, replaced := h.Course.Target, fmt.Sprintf("Version %d replaces it.", h.Pool.Version)
	h.trim(h.serving(current), target, fmt.Sprintf("The pool shrinks to %d.", target))
	fresh, old := h.serving(current), h.serving(outdated)
	keep := target - count(fresh, isReady)
	switch {
	case len(old) == 0:
	case h.Pool.BlueGreen && keep > 0:
		keep = target
	case keep > 0 && count(fresh, func(w *domain.Worker) bool {
		return !isReady(w) && !w.HasNodes() && h.due(w.CreatedAt.Add(RollPatience))
	}) > 0:
		keep-- // there may be no room for one more
	}
	h.trim(old, min(keep, count(old, isReady)), replaced)
}

// trim drains all but some of the workers: first those that are not ready, then the least busy, then the newest.
func (h *helm) trim(workers []*domain.Worker, keep int, reason string) {
	worth := func(w *domain.Worker) int {
		switch {
		case isReady(w):
			return 2 + len(w.Loans)
		case w.HasNodes():
			return 1
		}
		return 0
	}
	slices.SortFunc(workers, func(a, b *domain.Worker) int { return cmp.Or(worth(b)-worth(a), a.Number-b.Number) })
	for _, w := range workers[min(keep, len(workers)):] {
		if len(w.Loans) == 0 {
			h.move(w, domain.WorkerLeaving, reason)
		} else {
			h.move(w, domain.WorkerDraining, reason)
		}
	}
}

// replenish launches the workers that are missing.
func (h *helm) replenish() {
	c, fresh := h.Course, h.serving(current)
	missing := c.Target - len(fresh)
	if old := len(h.serving(outdated)); old > 0 && !h.Pool.BlueGreen {
		missing = min(missing, missing-old+1)
	}
	if c.Failures > 0 { // one at a time, until one has come up
		missing = min(missing, 1-(len(fresh)-count(fresh, isReady)))
	}
	if setbacks := c.Failures + c.Losses; missing <= 0 || c.GaveUp() ||
		setbacks > 0 && !h.due(c.SetbackAt.Add(min(firstPause<<min(setbacks-1, 16), longestPause))) {
		return
	}
	h.Launch = missing
}
