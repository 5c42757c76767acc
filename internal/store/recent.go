package store

import (
	"context"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Recent is what has lately been at work, newest first.
type Recent struct {
	Clusters []domain.Cluster // those of managed jobs are left out
	JobIDs   []int
	Requests []domain.Request
}

// Recent lists up to limit clusters, jobs and requests that are unfinished or have changed since a time.
// An empty owner is anyone, and hidden are workspaces to leave out. It may read whole tables.
func (s *Store) Recent(ctx context.Context, owner string, hidden []string, since time.Time, limit int) (recent Recent, err error) {
	visible := func(table, condition string, args ...any) *filter {
		f := andNotIn(where(condition, args...), table+".workspace", hidden)
		if owner != "" {
			f.and(table+".owner = ?", owner)
		}
		return f
	}
	db := s.read(ctx)
	f := visible("c", live+` OR EXISTS (SELECT 1 FROM cluster_events e WHERE e.cluster_id = c.id AND e.created_at >= ?)`, at(since)).and("c.job_id = 0")
	if recent.Clusters, err = clusters(db, f, " ORDER BY c.launched_at DESC"+atMost(limit)); err != nil {
		return recent, err
	}
	f = visible("m", openJob+` OR EXISTS (SELECT 1 FROM managed_tasks t WHERE t.job_id = m.id AND t.ended_at >= ?)`, at(since))
	if recent.JobIDs, err = all(db, itself[int], `SELECT m.id FROM managed_jobs m`+f.String()+" ORDER BY m.id DESC"+atMost(limit), f.args...); err != nil {
		return recent, err
	}
	// A read is finished as it is made, and says nothing unless it has failed.
	f = visible("r", open+` OR r.finished_at >= ? AND (r.finished_at > r.created_at OR r.status = 'FAILED')`, at(since))
	recent.Requests, err = requests(db, f.and("r.job_id = 0 AND r.name <> ?", domain.RequestInspect), " ORDER BY r.created_at DESC"+atMost(limit))
	return recent, err
}

// ClusterRequests lists the orders that a cluster has had, newest first.
func (s *Store) ClusterRequests(ctx context.Context, clusterID string, limit int) ([]domain.Request, error) {
	return requests(s.read(ctx), where("r.cluster_id = ? AND r.cluster_id <> ''", clusterID), " ORDER BY r.created_at DESC"+atMost(limit))
}
