package slurm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
)

const (
	// idleLook is the time between two calls of squeue while nothing changes. Each is up to two requests to the controller.
	idleLook = 30 * time.Second
	// promptLook is the least time between two that a change prompts.
	promptLook = time.Second
	// awaitedLook is the least time between two that a launch or a release waits for.
	awaitedLook = 200 * time.Millisecond
)

// queue is the user's jobs, as squeue last showed them.
type queue struct {
	at   time.Time // when that squeue began
	jobs []slurmtext.Job

	tried   time.Time // when the last squeue began, successful or not
	failure error     // of that one
}

// jobsOf returns an allocation's jobs, the one that stands for it first. There are several if a reply of sbatch was lost.
func (q queue) jobsOf(name, id string) []slurmtext.Job {
	var jobs []slurmtext.Job
	for _, j := range q.jobs {
		if j.Name == name || j.ID == id { // its owner may have renamed it
			jobs = append(jobs, j)
		}
	}
	order := []slurmtext.Phase{slurmtext.Active, slurmtext.Waiting, slurmtext.Ending, slurmtext.Ended}
	slices.SortStableFunc(jobs, func(a, b slurmtext.Job) int {
		return cmp.Compare(slices.Index(order, a.Phase()), slices.Index(order, b.Phase()))
	})
	return jobs
}

func (s *site) lastQueue() queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue
}

// look returns the queue as of since or later. Those who ask at the same time share one squeue.
func (c *session) look(ctx context.Context, since time.Time) (queue, error) {
	if err := c.looking.take(ctx); err != nil {
		return queue{}, err
	}
	defer c.looking.release()
	c.mu.Lock()
	q, gap := c.queue, max(awaitedLook, time.Duration(c.budget.StatusInterval)*time.Second)
	c.mu.Unlock()
	if !q.tried.Before(since) {
		return q, q.failure
	}
	if err := sleep(ctx, time.Until(q.tried.Add(gap))); err != nil {
		return q, err
	}
	q.tried = time.Now()
	jobs, err := ask(ctx, c, slurmtext.ParseJobs, slurmtext.Squeue...)
	if ctx.Err() != nil {
		return q, ctx.Err() // which is no news for the others
	}
	if q.failure = err; err == nil {
		q.at, q.jobs = q.tried, jobs
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = q
	return q, err
}

// lookAfter returns when to look because of something that happened at event, if the last look
// was at last. The pauses double, so that a doubt which lasts costs hardly more than no doubt.
func lookAfter(event, last time.Time, delay time.Duration) time.Time {
	if first := event.Add(delay); last.Before(first) {
		return first
	}
	return last.Add(max(promptLook, last.Sub(event)))
}

// nextLook returns when the watcher may next call squeue, given the times at which it has reason to.
func (s *site) nextLook(wishes []time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.queue.tried
	allowed := last.Add(max(promptLook, time.Duration(s.budget.StatusInterval)*time.Second))
	// A look takes only what launches and releases leave of the budget.
	if lack := 1 - s.limiter.Tokens(); s.budget.PerMinute > 0 && lack > 0 {
		allowed = latest(allowed, time.Now().Add(time.Duration(lack/s.budget.PerMinute*float64(time.Minute))))
	}
	return latest(allowed, slices.MinFunc(wishes, time.Time.Compare))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
