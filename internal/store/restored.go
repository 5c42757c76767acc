package store

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// A restored database is behind the world: the server that it was taken from went on, ran some of
// what the rows call unfinished, and deleted its traces. But a server clears an allocation away before
// it starts what follows. So work whose allocation or journal is still there can go on, and no other can.

// RestoreGap is how many job ids a restore leaves out, since the old server may have used them.
// A head agent ignores a job with an id that it has seen.
const RestoreGap = 10_000

const unknownFate = "The server was restored from a backup, and cannot tell what became of this since. It is not started again, lest it run twice."

var errUnknownFate = domain.Errorf(domain.ErrCancelled, "%s", unknownFate)

// Restoration is what [Store.Restored] did.
type Restoration struct {
	// Jobs had a task without nodes, which was ended.
	Jobs []domain.ManagedJob
	// Requests were cancelled.
	Requests []domain.Request
	// Allocations counts those that are adopted if they are still there.
	Allocations int
}

// Restored prepares a database that has come from a backup, before any server uses it. With rerun,
// all unfinished work goes on as after a restart, although it may have been done since the backup.
func (s *Store) Restored(ctx context.Context, rerun bool) (done Restoration, err error) {
	err = s.write(ctx, func(t *tx) error {
		done = Restoration{}
		if !rerun {
			t.exec(`DELETE FROM callbacks`)
			t.exec(`UPDATE allocations SET unconfirmed = TRUE WHERE held AND state IN ('QUEUED', 'RUNNING', 'ENDED')`)
			t.exec(`UPDATE borrowed_attempts SET restored_at = $1 WHERE NOT judged`, at(t.now))
			t.check(t.endUnplacedTasks(&done))
			t.check(t.cancelUnplacedRequests(&done))
		}
		t.exec(`UPDATE installation SET job_count = job_count + $1`, RestoreGap)
		t.exec(`UPDATE clusters SET job_gap = $1 WHERE job_id = 0 AND status <> 'TERMINATED'`, RestoreGap)
		// A launch that goes on must give its job the id that the old server would have.
		t.exec(`UPDATE clusters SET job_count = job_count + job_gap, job_gap = 0 WHERE job_gap > 0
			AND NOT EXISTS (SELECT 1 FROM requests r WHERE r.id = clusters.launch_request AND ` + open + `)`)
		return t.row(`SELECT COUNT(*) FROM allocations a WHERE ` + watched).Scan(&done.Allocations)
	})
	return done, err
}

// endUnplacedTasks ends each task whose turn has come, and that has no allocation to show what became of it.
func (t *tx) endUnplacedTasks(done *Restoration) error {
	ids, err := all(t, itself[int], `SELECT m.id FROM managed_jobs m WHERE `+openJob+` ORDER BY m.id`)
	if err != nil {
		return err
	}
	for _, id := range ids {
		job, err := managedJob(t, id)
		if err != nil {
			return err
		}
		placed, err := all(t, itself[int], `SELECT p.position FROM attempts p JOIN allocations a ON a.cluster_id = p.cluster_id
			WHERE p.job_id = $1 AND a.held AND a.unconfirmed
			UNION ALL SELECT position FROM borrowed_attempts WHERE job_id = $1 AND NOT judged`, id)
		if err != nil {
			return err
		}
		ended := false
		for i, task := range job.Tasks {
			if slices.Contains(placed, i) && !job.Parallel && !task.Status.Finished() {
				break // the tasks after it wait for it
			}
			if !slices.Contains(placed, i) && t.giveUp(job, i) {
				ended = true
			}
		}
		if ended {
			done.Jobs = append(done.Jobs, job)
		}
	}
	return nil
}

// giveUp ends a task whose fate is unknown, unless it was ending anyway, and those that depend on it.
func (t *tx) giveUp(job domain.ManagedJob, index int) bool {
	task := job.Tasks[index]
	if task.Status.Finished() || task.Status == domain.TaskCancelling {
		return false
	}
	t.exec(`UPDATE requests SET interrupted = TRUE WHERE finished_at = 0
		AND id IN (SELECT request_id FROM attempts WHERE job_id = $1 AND position = $2)`, job.ID, index)
	t.exec(`UPDATE attempts SET judged = TRUE WHERE job_id = $1 AND position = $2`, job.ID, index)
	if t.exec(`UPDATE borrowed_attempts SET judged = TRUE WHERE job_id = $1 AND position = $2 AND NOT judged`, job.ID, index) {
		t.exec(`UPDATE managed_tasks SET cluster_name = '' WHERE job_id = $1 AND position = $2`, job.ID, index)
		job.Tasks[index].ClusterName = ""
	}
	t.check(t.setTask(job, index, domain.TaskFailedController, "restored", unknownFate))
	if !job.Parallel || task.StartedAt.IsZero() { // as after any failure
		for i := range job.Tasks {
			t.check(t.cancelTask(job, i, unknownFate))
		}
	}
	t.stirJob(job.ID)
	t.closeIfOver(job)
	return true
}

// cancelUnplacedRequests cancels each request that might do again what has been done. Those that go on
// are a down, and a launch or exec that is tied to an allocation, whose agent runs no job twice.
func (t *tx) cancelUnplacedRequests(done *Restoration) error {
	unplaced, err := requests(t, where(open).and(`r.job_id = 0 AND r.name <> ?`, domain.RequestDown).
		and(`NOT EXISTS (SELECT 1 FROM allocations a WHERE a.cluster_id = r.cluster_id AND a.held AND a.unconfirmed
			AND (a.request_id = r.id OR a.id IN (SELECT allocation_id FROM cluster_jobs WHERE request_id = r.id)))`), " ORDER BY r.created_at")
	for _, r := range unplaced {
		t.abort(r)
	}
	done.Requests = unplaced
	return err
}

func (t *tx) abort(r domain.Request) {
	t.check(t.appendText(r.Log(), unknownFate+"\n"))
	if r.ClusterID != "" && r.Status == domain.RequestRunning {
		t.interrupt(r) // it has work to undo
	} else {
		t.finish(r, nil, errUnknownFate)
		t.stir(r.ClusterID)
	}
}

// Confirm records that an allocation's head agent has answered since a restore.
func (s *Store) Confirm(ctx context.Context, allocationID string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE allocations SET unconfirmed = FALSE WHERE id = $1 AND unconfirmed`, allocationID)
		return nil
	})
}

// vanished keeps the work of an unconfirmed allocation, of which nothing was found, from starting elsewhere.
func (t *tx) vanished(a domain.Allocation) error {
	t.exec(`UPDATE allocations SET unconfirmed = FALSE WHERE id = $1`, a.ID)
	if a.PoolID != "" {
		t.check(t.abandonLoans(a))
	}
	if a.JobID == 0 {
		orders, err := requests(t, where("r.cluster_id = ? AND r.status = ? AND NOT r.interrupted", a.ClusterID, domain.RequestRunning).and(open).
			and(`r.id = ? OR r.id IN (SELECT request_id FROM cluster_jobs WHERE allocation_id = ?)`, a.RequestID, a.ID), "")
		for _, r := range orders {
			t.abort(r)
		}
		return err
	}
	found, err := attempts(t, where("cluster_id = ?", a.ClusterID))
	if len(found) == 0 {
		return err
	}
	job, err := managedJob(t, a.JobID)
	if err == nil {
		t.giveUp(job, found[0].Task)
	}
	return err
}
