package store

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

// TaskQuery selects, orders and pages managed tasks. Its zero fields select all.
type TaskQuery struct {
	Owner        string
	Hidden       []string // workspaces to leave out
	SkipFinished bool
	JobIDs       []int
	Statuses     []domain.TaskStatus
	// These match part of the job's, the workspace's and the user's name.
	Name, Workspace, User string
	Pool                  string // likewise, of its worker pool's
	// Infra is where a task runs or last ran: a kind, perhaps with its site, perhaps with its zone.
	Infra string
	// Fold makes one row of each sweep, unless Infra or JobIDs is set. It is the first task of its first member.
	Fold bool
	// Now, if it is set, has the present attempts count toward a duration.
	Now           time.Time
	SortBy        string // one of [TaskSortKeys]
	Ascending     bool
	Limit, Offset int
}

var taskSorts = map[string]string{
	"job_id": "t.job_id", "id": "t.job_id", "submitted_at": "t.job_id", "job_name": "t.job_name", "name": "t.job_name",
	"status": "t.status", "job_duration": "t.ran", "duration": "t.ran", "recovery_count": "t.recoveries", "recoveries": "t.recoveries",
	"start_at": "t.started_at", "end_at": "t.ended_at", "workspace": "t.workspace",
	"user_name": "(SELECT name FROM users WHERE id = t.owner)", "user": "(SELECT name FROM users WHERE id = t.owner)",
	"priority": "(SELECT priority FROM managed_jobs WHERE id = t.job_id)",
}

// TaskSortKeys lists what tasks can be sorted by.
func TaskSortKeys() []string { return slices.Sorted(maps.Keys(taskSorts)) }

// TaskPage is the answer to a [TaskQuery].
type TaskPage struct {
	Rows []TaskRow
	// Folded says that a row of a member stands for its sweep.
	Folded bool
	// Total counts the rows on all pages, and Unfiltered the owner's.
	Total, Unfiltered int
	// Counts are of the rows that match everything but the statuses.
	Counts map[domain.TaskStatus]int
}

// contains is a case-sensitive test for a substring that both databases have.
func contains(column string) string { return "replace(" + column + ", ?, '') <> " + column }

// likely is a LIKE pattern for at least the texts that contain part. It sorts out the rest for less than [contains].
func likely(part string) string {
	const enough = 64 // SQLite refuses a very long pattern
	head := []rune(strings.ReplaceAll(part, `\`, "_"))
	return "%" + string(head[:min(len(head), enough)]) + "%"
}

func (q TaskQuery) owned(args []any) *filter {
	f := andNotIn(&filter{args: slices.Clone(args)}, "t.workspace", q.Hidden)
	if q.Owner != "" {
		f.and("t.owner = ?", q.Owner)
	}
	return f
}

// filter returns every condition but the statuses, and whether the running counts can answer for it. Its arguments follow args.
func (q TaskQuery) filterAfter(args []any) (f *filter, counted bool) {
	f = q.owned(args)
	if q.Workspace != "" {
		f.and("t.workspace IN (SELECT name FROM workspaces WHERE "+contains("name")+")", q.Workspace)
	}
	if q.User != "" {
		f.and("t.owner IN (SELECT id FROM users WHERE "+contains("name")+")", q.User)
	}
	before := len(f.conditions)
	if q.Name != "" {
		f.and("t.job_name LIKE ?", likely(q.Name)).and(contains("t.job_name"), q.Name)
	}
	if q.Pool != "" {
		f.and("t.job_id IN (SELECT id FROM managed_jobs WHERE pool <> '' AND "+contains("pool")+")", q.Pool)
	}
	if q.Infra != "" {
		q.andPlaced(f)
	}
	if q.SkipFinished {
		q.andOpen(f)
	}
	andIn(f, "t.job_id", q.JobIDs)
	return f, len(f.conditions) == before
}

// andOpen requires a task's job not to be done. It names the states and the owner, so that the index passes over other people's sweeps.
func (q TaskQuery) andOpen(f *filter) {
	states := `'INACTIVE', 'WAITING', 'LAUNCHING', 'ALIVE', 'ALIVE_BACKOFF'`
	if !q.folds() {
		states += `, 'HELD'`
	}
	open := `t.job_id IN (SELECT m.id FROM managed_jobs m WHERE ` + openJob + ` AND m.state IN (` + states + `)`
	if q.Owner == "" {
		f.and(open + `)`)
	} else {
		f.and(open+` AND m.owner = ?)`, q.Owner)
	}
}

// andPlaced requires a placement's JSON, which begins with its kind, site and zone, to begin with those of q.Infra.
// A site's name may hold slashes, as a Kubernetes context's often does, so the last part is tried as a zone and as part of that.
func (q TaskQuery) andPlaced(f *filter) {
	field := func(name, value string) string {
		quoted, _ := json.Marshal(value) // a string always encodes
		return `"` + name + `":` + string(quoted) + `,`
	}
	kind, site, _ := strings.Cut(q.Infra, "/")
	start := "{" + field("kind", strings.ToLower(kind))
	if site != "" {
		start += field("site", site)
	}
	const begins, beyond = "t.placement > ? AND t.placement < ?", "~" // a quote comes next
	if i := strings.LastIndex(site, "/"); i >= 0 {
		zoned := "{" + field("kind", strings.ToLower(kind)) + field("site", site[:i]) + field("zone", site[i+1:])
		f.and(begins+" OR "+begins, start, start+beyond, zoned, zoned+beyond)
		return
	}
	f.and(begins, start, start+beyond)
}

// sortKey is what the tasks are ordered by, before their jobs' ids.
func (q TaskQuery) sortKey() string {
	key := taskSorts[cmp.Or(q.SortBy, "job_id")]
	if key == "t.ran" && !q.Now.IsZero() { // by the second, so that the statement stays the same for a while
		now := strconv.FormatInt(q.Now.Truncate(time.Second).Add(time.Second).UnixMicro(), 10)
		return "t.ran + CASE t.status WHEN 'RUNNING' THEN (" + now + " - t.resumed_at) * 1000 ELSE 0 END"
	}
	return key
}

// Tasks returns a page of managed tasks.
func (s *Store) Tasks(ctx context.Context, q TaskQuery) (page TaskPage, err error) {
	defer metrics.Query("managed_jobs")()
	db, owned := s.read(ctx), q.owned(nil)
	sums, err := all(db, itself[int], `SELECT COALESCE(SUM(t.tasks), 0) FROM task_counts t`+owned.String(), owned.args...)
	if page.Unfiltered, err = first(sums, err, nil); err != nil {
		return page, err
	}
	f, counted := q.filterAfter(nil)
	source := "COUNT(*) FROM managed_tasks t"
	switch page.Folded = q.folds(); {
	case counted && page.Folded:
		source = "SUM(t.tasks - t.in_sweeps) FROM task_counts t"
	case counted:
		source = "SUM(t.tasks) FROM task_counts t"
	case page.Folded:
		f.and(alone)
	}
	type tally struct {
		status domain.TaskStatus
		tasks  int
	}
	tallies, err := all(db, func(t *tally) []any { return []any{&t.status, &t.tasks} }, `SELECT t.status, `+source+f.String()+` GROUP BY t.status`, f.args...)
	if err != nil {
		return page, err
	}
	page.Counts = map[domain.TaskStatus]int{}
	for _, t := range tallies {
		if t.tasks > 0 {
			page.Counts[t.status] = t.tasks
		}
		if len(q.Statuses) == 0 || slices.Contains(q.Statuses, t.status) {
			page.Total += t.tasks
		}
	}
	var sweeps int
	if page.Folded {
		if sweeps, err = q.countSweeps(db, &page); counted {
			f.and(alone)
		}
	}
	if err != nil || q.Offset >= page.Total {
		return page, err
	}

	andIn(f, "t.status", q.Statuses)
	direction := " DESC"
	if q.Ascending {
		direction = " ASC"
	}
	if sweeps > 0 {
		page.Rows, err = q.foldedRows(db, f, direction, min(q.Limit, page.Total-q.Offset))
		return page, err
	}
	keys := slices.Compact([]string{q.sortKey(), "t.job_id"})
	order := " ORDER BY " + strings.Join(keys, direction+", ") + direction + ", t.position"
	// The page is found in an index, and only its rows are read whole. Knowing how many there are ends the search early.
	page.Rows, err = all(db, taskColumns, `SELECT `+jobColumns+` FROM (SELECT t.job_id, t.position FROM managed_tasks t`+f.String()+order+
		atMost(min(q.Limit, page.Total-q.Offset))+` OFFSET `+strconv.Itoa(q.Offset)+`) p
		CROSS JOIN managed_tasks t`+jobTables+` WHERE t.job_id = p.job_id AND t.position = p.position`+order, f.args...)
	return page, err
}
