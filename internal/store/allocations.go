package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
)

func allocations(q querier, f *filter) ([]domain.Allocation, error) {
	return all(q, func(a *domain.Allocation) []any {
		return []any{
			&a.ID, &a.ClusterID, &a.ClusterName, &a.JobID, &a.PoolID, &a.Owner, &a.RequestID, asJSON(&a.Placement),
			&a.State, &a.Handle, asJSON(&a.Nodes), &a.Reason, &a.Refused, &a.Notice, &a.JournalOffset, &a.SelfRelease, &a.Unconfirmed, micros{&a.CreatedAt},
		}
	}, `SELECT a.id, a.cluster_id, c.name, c.job_id, c.pool_id, a.owner, a.request_id, a.placement,
			a.state, a.handle, a.nodes, a.reason, a.refused, a.notice, a.journal_offset, a.self_release, a.unconfirmed, a.created_at
		FROM allocations a JOIN clusters c ON c.id = a.cluster_id`+f.String(), f.args...)
}

func allocationByID(q querier, id string) (domain.Allocation, error) {
	found, err := allocations(q, where("a.id = ?", id))
	return first(found, err, fmt.Errorf("no allocation %s", id))
}

// Allocation returns the allocation with the given id.
func (s *Store) Allocation(ctx context.Context, id string) (domain.Allocation, error) {
	return allocationByID(s.read(ctx), id)
}

// watched selects the allocations that a site has and that have not ended.
const watched = `a.held AND a.state IN ('QUEUED', 'RUNNING')`

// AllocationNews is what has changed among the watched allocations. Some of it may have been told before.
type AllocationNews struct {
	Watched []domain.Allocation
	// Over are no longer watched, even if they are in the other list too.
	Over     []string
	Revision int64
}

// AllocationsSince returns what has changed after a revision. After 0, it returns all that are watched.
func (s *Store) AllocationsSince(ctx context.Context, revision int64) (news AllocationNews, err error) {
	db := s.read(ctx)
	latest, err := all(db, itself[int64], `SELECT allocation_revision FROM installation`)
	if news.Revision, err = first(latest, err, nil); err != nil {
		return news, err
	}
	if revision == 0 {
		news.Watched, err = allocations(db, where(watched))
		return news, err
	}
	if news.Watched, err = allocations(db, where("a.id IN (SELECT id FROM allocations WHERE revision > ?)", revision).and(watched)); err != nil {
		return news, err
	}
	news.Over, err = all(db, itself[string], `SELECT a.id FROM allocations a WHERE a.revision > $1 AND NOT (`+watched+`)`, revision)
	return news, err
}

// revise marks an allocation as news for the watchers.
func (t *tx) revise(id string) {
	t.exec(`UPDATE installation SET allocation_revision = allocation_revision + 1`)
	t.exec(`UPDATE allocations SET revision = (SELECT allocation_revision FROM installation) WHERE id = $1`, id)
	t.touch(AllocationsTopic)
}

// Allocate records that a launch is about to ask for nodes, and returns the
// allocation. If its cluster holds one already, it returns that one. It refuses one that is over its owner's limits.
func (s *Store) Allocate(ctx context.Context, launch domain.Request, p domain.Placement) (a domain.Allocation, err error) {
	var refusal error
	err = s.write(ctx, func(t *tx) error {
		c, err := clusterByID(t, launch.ClusterID)
		if err != nil {
			return err
		}
		if c.Allocation != nil {
			a = *c.Allocation
			return nil
		}
		if !t.exec(`UPDATE requests SET status = status WHERE id = $1 AND finished_at = 0`, launch.ID) {
			return domain.Errorf(domain.ErrCancelled, "the launch has already ended")
		}
		if refusal = s.overQuota(t, c, p); refusal != nil {
			t.holdBack(c.ID, refusal.Error())
			return nil
		}
		id := uuid.NewString()
		t.exec(`INSERT INTO allocations (id, cluster_id, request_id, owner, workspace, placement, state, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
			id, c.ID, launch.ID, c.Owner.ID, c.Workspace, asJSON(&p), domain.AllocationCreating, at(t.now))
		t.exec(`UPDATE clusters SET placement = $1, task_id = $2 WHERE id = $3 AND NOT ever_up`, asJSON(&p), launch.TaskID, c.ID)
		t.setStatus(c.ID, domain.ClusterInit, fmt.Sprintf("Provisioning %s on %s.", p.Size(), p.Infra()))
		t.check(t.noteAttempt(c.ID, "", domain.TaskStarting, "Asking "+p.Infra()+" for nodes."))
		a, err = allocationByID(t, id)
		return err
	})
	return a, cmp.Or(err, refusal)
}

var allocationOrder = []domain.AllocationState{
	domain.AllocationCreating, domain.AllocationQueued, domain.AllocationRunning, domain.AllocationEnded, domain.AllocationReleased,
}

// Observe records what a site says of an allocation, unless the store knows of
// something later.
func (s *Store) Observe(ctx context.Context, id string, seen domain.Observation) error {
	return s.write(ctx, func(t *tx) error {
		a, err := allocationByID(t, id)
		if err != nil {
			return err
		}
		if a.State == domain.AllocationQueued && seen.State == a.State && seen.Reason != a.Reason {
			t.exec(`UPDATE allocations SET reason = $1 WHERE id = $2`, seen.Reason, id)
			return t.noteWaiting(a, seen.Reason)
		}
		if slices.Index(allocationOrder, seen.State) <= slices.Index(allocationOrder, a.State) {
			return nil
		}
		t.exec(`UPDATE allocations SET state = $1, reason = $2, refused = $3, notice = '' WHERE id = $4`, seen.State, seen.Reason, seen.Refused, id)
		if seen.Handle != "" {
			t.exec(`UPDATE allocations SET handle = $1 WHERE id = $2`, seen.Handle, id)
		}
		if a.State != domain.AllocationCreating { // then the workflow itself is the one who looked
			t.stir(a.ClusterID)
		}
		t.revise(id)
		switch seen.State {
		case domain.AllocationQueued:
			t.check(t.noteAttempt(a.ClusterID, domain.ScheduleAlive, "", "In the queue of "+a.Placement.Infra()+"."))
			return t.noteWaiting(a, seen.Reason)
		case domain.AllocationRunning:
			t.exec(`UPDATE allocations SET nodes = $1, started_at = $2 WHERE id = $3`, asJSON(&seen.Nodes), at(t.now), id)
			t.exec(`UPDATE clusters SET launched_at = $1 WHERE id = $2`, at(t.now), a.ClusterID)
			t.setStatus(a.ClusterID, domain.ClusterUp, fmt.Sprintf("Up on %s.", a.Placement.Infra()))
		default:
			t.exec(`UPDATE allocations SET ended_at = $1 WHERE id = $2 AND ended_at = 0`, at(t.now), id)
		}
		return nil
	})
}

// noteWaiting tells the user why an allocation is still in its site's queue.
func (t *tx) noteWaiting(a domain.Allocation, reason string) error {
	if reason == "" {
		return nil
	}
	t.addEvent(a.ClusterID, domain.EventDebug, "Waiting for nodes: "+reason)
	t.check(t.noteAttempt(a.ClusterID, "", "", "Waiting for nodes on "+a.Placement.Infra()+": "+reason))
	return t.tell(a.RequestID, "  Waiting for nodes: "+reason+"\n")
}

// SetNotice records that a running allocation cannot be reached or, with "", that it can again.
func (s *Store) SetNotice(ctx context.Context, a domain.Allocation, notice string) error {
	return s.write(ctx, func(t *tx) error {
		if t.exec(`UPDATE allocations SET notice = $1 WHERE id = $2 AND notice <> $1 AND state = 'RUNNING'`, notice, a.ID) {
			t.addEvent(a.ClusterID, domain.EventDebug, cmp.Or(notice, "Back in contact."))
			t.exec(`UPDATE managed_tasks SET details = $2 WHERE status = 'RUNNING' AND (job_id, position) IN
				(SELECT job_id, position FROM attempts WHERE cluster_id = $1 AND NOT judged
				UNION ALL SELECT job_id, position FROM borrowed_attempts WHERE cluster_id = $1 AND NOT judged)`, a.ClusterID, notice)
		}
		return nil
	})
}

// Released records that nothing of an allocation runs any more and that its
// records are collected. Jobs that had not finished get the given status and reason,
// but one that never reached the agent is forgotten if its request may yet submit it elsewhere.
func (s *Store) Released(ctx context.Context, id string, status domain.JobStatus, reason string) error {
	return s.write(ctx, func(t *tx) error {
		a, err := allocationByID(t, id)
		if t.check(err); a.Unconfirmed {
			t.check(t.vanished(a))
		}
		unsettled, err := unsettledJobs(t, id)
		for _, job := range unsettled {
			t.touch(LogTopic(job.Log()))
			t.touchBorrower(a, job.ID)
			if r, err := requestByID(t, job.RequestID); err == nil && !r.Status.Finished() {
				t.dropJob(job)
			}
		}
		var cause domain.EndCause
		if status == domain.JobFailedDriver {
			cause = domain.CauseLost
		}
		t.exec(`UPDATE cluster_jobs SET status = $1, reason = $2, cause = $3, finished = TRUE, ended_at = $4, log_size = log_stored
			WHERE allocation_id = $5 AND `+unsettledJob+` AND NOT finished`, status, reason, cause, at(t.now), id)
		t.exec(`UPDATE cluster_jobs SET log_size = log_stored WHERE allocation_id = $1 AND `+unsettledJob, id)
		t.exec(`UPDATE allocations SET ended_at = $1 WHERE id = $2 AND ended_at = 0`, at(t.now), id)
		t.exec(`UPDATE allocations SET state = $1, notice = '' WHERE id = $2`, domain.AllocationReleased, id)
		t.revise(id)
		t.touchManager(a)
		s.madeRoom(t, a.Owner)
		if a.JobID == 0 && len(a.Nodes) > 0 {
			t.freed(&a.Placement)
		}
		return err
	})
}

// Vacate lets go of a cluster's released allocation, if it has one, and gives
// the cluster the status that follows. If that ends the cluster, the orders that
// wait on it move to a new cluster of the same name, from the first launch on.
func (s *Store) Vacate(ctx context.Context, clusterID string, status domain.ClusterStatus, reason string) error {
	return s.write(ctx, func(t *tx) error {
		vacated, err := all(t, itself[string], `UPDATE allocations SET held = FALSE WHERE cluster_id = $1 AND held RETURNING id`, clusterID)
		held := len(vacated) > 0
		if t.check(err); held {
			t.revise(vacated[0])
		}
		if !t.exec(`UPDATE clusters SET autostop = '{}' WHERE id = $1 AND (status <> $2 OR $3)`, clusterID, status, held) {
			return nil
		}
		t.touch(AllocationsTopic)
		if t.setStatus(clusterID, status, reason) && status == domain.ClusterTerminated {
			return s.rehome(t, clusterID)
		}
		return nil
	})
}
