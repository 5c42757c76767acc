package store

import (
	"context"
	"errors"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Harvest is a stretch of a head agent's journal, and of its jobs' logs.
type Harvest struct {
	// From and To are offsets in the journal.
	From, To    int64
	Changes     []domain.JobChange
	SelfRelease domain.Release
	ReleasedAt  time.Time              // goes with SelfRelease
	Segments    map[int]domain.Segment // by job
}

// ErrStale means that someone else has stored part of a [Harvest]. Nothing was changed.
var ErrStale = errors.New("the records were collected by someone else")

// Collect stores a harvest, if it begins exactly where the store ends.
func (s *Store) Collect(ctx context.Context, a domain.Allocation, h Harvest) error {
	return s.write(ctx, func(t *tx) error {
		if !t.exec(`UPDATE allocations SET journal_offset = $1, unconfirmed = FALSE WHERE id = $2 AND journal_offset = $3 AND state <> 'RELEASED'`, h.To, a.ID, h.From) {
			return ErrStale
		}
		if h.SelfRelease != "" {
			t.exec(`UPDATE allocations SET self_release = $1 WHERE id = $2`, h.SelfRelease, a.ID)
		}
		t.retime(a, h)
		for _, c := range h.Changes {
			t.changeJob(a, c)
		}
		for id, seg := range h.Segments {
			if !t.exec(`UPDATE cluster_jobs SET log_stored = $1 WHERE cluster_id = $2 AND id = $3 AND log_stored = $4`,
				seg.Start+seg.Size, a.ClusterID, id, seg.Start) {
				return ErrStale
			}
			t.addSegment(domain.Job{ClusterID: a.ClusterID, ID: id}.Log(), seg)
			t.touchBorrower(a, id)
		}
		t.touchManager(a)
		return nil
	})
}

// touchManager tells those who read a managed job's output that an allocation of it may have more, and a pool that its worker has news.
func (t *tx) touchManager(a domain.Allocation) {
	if a.PoolID != "" {
		t.touch(WorkerPoolTopic(a.PoolID))
	}
	if a.JobID != 0 {
		t.touch(LogTopic(domain.ManagedLog(a.JobID)))
	}
}

func (t *tx) changeJob(a domain.Allocation, c domain.JobChange) {
	const job = ` WHERE cluster_id = $1 AND id = $2 AND allocation_id = $3 AND NOT finished`
	switch {
	case c.Status.Finished():
		t.exec(`UPDATE cluster_jobs SET status = $4, finished = TRUE, ended_at = $5, exit_code = $6, exit_codes = $7, reason = $8, log_size = $9, cause = $10`+job,
			a.ClusterID, c.Job, a.ID, c.Status, at(c.Time), c.ExitCode, asJSON(&c.ExitCodes), c.Reason, c.LogSize, c.Cause)
		if a.PoolID == "" {
			t.stirManager(a.ClusterID)
		}
		t.touchBorrower(a, c.Job)
	case c.Status == domain.JobPending:
		t.exec(`UPDATE cluster_jobs SET status = $4`+job, a.ClusterID, c.Job, a.ID, c.Status)
	default:
		var running time.Time
		if c.Status == domain.JobRunning {
			running = c.Time
		}
		t.exec(`UPDATE cluster_jobs SET status = $4, started_at = CASE started_at WHEN 0 THEN $5 ELSE started_at END, running_at = $6`+job,
			a.ClusterID, c.Job, a.ID, c.Status, at(c.Time), at(running))
		if a.PoolID == "" {
			t.check(t.attemptRuns(a, c.Time))
		} else {
			t.check(t.borrowerRuns(a, c.Job, c.Time))
		}
	}
	t.touch(LogTopic(domain.Job{ClusterID: a.ClusterID, ID: c.Job}.Log()))
}
