package workerpool

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

var shape = domain.Placement{Nodes: 2, CPUs: 4, MemoryGB: 8, GPUs: 2}

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "one") }

// world plays the store, the sites and the agents around a pool.
type world struct {
	State
	t        *rapid.T
	now      time.Time
	wake     time.Time
	queue    []domain.Need
	launches int
}

func (w *world) apply(scaling domain.Scaling, newVersion bool) {
	w.Pool.Scaling, w.Pool.Course = scaling, domain.Course{Target: w.Pool.Course.Target}
	if newVersion {
		w.Pool.Version++
	}
}

func drawScaling(t *rapid.T) domain.Scaling {
	least := pick(t, 0, 1, 3)
	return domain.Scaling{Min: least, Max: max(1, least+pick(t, 0, 2)), Threshold: pick(t, 1, 3), Up: pick(t, 0, time.Minute), Down: pick(t, 0, 5*time.Minute)}
}

func newWorld(t *rapid.T) *world {
	w := &world{t: t, now: time.Unix(1e9, 0)}
	w.Pool.BlueGreen = pick(t, false, true)
	w.apply(drawScaling(t), true)
	return w
}

func (w *world) count(is func(domain.Worker) bool) (n int) {
	for _, worker := range w.Workers {
		if is(worker) {
			n++
		}
	}
	return n
}

func in(states ...domain.WorkerState) func(domain.Worker) bool {
	return func(w domain.Worker) bool { return slices.Contains(states, w.State) }
}

// settle hands out what fits and carries out the pool's plan, and checks both.
func (w *world) settle() {
	w.now = w.now.Add(time.Millisecond)
	for floor := NewFloor(w.Workers); len(w.queue) > 0; w.queue = w.queue[1:] {
		to, share, found := floor.Place(func(domain.Placement) (domain.Need, bool) { return w.queue[0], true })
		if !found {
			require.Zero(w.t, w.count(func(x domain.Worker) bool { return x.TakesJobs() && len(x.Loans) == 0 }), "an idle worker has room")
			break
		}
		require.True(w.t, to.TakesJobs())
		worker := w.worker(to.Number)
		worker.Loans = append(worker.Loans, domain.Loan{Share: share})
		w.checkLoad(*worker)
	}
	w.Waiting = len(w.queue)
	plan := Steer(w.State, w.now)
	for _, m := range plan.Moves {
		worker := w.worker(m.Worker.Number)
		if m.To == domain.WorkerLeaving && worker.HasNodes() {
			require.Empty(w.t, worker.Loans, "a worker drains before it goes")
		}
		worker.State, worker.Failure, worker.Ordered = m.To, m.Failure, m.To == domain.WorkerLeaving
	}
	w.Workers = slices.DeleteFunc(w.Workers, in(domain.WorkerGone))
	for range plan.Launch {
		w.launches++
		w.Workers = append(w.Workers, domain.Worker{Number: w.launches, Version: w.Pool.Version, State: domain.WorkerStarting, CreatedAt: w.now, Launch: domain.RequestRunning})
	}
	w.Pool.Course, w.wake = plan.Course, plan.Wake
	rule, target := w.Pool.Scaling, plan.Course.Target
	require.True(w.t, rule.Min <= target && target <= rule.Max, "target %d of %+v", target, rule)
	surge := 1
	if w.Pool.BlueGreen {
		surge = target
	}
	if plan.Launch > 0 {
		require.LessOrEqual(w.t, w.count(in(domain.WorkerStarting, domain.WorkerReady)), target+surge)
		require.False(w.t, plan.Course.GaveUp())
	}
}

func (w *world) worker(number int) *domain.Worker {
	return &w.Workers[slices.IndexFunc(w.Workers, func(x domain.Worker) bool { return x.Number == number })]
}

func (w *world) checkLoad(worker domain.Worker) {
	var cpus, memory [2]float64
	var gpus [2][2]float64
	for _, loan := range worker.Loans {
		require.Len(w.t, loan.Share.Slots, loan.Share.Nodes)
		for _, slot := range loan.Share.Slots {
			cpus[slot.Node] += loan.Share.CPUs
			memory[slot.Node] += loan.Share.MemoryGB
			given := 0.0
			for _, g := range slot.GPUs {
				gpus[slot.Node][g] += min(loan.Share.GPUs, 1)
				given += min(loan.Share.GPUs, 1)
			}
			require.Equal(w.t, loan.Share.GPUs, given)
		}
	}
	require.LessOrEqual(w.t, slices.Max(cpus[:]), shape.CPUs)
	require.LessOrEqual(w.t, slices.Max(memory[:]), shape.MemoryGB)
	require.LessOrEqual(w.t, slices.Max(slices.Concat(gpus[0][:], gpus[1][:])), 1.0)
}

func (w *world) comeUp(worker *domain.Worker, setup domain.JobStatus) {
	worker.Launch, worker.Setup = domain.RequestSucceeded, setup
	worker.Cluster = domain.Cluster{Status: domain.ClusterUp, Placement: &shape, LaunchedAt: w.now, Allocation: &domain.Allocation{}}
	worker.Cluster.Allocation.State = domain.AllocationRunning
}

// end takes a worker's cluster away, and puts its jobs back in the queue.
func (w *world) end(worker *domain.Worker) {
	for _, loan := range worker.Loans {
		w.queue = append(w.queue, loan.Share.Need)
	}
	worker.Cluster, worker.Loans, worker.Launch = domain.Cluster{Status: domain.ClusterTerminated}, nil, domain.RequestCancelled
}

func (w *world) some(is func(domain.Worker) bool) *domain.Worker {
	var numbers []int
	for _, worker := range w.Workers {
		if is(worker) {
			numbers = append(numbers, worker.Number)
		}
	}
	if len(numbers) == 0 {
		w.t.Skip("no such worker")
	}
	return w.worker(pick(w.t, numbers...))
}

// runOut lets all go well, but for each setup's result, until nothing more happens.
func (w *world) runOut(setup domain.JobStatus) {
	for round := 0; ; round++ {
		require.Less(w.t, round, 1000, "the pool never comes to rest")
		w.settle()
		busy := Steer(w.State, w.now).Changes(w.State)
		for i := range w.Workers {
			switch worker := &w.Workers[i]; {
			case worker.State == domain.WorkerLeaving:
				w.end(worker)
			case worker.State == domain.WorkerStarting:
				w.comeUp(worker, setup)
			case len(worker.Loans) > 0:
				worker.Loans = nil
			case len(w.queue) == 0:
				continue
			}
			busy = true
		}
		if !busy && w.wake.IsZero() {
			return
		} else if !busy {
			w.now = w.wake
		}
	}
}

func TestAPoolKeepsItsRulesAndComesToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		t.Repeat(map[string]func(*rapid.T){
			"": func(*rapid.T) { w.settle() },
			"submit": func(t *rapid.T) {
				for range pick(t, 1, 8) {
					w.queue = append(w.queue, domain.Need{Nodes: pick(t, 1, 2), CPUs: pick(t, 0, 0.5, 3), MemoryGB: pick(t, 1.0, 5), GPUs: pick(t, 0, 0.25, 1, 2)})
				}
			},
			"finish": func(*rapid.T) {
				worker := w.some(func(x domain.Worker) bool { return len(x.Loans) > 0 })
				worker.Loans = worker.Loans[1:]
			},
			"set up": func(t *rapid.T) {
				w.comeUp(w.some(in(domain.WorkerStarting)), pick(t, domain.JobSucceeded, domain.JobSucceeded, domain.JobSettingUp, domain.JobFailedSetup))
			},
			"lose":  func(*rapid.T) { w.end(w.some(func(domain.Worker) bool { return true })) },
			"apply": func(t *rapid.T) { w.apply(drawScaling(t), pick(t, true, false)) },
			"wait":  func(t *rapid.T) { w.now = w.now.Add(pick(t, time.Second, time.Minute, time.Hour)) },
		})
		w.apply(w.Pool.Scaling, false)
		w.runOut(domain.JobSucceeded)
		require.Empty(t, w.queue)
		require.Len(t, w.Workers, w.Pool.Scaling.Min)
		require.Equal(t, len(w.Workers), w.count(func(x domain.Worker) bool { return x.TakesJobs() && x.Version == w.Pool.Version }))
	})
}

func TestAFailingUpdateEndsAndLeavesTheOldWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, size := newWorld(t), pick(t, 1, 2, 5)
		w.apply(domain.Scaling{Min: size, Max: size}, false)
		w.runOut(domain.JobSucceeded)
		w.apply(w.Pool.Scaling, true)
		w.runOut(domain.JobFailedSetup)
		require.True(t, w.Pool.Course.GaveUp())
		require.LessOrEqual(t, w.launches, 2*size+domain.MaxPoolFailures-1)
		require.Equal(t, size, w.count(domain.Worker.TakesJobs))
	})
}

func TestScalingAndRollingKeepTheirDelays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, delay := newWorld(t), pick(t, time.Second, time.Hour)
		after := func(d time.Duration) int { w.now = w.now.Add(d); w.settle(); return w.Pool.Course.Target }
		w.Pool.BlueGreen = false
		w.apply(domain.Scaling{Min: 1, Max: 3, Threshold: 1, Up: delay, Down: 2 * delay}, false)
		w.runOut(domain.JobSucceeded)
		w.queue = slices.Repeat([]domain.Need{{Nodes: 2, CPUs: 4}}, 9)
		require.Equal(t, []int{1, 1, 2, 2, 3}, []int{after(0), after(delay / 2), after(delay / 2), after(delay / 2), after(delay / 2)})
		w.queue = nil
		require.Equal(t, []int{3, 3, 1}, []int{after(0), after(delay), after(delay)})

		w.runOut(domain.JobSucceeded)
		w.apply(w.Pool.Scaling, true)
		after(0)
		require.Equal(t, 1, w.count(domain.Worker.TakesJobs))
		after(RollPatience)
		require.Zero(t, w.count(domain.Worker.TakesJobs), "the new worker has no nodes, so the old one makes room")
	})
}
