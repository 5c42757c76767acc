package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

// HoldingFilter selects the holdings that overlap a period.
type HoldingFilter struct {
	Since, Until time.Time
	Owner        string   // empty is anyone
	Workspace    string   // empty is any
	Hidden       []string // workspaces to leave out
	// A cluster in either list is kept. With neither, all are.
	Names, IDs []string
	NoJobs     bool // leaves out the clusters of managed jobs
}

// among is the conditions for allocations, or for past_allocations, which are never a managed job's.
func (hf HoldingFilter) among(past bool) *filter {
	f := where("(a.ended_at = 0 OR a.ended_at > ?) AND a.started_at > 0 AND a.started_at < ?", at(hf.Since), at(hf.Until))
	andNotIn(f, "a.workspace", hf.Hidden)
	if hf.Owner != "" {
		f.and("a.owner = ?", hf.Owner)
	}
	if hf.Workspace != "" {
		f.and("a.workspace = ?", hf.Workspace)
	}
	if hf.NoJobs && !past {
		f.and("a.cluster_id IN (SELECT id FROM clusters WHERE job_id = 0)")
	}
	others := len(f.conditions)
	andIn(f, "a.cluster_id", hf.IDs)
	if past {
		andIn(f, "a.cluster_name", hf.Names)
	} else if andIn(f, "name", hf.Names); len(hf.Names) > 0 {
		last := &f.conditions[len(f.conditions)-1]
		*last = "a.cluster_id IN (SELECT id FROM clusters WHERE " + *last + ")"
	}
	if len(f.conditions) > others {
		f.conditions = append(f.conditions[:others], "("+strings.Join(f.conditions[others:], " OR ")+")")
	}
	return f
}

// Holdings lists the spells in which clusters had nodes, in no order, with those of clusters that have expired.
// A period may have very many, so it joins no other table: see [Store.ClusterLabels].
func (s *Store) Holdings(ctx context.Context, hf HoldingFilter) ([]domain.Holding, error) {
	defer metrics.Query("holdings")()
	owner := shared[domain.User]{known: map[string]*domain.User{}, parse: func(id string, u *domain.User) error { u.ID = id; return nil }}
	placement := shared[domain.Placement]{known: map[string]*domain.Placement{}, parse: func(text string, p *domain.Placement) error { return asJSON(p).Scan(text) }}
	var found []domain.Holding
	for _, table := range []struct {
		name, from string
		past       bool
	}{{"''", "allocations", false}, {"a.cluster_name", "past_allocations", true}} {
		f := hf.among(table.past)
		some, err := all(s.read(ctx), func(h *domain.Holding) []any {
			owner.into, placement.into = &h.Owner, &h.Placement
			return []any{&h.ClusterID, &h.ExpiredName, &owner, &h.Workspace, &placement, micros{&h.Start}, micros{&h.End}}
		}, `SELECT a.cluster_id, `+table.name+`, a.owner, a.workspace, a.placement, a.started_at, a.ended_at FROM `+table.from+` a`+f.String(), f.args...)
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	names, err := s.UserNames(ctx, slices.Collect(maps.Keys(owner.known)))
	for id, user := range owner.known {
		user.Name = names[id]
	}
	return found, err
}

// shared reads a column that has few different texts, and parses each once.
type shared[T any] struct {
	into  **T
	known map[string]*T
	parse func(text string, into *T) error
}

func (s *shared[T]) Scan(src any) (err error) {
	text, ok := src.(string)
	if !ok {
		return fmt.Errorf("a text is stored as %T", src)
	}
	if *s.into = s.known[text]; *s.into == nil {
		*s.into = new(T)
		s.known[text], err = *s.into, s.parse(text, *s.into)
	}
	return err
}

// ClusterLabels returns those of the clusters that have not expired, in no order.
func (s *Store) ClusterLabels(ctx context.Context, ids []string) (labels []domain.ClusterLabel, err error) {
	for some := range slices.Chunk(ids, 200) { // SQLite's driver binds n parameters in n² steps
		f := new(filter)
		andIn(f, "id", some)
		found, err := all(s.read(ctx), func(c *domain.ClusterLabel) []any { return []any{&c.ID, &c.Name, &c.Status, &c.JobID} },
			`SELECT id, name, status, job_id FROM clusters`+f.String(), f.args...)
		if err != nil {
			return nil, err
		}
		labels = append(labels, found...)
	}
	return labels, nil
}

// archiveAllocations deletes as many of a cluster's allocations as there is room for, and keeps the hours of those that had nodes.
func (b *batch) archiveAllocations(clusterID any) (gone bool) {
	const some = `SELECT id FROM allocations WHERE cluster_id = $1 ORDER BY id LIMIT $2`
	b.exec(`INSERT INTO past_allocations (id, cluster_id, cluster_name, owner, workspace, placement, started_at, ended_at)
		SELECT a.id, c.id, c.name, a.owner, a.workspace, a.placement, a.started_at, a.ended_at FROM allocations a JOIN clusters c ON c.id = a.cluster_id
		WHERE a.id IN (`+some+`) AND a.started_at > 0 AND a.ended_at > 0`, clusterID, b.room)
	_, gone = b.deleted(`DELETE FROM allocations WHERE id IN (`+some+`) RETURNING id`, clusterID)
	return gone
}

// retime corrects when an allocation had its nodes by its journal, since the server may have seen either end late, or not at all.
func (t *tx) retime(a domain.Allocation, h Harvest) {
	plausible := func(when time.Time) micros { // by the server's clock
		return at(time.UnixMicro(min(max(when.UnixMicro(), a.CreatedAt.UnixMicro()), t.now.UnixMicro())))
	}
	var end time.Time
	for i, c := range h.Changes {
		if i == 0 && h.From == 0 {
			t.exec(`UPDATE allocations SET started_at = $1 WHERE id = $2 AND (started_at = 0 OR started_at > $1)`, plausible(c.Time), a.ID)
		}
		if c.Cause == domain.CauseTerminated || c.Cause == domain.CauseTimeLimit {
			end = c.Time
		}
	}
	if h.SelfRelease != "" {
		end = h.ReleasedAt
	}
	if !end.IsZero() {
		t.exec(`UPDATE allocations SET ended_at = $1 WHERE id = $2`, plausible(end), a.ID)
	}
}

// Milestones returns the times of a cluster's latest launch or start.
func (s *Store) Milestones(ctx context.Context, c domain.Cluster) (domain.Milestones, error) {
	type row struct {
		domain.Milestones
		jobEnded time.Time
	}
	rows, err := all(s.read(ctx), func(r *row) []any {
		return []any{
			micros{&r.Requested}, micros{&r.Returned}, micros{&r.Placed}, micros{&r.Up}, micros{&r.Ended}, asJSON(&r.Nodes),
			micros{&r.Submitted}, micros{&r.Started}, micros{&r.Running}, micros{&r.jobEnded},
		}
	}, `SELECT COALESCE(r.created_at, 0), COALESCE(r.finished_at, 0),
			COALESCE(a.created_at, 0), COALESCE(a.started_at, 0), COALESCE(a.ended_at, 0), COALESCE(a.nodes, 'null'),
			COALESCE(j.submitted_at, 0), COALESCE(j.started_at, 0), COALESCE(j.running_at, 0), COALESCE(j.ended_at, 0)
		FROM clusters c LEFT JOIN allocations a ON a.cluster_id = c.id
			LEFT JOIN requests r ON r.id = COALESCE(a.request_id, c.launch_request)
			LEFT JOIN cluster_jobs j ON j.request_id = a.request_id AND j.allocation_id = a.id
		WHERE c.id = $1 ORDER BY a.created_at DESC LIMIT 1`, c.ID)
	r, err := first(rows, err, noCluster(c.Name))
	if !r.jobEnded.IsZero() {
		r.Ended = r.jobEnded
	} else if r.Placed.IsZero() {
		r.Ended = r.Returned
	}
	return r.Milestones, err
}
