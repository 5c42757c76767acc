package slurm

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay"
)

const (
	// watchLife is how long we remember an allocation that nobody asks about.
	watchLife       = 6 * time.Hour
	mostFalseStarts = 3
)

// watch is what we remember of one allocation. All of it can be learnt again.
type watch struct {
	dir     jobdir.Dir
	cluster string
	acting  turn      // held by a Create or a Release
	used    time.Time // this and state are under the site's lock
	state   state
}

type state struct {
	job string // from sbatch
	// known is since when we know that Slurm has had the job. Only a later squeue can show that it is gone.
	known   time.Time
	started *jobdir.Started
	ended   *jobdir.Ended
	// recorded is when the first of those two was read.
	recorded time.Time
	// over is when we first saw that the job is over, while how it ended is still open.
	over time.Time
	// unreachable is since when a dial has failed; srunAfter is when one may next cost a step.
	unreachable, srunAfter time.Time
	// gaveUp says why we have cancelled the job in the queue; hopeless, that it was not for want of time.
	gaveUp   string
	hopeless bool
	// falseStart says that the job failed before its agents ran; proven, that its task has had an earlier attempt.
	falseStart, proven bool
	// announced lists the records whose coming has ended an Await.
	announced []string
}

// winner returns the job that has the claim, if it has said so.
func (st *state) winner() string {
	switch {
	case st.started != nil:
		return st.started.Job
	case st.ended != nil:
		return st.ended.Job
	}
	return ""
}

// acknowledge notes that Slurm has had the job by now.
func (st *state) acknowledge() {
	if st.known.IsZero() {
		st.known = time.Now()
	}
}

func (st *state) noteOver() {
	if st.over.IsZero() {
		st.over = time.Now()
	}
}

// awaited lists the records that are yet to be read.
func (st *state) awaited(dir jobdir.Dir) []string {
	switch {
	case st.ended != nil:
		return nil
	case st.started != nil:
		return []string{dir.Ended()}
	}
	return []string{dir.Started(), dir.Ended()}
}

// watch returns the watch on an allocation, which it starts if need be.
func (c *session) watch(ctx context.Context, a domain.Allocation) (*watch, error) {
	c.mu.Lock()
	w := c.watches[a.ID]
	if w != nil {
		w.used = time.Now()
	}
	c.mu.Unlock()
	if w != nil {
		return w, nil
	}
	b, err := c.base(ctx, a.ClusterID)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.watches, func(_ string, w *watch) bool { return time.Since(w.used) > watchLife })
	if c.watches[a.ID] == nil {
		c.watches[a.ID] = &watch{dir: b.job(a), cluster: a.ClusterID, acting: newTurn(), used: time.Now()}
	}
	return c.watches[a.ID], nil
}

// watchAll is [session.watch] for allocations that the site is known to have had.
func (c *session) watchAll(ctx context.Context, allocations []domain.Allocation) ([]*watch, error) {
	watches := make([]*watch, len(allocations))
	for i, a := range allocations {
		w, err := c.watch(ctx, a)
		if err != nil {
			return nil, err
		}
		if watches[i] = w; a.State != domain.AllocationCreating {
			c.update(w, (*state).acknowledge)
		}
	}
	return watches, nil
}

func (s *site) stateOf(w *watch) state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.state
}

func (s *site) update(w *watch, change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&w.state)
}

// noteFalseStart records that a job failed before its agents ran, and reports whether to give its cluster up. One such
// job may be a node's fault, but several are that of the folder or the image. A task that has run before is never given up.
func (s *site) noteFalseStart(w *watch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.state.falseStart = true
	n := 0
	for _, other := range s.watches {
		if other.cluster == w.cluster && other.state.falseStart {
			n++
		}
	}
	return n >= mostFalseStarts && !w.state.proven
}

// readRecords reads, in one call, what the jobs' launchers have written since the last time.
func (c *session) readRecords(ctx context.Context, watches ...*watch) error {
	var paths []string
	for _, w := range watches {
		st := c.stateOf(w)
		paths = append(paths, st.awaited(w.dir)...)
	}
	if len(paths) == 0 {
		return nil
	}
	files, err := c.relay.ReadFiles(ctx, paths...)
	if err != nil {
		return fmt.Errorf("read the jobs' records on %s: %w", c.name, err)
	}
	for _, w := range watches {
		started, ended := decode[jobdir.Started](files[w.dir.Started()]), decode[jobdir.Ended](files[w.dir.Ended()])
		if ended != nil && started == nil && c.stateOf(w).started == nil {
			// Both may have come between the reading of one and of the other.
			again, err := c.relay.ReadFiles(ctx, w.dir.Started())
			if err != nil {
				return fmt.Errorf("read the jobs' records on %s: %w", c.name, err)
			}
			started = decode[jobdir.Started](again[w.dir.Started()])
		}
		c.update(w, func(st *state) {
			if st.recorded.IsZero() && (started != nil || ended != nil) {
				st.recorded = time.Now()
			}
			if started != nil {
				st.started = started
			}
			if ended != nil {
				st.ended = ended
				st.noteOver()
			}
		})
	}
	return nil
}

// decode returns nil for a record that is missing or damaged. Then squeue has the last word.
func decode[T any](data []byte) *T {
	var record T
	if json.Unmarshal(data, &record) != nil {
		return nil
	}
	return &record
}

func exists(path string) relay.Command { return relay.Command{Argv: []string{"ls", "-d", path}} }
