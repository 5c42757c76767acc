package store

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// UsedSite is a site on which a user has asked for nodes.
type UsedSite struct{ Owner, Kind, Name string }

// UsedSites lists them, but for those that wait for their user to log in.
func (s *Store) UsedSites(ctx context.Context) ([]UsedSite, error) {
	waiting, err := all(s.read(ctx), func(u *UsedSite) []any { return []any{&u.Owner, &u.Kind, &u.Name} }, `SELECT owner, kind, site FROM logins_needed`)
	if err != nil {
		return nil, err
	}
	placed, err := all(s.read(ctx), func(a *domain.Allocation) []any { return []any{&a.Owner, asJSON(&a.Placement)} },
		`SELECT DISTINCT owner, placement FROM allocations ORDER BY 1, 2`)
	var used []UsedSite
	for _, a := range placed {
		if site := (UsedSite{a.Owner, a.Placement.Kind, a.Placement.Site}); !slices.Contains(used, site) && !slices.Contains(waiting, site) {
			used = append(used, site)
		}
	}
	return used, err
}

// byPrefix selects by the beginning of an id and, unless that is empty, by the name of the cluster c.
func byPrefix(column, prefix, cluster string) *filter {
	f := where(column+" BETWEEN ? AND ?", prefix, prefix+"z") // ids are made of digits, a to f and dashes
	if cluster != "" {
		f.and("c.name = ?", cluster)
	}
	return f
}

// ReleasedAllocation returns the allocation whose id begins with prefix, of a cluster with the given name or,
// given "", any. It returns nil if that is not released, or if the store knows of none or of several.
func (s *Store) ReleasedAllocation(ctx context.Context, cluster, prefix string) (*domain.Allocation, error) {
	found, err := allocations(s.read(ctx), byPrefix("a.id", prefix, cluster))
	if len(found) != 1 || found[0].State != domain.AllocationReleased || err != nil {
		return nil, err
	}
	return &found[0], nil
}

// TerminatedCluster is like [Store.ReleasedAllocation] for a cluster.
func (s *Store) TerminatedCluster(ctx context.Context, name, prefix string) (*domain.Cluster, error) {
	found, err := clusters(s.read(ctx), byPrefix("c.id", prefix, name), "")
	if len(found) != 1 || found[0].Status != domain.ClusterTerminated || err != nil {
		return nil, err
	}
	return &found[0], nil
}
