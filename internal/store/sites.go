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
	return all(s.read(ctx), func(x *domain.Site) []any { return []any{&x.Kind, &x.Name, &x.Enabled, &x.Detail, &x.NeedsLogin} },
		`SELECT s.kind, s.name, s.enabled, s.detail, l.site IS NOT NULL
		FROM sites s LEFT JOIN logins_needed l ON l.owner = s.owner AND l.kind = s.kind AND l.site = s.name
		WHERE s.owner = $1 AND s.workspace = $2 ORDER BY s.kind, s.name`, owner, domain.DefaultWorkspace)
}

// SetNeedsLogin records that a user must log in to a site, or that they have. A login
// enables the site, and wakes those of the user's clusters that may have waited for it.
func (s *Store) SetNeedsLogin(ctx context.Context, owner, kind, site string, needed bool) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`INSERT INTO sites (owner, workspace, kind, name, enabled, detail, checked_at) VALUES ($1, $2, $3, $4, $5, '', 0) ON CONFLICT DO NOTHING`,
			owner, domain.DefaultWorkspace, kind, site, !needed)
		if needed {
			t.exec(`INSERT INTO logins_needed (owner, kind, site, since) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, owner, kind, site, at(t.now))
			return nil
		}
		if t.exec(`DELETE FROM logins_needed WHERE owner = $1 AND kind = $2 AND site = $3`, owner, kind, site) {
			t.exec(`UPDATE sites SET enabled = TRUE, detail = '' WHERE owner = $1 AND kind = $2 AND name = $3 AND NOT enabled`, owner, kind, site)
		}
		t.exec(`UPDATE clusters SET revision = revision + 1 WHERE owner = $1 AND id IN (`+busyClusters+`)`, owner)
		t.exec(`UPDATE managed_jobs SET revision = revision + 1 WHERE owner = $1 AND busy`, owner)
		t.touch(WorkTopic)
		return nil
	})
}

// ServerSites lists the sites as they were last checked for the first admin, which is done at every start.
func (s *Store) ServerSites(ctx context.Context) ([]domain.Site, error) {
	admins, err := all(s.read(ctx), itself[string], `SELECT id FROM users WHERE role = 'admin' ORDER BY created_at LIMIT 1`)
	if len(admins) == 0 {
		return nil, err
	}
	return s.Sites(ctx, admins[0])
}
