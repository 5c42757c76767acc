package store

import (
	"fmt"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

// expiredLog is all that is left of a job's log.
const expiredLog = "This log has expired; the setting api_server.logs_retention_hours says how long logs are kept.\n"

// jobOver is the condition that the managed job with the given id, if there is one, needs nothing any more.
func jobOver(id string) string {
	return `NOT EXISTS (SELECT 1 FROM managed_jobs WHERE id = ` + id + ` AND state <> 'DONE')
		AND NOT EXISTS (SELECT 1 FROM callbacks WHERE job_id = ` + id + `)`
}

// jobEnded is [jobOver] for a job whose last task ended before the cutoff.
func jobEnded(id string) string {
	return jobOver(id) + ` AND NOT EXISTS (SELECT 1 FROM managed_tasks WHERE job_id = ` + id + ` AND ended_at >= $1)`
}

// rules lists them so that each comes after those that remove what holds its rows.
func (s *Store) rules(ages config.Ages) []rule {
	if ages.Uploads >= 0 {
		ages.Uploads = max(ages.Uploads, minUploadAge+useGrain)
	}
	clusterEvents := func(kind domain.EventType) string {
		return `e.type = '` + string(kind) + `' AND e.created_at < $1
			AND EXISTS (SELECT 1 FROM clusters c WHERE c.id = e.cluster_id AND c.status = 'TERMINATED' AND ` + jobOver("c.job_id") + `)`
	}
	return []rule{{
		"job events", ages.JobEvents, "job_events e", []string{"e.job_id", "e.position", "e.number"},
		`e.created_at < $1 AND ` + jobOver("e.job_id"), (*batch).expireJobEvent,
	}, {
		"cluster events", ages.ClusterEvents, "cluster_events e", []string{"e.cluster_id", "e.number"},
		clusterEvents(domain.EventStatusChange), (*batch).expireClusterEvent,
	}, {
		"cluster events", ages.ClusterDebugEvents, "cluster_events e", []string{"e.cluster_id", "e.number"},
		clusterEvents(domain.EventDebug), (*batch).expireClusterEvent,
	}, {
		"requests", ages.Requests, "requests r", []string{"r.id", "r.task_id"},
		// A managed job shares its time of submission with the request that submitted it. It is found by that, not by its state.
		`r.created_at < $1 AND r.finished_at > 0 AND r.finished_at < $1 AND ` + jobOver("r.job_id") + `
		AND NOT EXISTS (SELECT 1 FROM managed_jobs m WHERE m.submitted_at = r.created_at AND NOT m.log_expired AND NOT (m.state = 'DONE'))
		AND NOT EXISTS (SELECT 1 FROM clusters c WHERE c.id = r.cluster_id AND c.launch_request = r.id AND ` + live + `)
		AND NOT EXISTS (SELECT 1 FROM allocations a WHERE a.cluster_id = r.cluster_id AND a.held AND a.request_id = r.id)
		AND NOT EXISTS (SELECT 1 FROM cluster_jobs j WHERE j.request_id = r.id AND NOT j.finished)`,
		(*batch).expireRequest,
	}, {
		"logs", ages.Logs, "cluster_jobs j", []string{"j.cluster_id", "j.id"},
		`j.finished AND NOT j.log_expired AND j.ended_at < $1 AND j.log_stored >= j.log_size
		AND EXISTS (SELECT 1 FROM clusters c WHERE c.id = j.cluster_id AND ` + jobEnded("c.job_id") + `) AND ` + jobEnded("j.managed_job"),
		(*batch).expireJobLog,
	}, {
		"logs", ages.Logs, "managed_jobs m", []string{"m.id"},
		`NOT m.log_expired AND m.submitted_at < $1 AND ` + jobEnded("m.id"), (*batch).expireManagedLog,
	}, {
		"tasks", ages.Tasks, "tasks t", []string{"t.id"},
		`NOT t.expired AND t.created_at < $1
		AND NOT EXISTS (SELECT 1 FROM worker_pools p WHERE p.task_id = t.id AND ` + livePool + `)
		AND NOT EXISTS (SELECT 1 FROM clusters c WHERE c.task_id = t.id AND ` + live + `)
		AND NOT EXISTS (SELECT 1 FROM requests r WHERE r.task_id = t.id AND r.task_id <> '' AND (r.finished_at = 0 OR r.finished_at >= $1))
		AND NOT EXISTS (SELECT 1 FROM cluster_jobs j WHERE j.task_id = t.id AND (NOT j.finished OR j.ended_at >= $1))
		AND NOT EXISTS (SELECT 1 FROM managed_tasks mt WHERE mt.task_id = t.id AND NOT (` + jobEnded("mt.job_id") + `))`,
		s.expireTask,
	}, {
		"uploads", ages.Uploads, "uploads u", []string{"u.owner", "u.id", "u.tree"},
		`u.used_at < $1 AND NOT EXISTS (SELECT 1 FROM task_uploads WHERE upload_id = u.id)`, (*batch).expireUpload,
	}, {
		"packs", ages.Uploads, "packs p", []string{"p.blob"},
		`p.used_at < $1 AND NOT EXISTS (SELECT 1 FROM upload_packs WHERE pack = p.blob)
		AND NOT (p.inherited AND EXISTS (SELECT 1 FROM upload_packs WHERE pack = '' AND owner = p.owner))`,
		(*batch).expirePack,
	}, {
		// A managed job's clusters stay, and the workers that it ran on: its attempts lead through them to its logs.
		"clusters", ages.Logs, "clusters c", []string{"c.id"},
		`c.status = 'TERMINATED' AND c.job_id = 0 AND c.created_at < $1
		AND NOT EXISTS (SELECT 1 FROM borrowed_attempts WHERE cluster_id = c.id)
		AND NOT EXISTS (SELECT 1 FROM pool_workers WHERE pool_id = c.pool_id AND cluster_id = c.id AND ended_at = 0)
		AND NOT EXISTS (SELECT 1 FROM cluster_events WHERE cluster_id = c.id)
		AND NOT EXISTS (SELECT 1 FROM requests WHERE cluster_id = c.id AND cluster_id <> '')
		AND NOT EXISTS (SELECT 1 FROM cluster_jobs WHERE cluster_id = c.id AND NOT log_expired)
		AND NOT EXISTS (SELECT 1 FROM allocations WHERE cluster_id = c.id AND (held OR ended_at >= $1))`,
		(*batch).expireCluster,
	}, {
		"worker pools", ages.Logs, "worker_pools p", []string{"p.id"}, `p.ended_at > 0 AND p.ended_at < $1`, (*batch).expireWorkerPool,
	}, {
		"audit entries", ages.Audit, "audit_log e", []string{"e.id"}, `e.created_at < $1`,
		func(b *batch, key []any) { b.finish(`DELETE FROM audit_log WHERE id = $1`, key...) },
	}, sampleRule(fineStep, ages.Usage), sampleRule(coarseStep, ages.Usage)}
}

func (b *batch) expireWorkerPool(key []any) {
	if !b.emptyLog(domain.PoolRef{ID: fmt.Sprint(key[0])}.Log()) {
		return
	}
	if _, gone := b.deleted(`DELETE FROM pool_workers WHERE pool_id = $1
		AND number IN (SELECT number FROM pool_workers WHERE pool_id = $1 LIMIT $2) RETURNING cluster_id`, key[0]); gone {
		b.finish(`DELETE FROM worker_pools WHERE id = $1`, key[0])
	}
}

func (b *batch) expireJobEvent(key []any) {
	b.finish(`DELETE FROM job_events WHERE job_id = $1 AND position = $2 AND number = $3`, key...)
}

func (b *batch) expireClusterEvent(key []any) {
	b.finish(`DELETE FROM cluster_events WHERE cluster_id = $1 AND number = $2`, key...)
}

// expireRequest leaves the log of an attempt's launch alone, since that is its managed job's.
func (b *batch) expireRequest(key []any) {
	if id := fmt.Sprint(key[0]); b.emptyLog(domain.RequestLog(id)) {
		b.finish(`DELETE FROM requests WHERE id = $1`, id)
		b.dropTask(fmt.Sprint(key[1]))
	}
}

func jobLog(clusterID, id any) domain.LogID {
	number, _ := id.(int64) // as every driver reads a BIGINT
	return domain.Job{ClusterID: fmt.Sprint(clusterID), ID: int(number)}.Log()
}

func (b *batch) expireJobLog(key []any) {
	if log := jobLog(key[0], key[1]); b.emptyLog(log) {
		b.check(b.appendText(log, expiredLog))
		b.finish(`UPDATE cluster_jobs SET log_expired = TRUE, log_size = $3, log_stored = $3 WHERE cluster_id = $1 AND id = $2`,
			key[0], key[1], len(expiredLog))
	}
}

func (b *batch) expireManagedLog(key []any) {
	id, _ := key[0].(int64)
	if log := domain.ManagedLog(int(id)); b.emptyLog(log) {
		b.check(b.appendText(log, expiredLog))
		b.finish(`UPDATE managed_jobs SET log_expired = TRUE WHERE id = $1`, id)
	}
}

// expireTask leaves an empty task, so that whoever follows a row to it has something to read.
func (s *Store) expireTask(b *batch, key []any) {
	id := fmt.Sprint(key[0])
	b.exec(`DELETE FROM task_uploads WHERE task_id = $1`, id)
	b.finish(`UPDATE tasks SET expired = TRUE, sealed = $2 WHERE id = $1`, id, s.key.Seal(id, []byte("{}")))
	b.dropTask(id)
}

// dropTask deletes an expired task once the last row that names it has gone.
func (b *batch) dropTask(id string) {
	b.exec(`DELETE FROM tasks WHERE id = $1 AND expired
		AND NOT EXISTS (SELECT 1 FROM requests WHERE task_id = $1 AND task_id <> '')
		AND NOT EXISTS (SELECT 1 FROM cluster_jobs WHERE task_id = $1)
		AND NOT EXISTS (SELECT 1 FROM managed_tasks WHERE task_id = $1)`, id)
}

func (b *batch) expireUpload(key []any) {
	b.exec(`DELETE FROM upload_packs WHERE owner = $1 AND upload_id = $2`, key[:2]...)
	b.finish(`DELETE FROM uploads WHERE owner = $1 AND id = $2`, key[:2]...)
	if tree := fmt.Sprint(key[2]); tree != "" {
		b.blobs = append(b.blobs, tree)
	}
}

// expirePack hides all of a pack's objects at once, since there may be too many to delete at once.
func (b *batch) expirePack(key []any) {
	pack := fmt.Sprint(key[0])
	b.exec(`UPDATE packs SET expired = TRUE, inherited = FALSE, used_at = 0 WHERE blob = $1`, pack)
	if _, gone := b.deleted(`DELETE FROM objects WHERE (owner, hash) IN (SELECT owner, hash FROM objects WHERE pack = $1 LIMIT $2) RETURNING hash`, pack); gone {
		b.finish(`DELETE FROM packs WHERE blob = $1`, pack)
		b.blobs = append(b.blobs, pack)
	}
}

func (b *batch) expireCluster(key []any) {
	type job struct {
		id   int64
		task string
	}
	jobs, err := all(b, func(j *job) []any { return []any{&j.id, &j.task} },
		`DELETE FROM cluster_jobs WHERE cluster_id = $1 AND id IN (SELECT id FROM cluster_jobs WHERE cluster_id = $1 LIMIT $2) RETURNING id, task_id`, key[0], b.room)
	b.check(err)
	for _, j := range jobs {
		b.exec(`DELETE FROM log_segments WHERE log_id = $1`, jobLog(key[0], j.id)) // one line
		b.dropTask(j.task)
	}
	if b.room -= len(jobs); b.room <= 0 {
		return
	}
	if b.archiveAllocations(key[0]) {
		b.finish(`DELETE FROM clusters WHERE id = $1`, key[0])
	}
}
