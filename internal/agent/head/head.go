// Package head is what only a cluster's first agent does: it keeps the job
// queue, runs each job's ranks across the nodes, and decides on autostop.
package head

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/aloft-run/aloft/internal/agent/joblog"
	"github.com/aloft-run/aloft/internal/agent/journal"
	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agent/sched"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// Runner runs ranks on one node: this one, or a peer. An error that is not a
// *domain.Error means that the node could not be reached.
type Runner interface {
	StartRank(ctx context.Context, spec agentapi.RankSpec) (int, error)
	PullRank(ctx context.Context, pull agentapi.RankPull, buf []byte) (agentapi.RankOutput, error)
	StopRank(ctx context.Context, id agentapi.RankID) error
	WarnRank(ctx context.Context, warning agentapi.RankWarning) error
	AwaitFate(ctx context.Context) (domain.EndCause, error)
}

// Head is a cluster's queue. It is safe for concurrent use.
type Head struct {
	caching atomic.Bool // a job has mounted a bucket with a cache

	config  agentapi.Config
	journal *journal.Journal
	local   Runner
	lobby   Lobby                 // this node's
	steps   func(agentapi.Signal) // may be nil

	// life ends when the head is done, and with it every attempt to reach a peer.
	life context.Context
	end  context.CancelFunc

	doomed chan struct{} // closed when fate is set

	history history // of its use

	// Join sets these once, before any job starts.
	nodes []agentapi.Node
	peers []*peer // by rank, from 1

	mu      sync.Mutex       // guards the fields below, and keeps the journal in the order of events
	queue   *sched.Scheduler // nil until Join
	early   []*job           // submitted before Join, in order
	seen    map[int]bool
	active  map[int]*job // not finished
	idle    idleClock
	closing bool
	hooks   hooks
	chores  []<-chan struct{} // each closed when a hook or callback that the cluster's end waits for is over
	// fate is what befell a node, and so ends the cluster. It is empty if nothing did.
	fate domain.EndCause
	// expiry says why no managed job may start any more, once the time limit is near.
	expiry string
	spent  []lasting.Attempt // those that have ended for good
}

// New returns the head of a cluster whose first node is local. If steps is not nil,
// it passes a warning to the processes that tasks have started through the scheduler.
func New(config agentapi.Config, j *journal.Journal, local Runner, lobby Lobby, steps func(agentapi.Signal)) *Head {
	h := &Head{config: config, journal: j, local: local, lobby: lobby, steps: steps, doomed: make(chan struct{}), seen: map[int]bool{}, active: map[int]*job{}}
	h.life, h.end = context.WithCancel(context.Background())
	go h.watchFate(0, local)
	return h
}

// Join sets the cluster's nodes, and lets jobs start.
func (h *Head) Join(nodes []agentapi.Node) error {
	if err := checkNodes(nodes); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.queue != nil && reflect.DeepEqual(nodes, h.nodes):
		return nil
	case h.queue != nil:
		return domain.Errorf(domain.ErrInvalid, "cluster %s has other nodes already, and they cannot change; launch a new cluster", h.config.ClusterName)
	case h.closing:
		return h.errClosing()
	}
	capacities := make([]sched.Capacity, len(nodes))
	for rank, n := range nodes {
		capacities[rank] = sched.Capacity{CPUs: n.CPUs, GPUs: len(n.GPUs)}
		if rank > 0 {
			h.peers = append(h.peers, newPeer(n.Addr, h.config.Seed))
		}
	}
	h.nodes, h.queue = nodes, sched.New(capacities)
	h.idle.visited = make([]bool, len(nodes))
	go h.watchVisits(0, h.lobby)
	for i, p := range h.peers {
		go h.watchVisits(i+1, newPeer(p.addr, p.seed)) // a connection of its own, which no rank's output delays
		go h.watchFate(i+1, p)
	}
	for _, j := range h.early {
		if h.active[j.ID] == nil {
			continue
		}
		if err := h.queue.Check(demand(j.Job)); err != nil {
			h.finish(j, agentapi.Event{Status: domain.JobFailedDriver, Reason: err.Error()})
			continue
		}
		h.enqueue(j)
	}
	h.early = nil
	h.advance()
	return nil
}

// Submit applies s whole or not at all. See [agentapi.Client.Submit].
func (h *Head) Submit(s agentapi.Submission) error {
	if err := checkSubmission(s); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.Job != nil && h.seen[s.Job.ID] {
		return nil
	}
	if h.closing {
		return h.errClosing()
	}
	if s.Job != nil {
		if err := h.admit(*s.Job); err != nil {
			return err
		}
		h.idle.restart()
	}
	h.hooks.update(s)
	if s.Autostop != nil {
		h.idle.setting = *s.Autostop
		h.idle.restart()
	}
	h.advance()
	return nil
}

func (h *Head) admit(spec agentapi.Job) error {
	if h.queue != nil {
		if err := h.queue.Check(demand(spec)); err != nil {
			return err
		}
	}
	if err := h.journal.Commit(agentapi.Event{Kind: agentapi.EventJob, Job: spec.ID, Status: domain.JobPending}); err != nil {
		return err
	}
	slog.Info("a job is queued", "request", spec.Request, "job", spec.ID)
	j := newJob(h.withFlush(spec))
	h.seen[j.ID], h.active[j.ID] = true, j
	switch {
	case h.expiry != "" && j.Managed != nil:
		h.finish(j, agentapi.Event{Status: domain.JobFailedDriver, Cause: domain.CauseTimeLimit, Reason: h.expiry})
	case h.queue == nil:
		h.early = append(h.early, j)
	default:
		h.enqueue(j)
	}
	return nil
}

func demand(j agentapi.Job) sched.Demand {
	return sched.Demand{Nodes: j.NumNodes, CPUs: j.CPUs, GPUs: j.GPUs, Setup: j.Prepares(), Slots: j.Slots}
}

func (h *Head) enqueue(j *job) {
	d := demand(j.Job)
	if j.Run == "" {
		d.CPUs, d.GPUs = 0, 0 // it would wait for room that it never uses
	}
	h.queue.Add(j.ID, d)
}

func (h *Head) errClosing() error {
	return domain.Errorf(domain.ErrNotUp, "cluster %s is giving its nodes back; launch it again", h.config.ClusterName)
}

// advance starts what can start and sets the idle clock. It follows every change, under mu.
func (h *Head) advance() {
	if h.queue == nil || h.closing {
		return
	}
	for start, ok := h.queue.Next(); ok; start, ok = h.queue.Next() {
		j := h.active[start.Job]
		j.log = joblog.New(statedir.LogPath(h.config.StateDir, j.ID), h.journal.Wake)
		// Journalled here, so that jobs are seen to start in their order.
		if j.Prepares() {
			h.record(j, domain.JobSettingUp)
		} else if j.Run != "" {
			h.record(j, domain.JobRunning)
		}
		go h.execute(j, start.Slots)
	}
	h.watchIdle()
}

func (h *Head) record(j *job, status domain.JobStatus) {
	h.journal.Record(agentapi.Event{Kind: agentapi.EventJob, Job: j.ID, Status: status})
}

// finish journals a job's result, under mu.
func (h *Head) finish(j *job, result agentapi.Event) {
	result.Kind, result.Job = agentapi.EventJob, j.ID
	h.journal.Record(result)
	slog.Info("a job has ended", "request", j.Request, "job", j.ID, "status", result.Status)
	delete(h.active, j.ID)
	if h.idle.setting.WaitFor != domain.WaitForNone {
		h.idle.restart()
	}
	close(j.done)
}

// Cancel ends jobs, and returns once they have ended. The cancellation stands if ctx ends first.
func (h *Head) Cancel(ctx context.Context, ids []int) error {
	h.mu.Lock()
	jobs := h.cancel(ids, "")
	h.advance()
	h.mu.Unlock()
	for _, j := range jobs {
		select {
		case <-j.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// cancel begins to end the unfinished jobs among ids, under mu, and returns them.
func (h *Head) cancel(ids []int, reason string) []*job {
	var jobs []*job
	for _, id := range ids {
		j := h.active[id]
		if j == nil {
			continue
		}
		jobs = append(jobs, j)
		if j.log != nil {
			j.cancel(cancellation(reason))
			continue
		}
		if h.queue != nil {
			h.queue.Remove(id)
		}
		h.finish(j, agentapi.Event{Status: domain.JobCancelled, Reason: reason})
	}
	return jobs
}
