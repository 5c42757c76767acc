package slurm

import (
	"context"
	"fmt"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/relay"
)

const (
	// recordPatience is how long a release waits for the record of a shutdown that may be under way.
	recordPatience = time.Second
	// releasePatience is how long one release waits for Slurm to clear the nodes. KillWait is 30 s on most sites.
	releasePatience = 5 * time.Minute
)

// Release implements [infra.Site].
func (s *site) Release(ctx context.Context, a domain.Allocation) error {
	if submitted, err := s.submitted(ctx, a); !submitted {
		return err
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	w, err := c.watch(ctx, a)
	if err != nil {
		return err
	}
	if err := w.acting.take(ctx); err != nil {
		return err
	}
	defer w.acting.release()
	submissions, err := s.trace(a.ClusterID).submissions(ctx, a)
	if err != nil {
		return err
	}

	// With the claim in our hands no job can run anything, not even one that the controller has yet to accept.
	claim, err := c.relay.Run(ctx, relay.Command{Argv: []string{"mkdir", w.dir.Claim()}})
	if err != nil {
		return err
	}
	if claim.ExitCode != 0 && a.State != domain.AllocationEnded {
		bounded, cancel := context.WithTimeout(ctx, recordPatience)
		_, _ = c.relay.AwaitAny(bounded, w.dir.Ended()) // without the record, scancel does it
		cancel()
	}
	if err := c.readRecords(ctx, w); err != nil {
		return err
	}
	st, alone := s.stateOf(w), submissions == 1 && a.Handle != ""
	if alone && st.ended != nil && st.ended.Orderly {
		return nil // the job is exiting, and will count as completed
	}
	if job, valid := s.jobOf(s.lastQueue(), a, st); alone && valid && (job.ID == "" || job.Phase() == slurmtext.Ended) {
		return nil
	}

	argv := []string{"scancel", "--me", "--name=" + s.jobName(a)}
	if alone && a.State.Live() { // by id is far less work for the controller; but an old id may be another job's by now
		argv = []string{"scancel", a.Handle}
	}
	out, err := c.call(ctx, argv)
	if err != nil || claim.ExitCode == 0 && !out.failed {
		return err
	}
	return c.awaitGone(ctx, a)
}

// awaitGone returns once squeue shows no job of an allocation that may have a process, or may yet get one.
func (c *session) awaitGone(ctx context.Context, a domain.Allocation) error {
	for began := time.Now(); ; {
		q, err := c.look(ctx, time.Now())
		if err != nil {
			return err
		}
		jobs := q.jobsOf(c.jobName(a), a.Handle)
		if len(jobs) == 0 || jobs[0].Phase() == slurmtext.Ended {
			return nil
		}
		if time.Since(began) > releasePatience {
			return fmt.Errorf("on %s, %s, though it was cancelled", c.name, jobs[0])
		}
		if jobs[0].Phase() != slurmtext.Ending {
			if _, err := c.call(ctx, []string{"scancel", jobs[0].ID}); err != nil {
				return err
			}
		}
		if err := sleep(ctx, min(time.Since(began)/2, idleLook)); err != nil {
			return err
		}
	}
}
