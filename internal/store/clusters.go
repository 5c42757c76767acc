package store

import (
	"context"
	"crypto/rand"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

const live = `c.status <> 'TERMINATED'`

type clusterRow struct {
	domain.Cluster
	allocation domain.Allocation
}

// clusters reads the clusters that f selects, each with the allocation that it holds.
func clusters(q querier, f *filter, order string) ([]domain.Cluster, error) {
	rows, err := all(q, func(r *clusterRow) []any {
		c, a := &r.Cluster, &r.allocation
		return []any{
			&c.ID, &c.Name, &c.Owner.ID, &c.Owner.Name, &c.Owner.Role, &c.Workspace, &c.Status, asJSON(&c.Placement), &c.EverUp,
			asJSON(&c.Autostop), &c.LaunchRequest, micros{&c.LaunchedAt}, &c.LastUse, &c.LastEvent, &c.TaskID, &c.JobID, &c.Pool.ID, &c.Pool.Name,
			&a.ID, &a.Owner, &a.RequestID, &a.State, &a.Handle, asJSON(&a.Nodes), &a.Reason, &a.Refused, &a.Notice, &a.JournalOffset, &a.SelfRelease,
			micros{&a.CreatedAt},
		}
	}, `SELECT c.id, c.name, u.id, u.name, u.role, c.workspace, c.status, c.placement, c.ever_up,
			c.autostop, c.launch_request, c.launched_at, c.last_use, c.last_event, c.task_id, c.job_id, c.pool_id, c.pool,
			COALESCE(a.id, ''), COALESCE(a.owner, ''), COALESCE(a.request_id, ''), COALESCE(a.state, ''), COALESCE(a.handle, ''),
			COALESCE(a.nodes, 'null'), COALESCE(a.reason, ''), COALESCE(a.refused, FALSE), COALESCE(a.notice, ''), COALESCE(a.journal_offset, 0),
			COALESCE(a.self_release, ''), COALESCE(a.created_at, 0)
		FROM clusters c JOIN users u ON u.id = c.owner LEFT JOIN allocations a ON a.cluster_id = c.id AND a.held`+f.String()+order, f.args...)
	found := make([]domain.Cluster, len(rows))
	for i, r := range rows {
		if a := r.allocation; a.ID != "" {
			a.ClusterID, a.ClusterName, a.JobID, a.PoolID, a.Placement = r.ID, r.Name, r.JobID, r.Pool.ID, *r.Placement
			r.Allocation = &a
		}
		found[i] = r.Cluster
	}
	return found, err
}

func noCluster(name string) error {
	return domain.Errorf(domain.ErrNoCluster, "cluster %q does not exist; `aloft status` lists those that do", name)
}

func clusterByID(q querier, id string) (domain.Cluster, error) {
	found, err := clusters(q, where("c.id = ?", id), "")
	return first(found, err, noCluster(id))
}

func liveCluster(q querier, name string) (domain.Cluster, error) {
	found, err := clusters(q, where("c.name = ?", name).and(live), "")
	return first(found, err, noCluster(name))
}

// Cluster returns the cluster with the given id, even if it is terminated.
func (s *Store) Cluster(ctx context.Context, id string) (domain.Cluster, error) {
	return clusterByID(s.read(ctx), id)
}

// LiveCluster returns the cluster that has the name now.
func (s *Store) LiveCluster(ctx context.Context, name string) (domain.Cluster, error) {
	return liveCluster(s.read(ctx), name)
}

// LastCluster returns the cluster that has the name now, or else the last that had it.
func (s *Store) LastCluster(ctx context.Context, name string) (domain.Cluster, error) {
	found, err := clusters(s.read(ctx), where("c.name = ?", name), ` ORDER BY `+live+` DESC, c.created_at DESC LIMIT 1`)
	return first(found, err, noCluster(name))
}

// ClusterFilter selects among the clusters that are not terminated.
type ClusterFilter struct {
	Owner  string   // empty is anyone
	Names  []string // names or globs with * and ?; empty is all
	Hidden []string // workspaces to leave out
	// OfJobsToo includes those of managed jobs, which are otherwise shown only to whoever names them.
	OfJobsToo bool
}

// Clusters lists clusters, the last launched first.
func (s *Store) Clusters(ctx context.Context, cf ClusterFilter) ([]domain.Cluster, error) {
	defer metrics.Query("clusters")()
	f := andNotIn(where(live), "c.workspace", cf.Hidden)
	if cf.Owner != "" {
		f.and("c.owner = ?", cf.Owner)
	}
	globs := slices.ContainsFunc(cf.Names, func(name string) bool { return strings.ContainsAny(name, "*?[") })
	if !globs && len(cf.Names) > 0 {
		andIn(f, "c.name", cf.Names)
	} else if !cf.OfJobsToo {
		f.and("c.job_id = 0")
	}
	found, err := clusters(s.read(ctx), f, ` ORDER BY c.launched_at DESC`)
	if globs { // not by LIKE, which one database applies case-blind and the other does not
		found = slices.DeleteFunc(found, func(c domain.Cluster) bool {
			return !slices.ContainsFunc(cf.Names, func(glob string) bool {
				matched, _ := path.Match(glob, c.Name) // a malformed glob matches nothing
				return matched
			})
		})
	}
	return found, err
}

// ClusterSeed returns the secret from which a cluster's keys are derived.
func (s *Store) ClusterSeed(ctx context.Context, id string) ([]byte, error) {
	return s.unseal(ctx, "clusters", id)
}

// addCluster creates the cluster that a launch names.
func (s *Store) addCluster(t *tx, launch domain.Request) (id string) {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // never fails
	id = uuid.NewString()
	t.exec(`INSERT INTO clusters (id, name, owner, workspace, status, sealed, launch_request, created_at, launched_at, job_id)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, $9)`,
		id, launch.ClusterName, launch.Owner.ID, launch.Workspace, domain.ClusterInit, s.key.Seal(id, seed[:]), launch.ID, at(t.now), launch.JobID)
	t.addEvent(id, domain.EventStatusChange, "Launch requested by "+launch.Owner.Name+".")
	return id
}

// freeClusterName returns a name, made of a word and a number, that no cluster has now.
func (t *tx) freeClusterName(word string, number int) (string, error) {
	for twin := 0; ; twin++ {
		name := domain.AttemptClusterName(word, number, twin)
		if _, err := liveCluster(t, name); domain.KindOf(err) == domain.ErrNoCluster {
			return name, nil
		} else if err != nil {
			return "", err
		}
	}
}

// SetAutostop records the setting that a cluster's head agent has accepted.
func (s *Store) SetAutostop(ctx context.Context, clusterID string, a domain.Autostop) error {
	return s.write(ctx, func(t *tx) error {
		if t.exec(`UPDATE clusters SET autostop = $1 WHERE id = $2 AND autostop <> $1`, asJSON(&a), clusterID) {
			t.addEvent(clusterID, domain.EventDebug, a.String())
		}
		return nil
	})
}

// setStatus moves a cluster that is not terminated to a status, with an event that says why.
func (t *tx) setStatus(clusterID string, status domain.ClusterStatus, reason string) bool {
	if !t.exec(`UPDATE clusters AS c SET status = $1 WHERE id = $2 AND `+live, status, clusterID) {
		return false
	}
	t.addEvent(clusterID, domain.EventStatusChange, reason)
	if status == domain.ClusterTerminated {
		t.check(t.attemptVacated(clusterID))
	}
	return true
}

// stir notes that a cluster's workflow has something new to read.
func (t *tx) stir(clusterID string) {
	if t.exec(`UPDATE clusters SET revision = revision + 1 WHERE id = $1 AND job_id = 0`, clusterID) {
		t.touch(WorkTopic)
		t.nudgePool(clusterID)
	} else {
		t.stirManager(clusterID)
	}
}

// stirManager notes news for the managed job that a cluster serves, if it serves one.
func (t *tx) stirManager(clusterID string) {
	jobs, err := all(t, itself[int], `SELECT job_id FROM clusters WHERE id = $1 AND job_id > 0`, clusterID)
	if t.check(err); len(jobs) > 0 {
		t.stirJob(jobs[0])
	}
}

// Busy is a cluster whose workflow has work to do.
type Busy struct {
	ID, Name, Owner string
	// Revision differs from an earlier one if the workflow has something new to read.
	Revision int64
}

const busyClusters = `SELECT cluster_id FROM requests WHERE finished_at = 0
	UNION SELECT cluster_id FROM allocations WHERE held AND state IN ('ENDED', 'RELEASED')`

// BusyClusters lists the clusters that have an unfinished order, or an allocation to clear away.
func (s *Store) BusyClusters(ctx context.Context) ([]Busy, error) {
	defer metrics.Query("dispatch_clusters")()
	return all(s.read(ctx), func(b *Busy) []any { return []any{&b.ID, &b.Name, &b.Owner, &b.Revision} },
		`SELECT c.id, c.name, u.name, c.revision FROM clusters c JOIN users u ON u.id = c.owner WHERE c.job_id = 0 AND c.id IN (`+busyClusters+`)`)
}
