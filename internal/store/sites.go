package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// SetSites replaces what is known of a user's sites of one kind.
func (s *Store) SetSites(ctx context.Context, owner, kind string, sites []domain.Site) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM sites WHERE owner = $1 AND workspace = $2 AND kind = $3`, owner, domain.DefaultWorkspace, kind)
		for _, site := range sites {
			t.exec(`INSERT INTO sites (owner, workspace, kind, name, enabled, detail, checked_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
				owner, domain.DefaultWorkspace, kind, site.Name, site.Enabled, site.Detail, at(t.now))
		}
		return nil
	})
}

// Sites lists a user's sites as they were last checked.
func (s *Store) Sites(ctx context.Context, owner string) ([]domain.Site, error) {
	return all(s.read(ctx), func(x *domain.Site) []any { return []any{&x.Kind, &x.Name, &x.Enabled, &x.Detail} },
		`SELECT kind, name, enabled, detail FROM sites WHERE owner = $1 AND workspace = $2 ORDER BY kind, name`, owner, domain.DefaultWorkspace)
}
