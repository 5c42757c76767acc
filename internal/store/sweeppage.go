package store

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// alone selects the tasks that are in no sweep, spelled as in their indexes.
	alone = `t.in_sweep = 0`
	// leads are the sweeps, each with the task that stands for it: its first member's first.
	leads  = `sweeps s CROSS JOIN managed_tasks t`
	isLead = `t.job_id = s.id + 1 AND t.position = 0`
)

// folds reports whether each sweep is to be one row. A sweep is in no one place, and whoever names jobs wants just those.
func (q TaskQuery) folds() bool { return q.Fold && q.Infra == "" && len(q.JobIDs) == 0 }

// sweepFilter selects from [leads], by every condition but the statuses. Its arguments follow those that are given.
func (q TaskQuery) sweepFilter(args []any) *filter {
	open := q.SkipFinished
	q.SkipFinished = false
	f, _ := q.filterAfter(args)
	if open {
		f.and("s.ended_at = 0")
	}
	return f.and(isLead)
}

// andHasStatus requires a sweep to have a member with one of the statuses.
func (q TaskQuery) andHasStatus(f *filter) *filter {
	if len(q.Statuses) == 0 {
		return f
	}
	args := make([]any, len(q.Statuses))
	for i, status := range q.Statuses {
		args[i] = status
	}
	return f.and("EXISTS (SELECT 1 FROM sweep_counts WHERE sweep_id = s.id AND members > 0 AND status IN (?"+strings.Repeat(", ?", len(args)-1)+"))", args...)
}

// countSweeps adds the members of the sweeps that match to a page's counts, and the sweeps to its total. It returns how many those are.
func (q TaskQuery) countSweeps(db querier, page *TaskPage) (sweeps int, err error) {
	f := q.sweepFilter(nil)
	type tally struct {
		sweep, members int
		status         domain.TaskStatus
	}
	tallies, err := all(db, func(t *tally) []any { return []any{&t.sweep, &t.status, &t.members} },
		`SELECT s.id, c.status, c.members FROM `+leads+` JOIN sweep_counts c ON c.sweep_id = s.id AND c.members > 0`+f.String(), f.args...)
	listed := map[int]bool{}
	for _, t := range tallies {
		if page.Counts[t.status] += t.members; len(q.Statuses) == 0 || slices.Contains(q.Statuses, t.status) {
			listed[t.sweep] = true
		}
	}
	page.Total += len(listed)
	return len(listed), err
}

// sweepSortKey is [TaskQuery.sortKey] for a row of [leads].
func (q TaskQuery) sweepSortKey() string {
	switch key := taskSorts[cmp.Or(q.SortBy, "job_id")]; key {
	case "t.started_at", "t.ended_at":
		return "s" + key[1:]
	case "t.ran":
		now := strconv.FormatInt(q.Now.Truncate(time.Second).Add(time.Second).UnixMicro(), 10)
		return "CASE s.started_at WHEN 0 THEN 0 ELSE (COALESCE(NULLIF(s.ended_at, 0), " + now + ") - s.started_at) * 1000 END"
	default:
		return key
	}
}

// foldedRows returns a page of the tasks that f selects and the sweeps that match, each sweep as the task that stands for it.
func (q TaskQuery) foldedRows(db querier, f *filter, direction string, limit int) ([]TaskRow, error) {
	sweeps := q.andHasStatus(q.sweepFilter(f.args))
	order, outer := " ORDER BY 1"+direction+", 2", " ORDER BY p.job_id"+direction+", p.position"
	key, sweepKey := "", ""
	if q.sortKey() != "t.job_id" {
		key, sweepKey = ", "+q.sortKey()+" AS sort_key", ", "+q.sweepSortKey()
		order, outer = " ORDER BY 3"+direction+", 1"+direction+", 2", " ORDER BY p.sort_key"+direction+", p.job_id"+direction+", p.position"
	}
	return all(db, taskColumns, `SELECT `+jobColumns+` FROM (SELECT t.job_id AS job_id, t.position AS position`+key+` FROM managed_tasks t`+f.String()+`
		UNION ALL SELECT t.job_id, t.position`+sweepKey+` FROM `+leads+sweeps.String()+order+atMost(limit)+` OFFSET `+strconv.Itoa(q.Offset)+`) p
		CROSS JOIN managed_tasks t`+jobTables+` WHERE t.job_id = p.job_id AND t.position = p.position`+outer, sweeps.args...)
}
