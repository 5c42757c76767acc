package activities

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

// After a failure a courier's pause doubles from the first to the longest.
const (
	firstCourierPause   = 50 * time.Millisecond
	longestCourierPause = 5 * time.Second
)

// courier takes jobs and cancels to one worker's head agent, in order. So a worker that is out of reach holds up no other.
// The agent ignores a job that it has seen, which makes it safe to take one again.
type courier struct {
	*Activities
	cluster domain.Cluster
	stop    context.CancelFunc
	news    chan []domain.Loan // holds the latest
	running *sync.WaitGroup

	joined  *agentapi.Client // the connection over which the head has been told of its nodes
	workdir string           // says which was synced last
	// These hold, by cluster job, what has been taken and is not judged yet.
	delivered, cancelled map[int]bool
}

func newCourier(ctx context.Context, f *Foreman, worker domain.Cluster) *courier {
	c := &courier{
		Activities: f.Activities, cluster: worker, news: make(chan []domain.Loan, 1), running: &f.running,
		delivered: map[int]bool{}, cancelled: map[int]bool{},
	}
	ctx, c.stop = context.WithCancel(ctx)
	c.running.Go(func() { c.run(ctx) })
	return c
}

// show replaces what the courier knows of its worker's attempts.
func (c *courier) show(loans []domain.Loan) {
	select {
	case <-c.news:
	default:
	}
	c.news <- loans
}

func (c *courier) run(ctx context.Context) {
	var loans []domain.Loan
	var again <-chan time.Time
	for pause := firstCourierPause; ; {
		select {
		case loans = <-c.news:
		case <-again:
		case <-ctx.Done():
			return
		}
		err := c.round(ctx, loans)
		if err == nil {
			pause, again = firstCourierPause, nil
			continue
		}
		if pause < longestCourierPause && 2*pause >= longestCourierPause && ctx.Err() == nil {
			c.Log.Warn("cannot take jobs to a pool's worker; they wait for it", zap.String("cluster", c.cluster.Name), zap.Error(err))
		}
		again, pause = time.After(pause), min(2*pause, longestCourierPause)
	}
}

func (c *courier) round(ctx context.Context, loans []domain.Loan) error {
	judged := func(job int, _ bool) bool {
		return !slices.ContainsFunc(loans, func(l domain.Loan) bool { return l.Run.ID == job })
	}
	maps.DeleteFunc(c.delivered, judged)
	maps.DeleteFunc(c.cancelled, judged)
	for _, loan := range loans {
		switch id := loan.Run.ID; {
		case loan.Run.Status.Finished() || c.cancelled[id]:
		case loan.Cancelling:
			c.cancelled[id] = true
			c.running.Go(func() { c.recall(ctx, loan.Run) })
		case loan.Run.Status == domain.JobInit && !c.delivered[id]:
			if err := c.take(ctx, loan); err != nil {
				return err
			}
			c.delivered[id] = true
		}
	}
	return nil
}

// recall ends a job, which may take its grace, or sees that it never begins.
func (c *courier) recall(ctx context.Context, run domain.Job) {
	held := *c.cluster.Allocation
	for pause := firstCourierPause; ; pause = min(2*pause, longestCourierPause) {
		if c.cancel(ctx, held, []int{run.ID}) == nil && c.Store.Withdraw(ctx, held, run, domain.JobCancelled, "", "") == nil {
			return
		}
		if !waits.Sleep(ctx, pause) {
			return
		}
	}
}

// take submits an attempt's job or, if that is refused for good, ends it.
func (c *courier) take(ctx context.Context, loan domain.Loan) error {
	held := *c.cluster.Allocation
	head, err := c.Fleet.Agent(ctx, held, 0)
	if err == nil && head != c.joined {
		head, err = c.head(ctx, held)
	}
	if err != nil {
		return err
	}
	c.joined = head
	s, err := c.poolStanding(ctx, loan.JobID, loan.Task)
	if err != nil || s.task.Attempt != loan.Number || s.task.Status.Finished() {
		return err
	}
	ctx = store.Witness(agentapi.WithRequest(ctx, s.job.RequestID))
	refusal := c.submit(ctx, head, s, loan)
	var cause domain.EndCause
	switch kind := domain.KindOf(refusal); {
	case kind == "" || kind == domain.ErrNeedsLogin || kind == domain.ErrInternal || store.Faltered(ctx):
		return refusal
	case kind == domain.ErrNotUp || kind == domain.ErrDiskFull: // the worker's fault, and not the job's
		cause = domain.CauseTerminated
	}
	if err := c.Collector.CatchUp(ctx, held.ID, head); err != nil { // an earlier try may have got through
		return err
	}
	return c.Store.Withdraw(ctx, held, loan.Run, domain.JobFailedDriver, cause, redact.New(s.spec.Secrets()).String(refusal.Error()))
}

func (c *courier) submit(ctx context.Context, head *agentapi.Client, s standing, loan domain.Loan) error {
	held := *c.cluster.Allocation
	w := &work{Request: domain.Request{Name: domain.RequestExec, Owner: s.job.Owner, TaskID: s.task.SpecID}, cluster: c.cluster, spec: s.spec, managed: &s}
	load, err := c.cargo(w)
	if err != nil {
		return err
	}
	if dir := s.spec.Task.Workdir; dir != nil {
		// A repository is fetched once for a submission.
		if which := cmp.Or(s.spec.Uploads[dir.Path], s.job.RequestID+dir.URL+dir.Ref); which != c.workdir {
			c.workdir = ""
			if err := c.syncNodes(ctx, w, load.mounts, held); err != nil {
				return err
			}
			c.workdir = which
		}
	}
	job := load.Job
	job.ID, job.TaskID = loan.Run.ID, s.job.TaskID(loan.Task)
	job.CPUs, job.GPUs, job.Slots = loan.Share.CPUs, loan.Share.GPUs, loan.Share.Slots
	return head.Submit(ctx, agentapi.Submission{Job: job})
}
