package store

import (
	"context"
	"fmt"

	"github.com/aloft-run/aloft/internal/domain"
)

// A held member is only a row, which admission never reads. Members are let go in the order of their ids, and
// each only when the one before has nodes or a place in a site's queue. So a site hears of them in order, and
// when it takes no more, one member asks again while the rest wait.

const (
	// maxQueued is how many of a sweep's members may be in a site's queue.
	maxQueued = 50
	// poolBatch is how many may wait for a worker pool, which hands them out in order by itself.
	poolBatch = 200
	// maxRefusals is how many members in a row a site may refuse for good before the rest are taken to be refused too.
	maxRefusals = 3
	// released are the states of a member that has been let go and is not done.
	released = `m.state IN ('WAITING', 'LAUNCHING', 'ALIVE', 'ALIVE_BACKOFF')`
)

// flow is how far a sweep with held members has got.
type flow struct {
	sweep, maxParallel        int
	pooled                    bool
	active, seeking, starting int
}

// room is how many more members may be let go.
func (f flow) room() int {
	room := poolBatch - f.seeking
	if !f.pooled {
		room = min(1-f.seeking, maxQueued-f.starting)
	}
	if f.maxParallel > 0 {
		room = min(room, f.maxParallel-f.active)
	}
	return room
}

// flowsWithRoom lists the sweeps that have a member to let go now.
func flowsWithRoom(q querier) (open []flow, err error) {
	flows, err := all(q, func(f *flow) []any {
		return []any{&f.sweep, &f.maxParallel, &f.pooled, &f.active, &f.seeking, &f.starting}
	},
		`SELECT s.id, s.max_parallel, head.pool_id <> '',
			(SELECT COUNT(*) FROM managed_jobs m WHERE s.max_parallel > 0 AND `+ofSweep+`s.id AND `+released+`),
			(SELECT COUNT(*) FROM managed_jobs m WHERE `+ofSweep+`s.id AND `+seeking+`),
			COALESCE((SELECT members FROM sweep_counts WHERE sweep_id = s.id AND status = 'STARTING'), 0)
		FROM sweeps s CROSS JOIN managed_jobs head WHERE s.ended_at = 0 AND head.id = s.id + 1
		AND (SELECT m.id FROM managed_jobs m WHERE `+ofSweep+`s.id AND m.state = 'HELD' ORDER BY m.id LIMIT 1) < CASE s.checking WHEN 0 THEN 9223372036854775807 ELSE s.checking END
		ORDER BY s.id`)
	for _, f := range flows {
		if f.room() > 0 {
			open = append(open, f)
		}
	}
	return open, err
}

// releaseMembers lets the members whose turn has come await admission, or their pool.
func (s *Store) releaseMembers(ctx context.Context) error {
	if flows, err := flowsWithRoom(s.read(ctx)); len(flows) == 0 {
		return err
	}
	return s.write(ctx, func(t *tx) error {
		flows, err := flowsWithRoom(t)
		for _, f := range flows {
			t.release(f)
		}
		return err
	})
}

func (t *tx) release(f flow) {
	members, err := all(t, func(j *domain.ManagedJob) []any { return []any{&j.ID, &j.Member.Rank, &j.Member.RetryOf, &j.Pool.ID} },
		`UPDATE managed_jobs SET state = 'WAITING', released_at = $2, (sites, line) = (SELECT sites, line FROM sweeps WHERE id = $1)
		WHERE id IN (SELECT m.id FROM managed_jobs m WHERE `+ofSweep+`$1 AND m.state = 'HELD'
			AND NOT EXISTS (SELECT 1 FROM sweeps WHERE id = $1 AND checking > 0 AND checking <= m.id) ORDER BY m.id LIMIT $3)
		RETURNING id, member_rank, retry_of, pool_id`, f.sweep, at(t.now), f.room())
	t.check(err)
	var tasks int
	t.check(t.row(`SELECT COUNT(*) FROM managed_tasks WHERE job_id = $1`, f.sweep+1).Scan(&tasks))
	if len(members) > 0 && f.pooled {
		t.enterPool(members[0].Pool.ID)
	}
	for _, job := range members {
		reason := fmt.Sprintf("Its turn has come, as rank %d of sweep %d.", job.Member.Rank, f.sweep)
		if job.Member.RetryOf != 0 {
			reason += fmt.Sprintf(" It is a retry of job %d.", job.Member.RetryOf)
		}
		for task := range tasks {
			t.addJobEvent(job.ID, task, "", reason)
		}
	}
}

// heedRefusals spares a site the rest of a sweep, if a job is the latest of several that it has refused. They all ask for the same.
func (t *tx) heedRefusals(job domain.ManagedJob) {
	var refused int
	t.check(t.row(`SELECT COUNT(*) FROM managed_jobs WHERE id > $1 AND id <= $2 AND request_id = $3 AND standing = 'FAILED_PRECHECKS'`,
		job.ID-maxRefusals, job.ID, job.RequestID).Scan(&refused))
	if refused == maxRefusals {
		t.endHeld(job.Member.Sweep, 0, domain.TaskFailedPrechecks,
			fmt.Sprintf("Not tried, since %d members in a row were refused; `aloft jobs events %d` says why.", maxRefusals, job.ID))
	}
}
