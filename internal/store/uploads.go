package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// HasUpload reports whether owner has the upload.
func (s *Store) HasUpload(ctx context.Context, owner, id string) (bool, error) {
	found, err := all(s.read(ctx), itself[string], `SELECT id FROM uploads WHERE owner = $1 AND id = $2`, owner, id)
	return len(found) > 0, err
}

// Objects returns those of owner's objects that have one of the hashes.
func (s *Store) Objects(ctx context.Context, owner string, hashes []string) ([]domain.Object, error) {
	if len(hashes) == 0 {
		return nil, nil
	}
	f := where("owner = ?", owner)
	andIn(f, "hash", hashes)
	return all(s.read(ctx), func(o *domain.Object) []any { return []any{&o.Hash, &o.Pack, &o.Offset, &o.Size} },
		`SELECT hash, pack, start, size FROM objects`+f.String(), f.args...)
}

// AddUpload records an upload with the objects that are new in it. Rows that exist are left as they are.
func (s *Store) AddUpload(ctx context.Context, u domain.Upload, objects []domain.Object) error {
	return s.write(ctx, func(t *tx) error {
		insert, err := t.sql.Prepare(`INSERT INTO objects (owner, hash, pack, start, size) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`)
		if err != nil {
			return err
		}
		defer insert.Close()
		for _, o := range objects {
			if _, err := insert.Exec(u.Owner, o.Hash, o.Pack, o.Offset, o.Size); err != nil {
				return err
			}
		}
		t.exec(`INSERT INTO uploads (owner, id, size, zipped, created_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			u.Owner, u.ID, u.Size, u.Zipped, at(u.CreatedAt))
		return nil
	})
}

// ZippedUploads returns owner's newest archives from SkyPilot's client, newest first.
func (s *Store) ZippedUploads(ctx context.Context, owner string, limit int) ([]domain.Upload, error) {
	return all(s.read(ctx), func(u *domain.Upload) []any { return []any{&u.Owner, &u.ID, &u.Size, &u.Zipped, micros{&u.CreatedAt}} },
		`SELECT owner, id, size, zipped, created_at FROM uploads WHERE owner = $1 AND zipped ORDER BY created_at DESC LIMIT $2`, owner, limit)
}
