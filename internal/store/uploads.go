package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// minUploadAge is how long an upload or a pack stays after a use, whatever the settings say.
	// It covers the time from a client's plan to its transfer, and from that to its launch.
	minUploadAge = time.Hour
	// useGrain is how stale the record of a use may be. It spares most uses a write.
	useGrain = time.Minute
	// objectsAtOnce spares PostgreSQL round trips. SQLite takes the square of their number to bind them.
	objectsAtOnce = 50
)

// UseUpload reports whether owner has the upload, and keeps it from expiring for a while.
// tree is as it was given to [Store.AddUpload].
func (s *Store) UseUpload(ctx context.Context, owner, id string) (tree string, found bool, err error) {
	type row struct {
		tree string
		used time.Time
	}
	rows, err := all(s.read(ctx), func(r *row) []any { return []any{&r.tree, micros{&r.used}} },
		`SELECT tree, used_at FROM uploads WHERE owner = $1 AND id = $2`, owner, id)
	if len(rows) == 0 {
		return "", false, err
	}
	if time.Since(rows[0].used) < useGrain {
		return rows[0].tree, true, err
	}
	err = s.write(ctx, func(t *tx) error {
		trees, err := all(t, itself[string], `UPDATE uploads SET used_at = $3 WHERE owner = $1 AND id = $2 RETURNING tree`, owner, id, at(t.now))
		if found = len(trees) > 0; found {
			tree = trees[0]
		}
		return err
	})
	return tree, found, err
}

// UseObjects returns those of owner's objects that have one of the hashes, and keeps them from expiring for a while.
func (s *Store) UseObjects(ctx context.Context, owner string, hashes []string) ([]domain.Object, error) {
	if len(hashes) == 0 {
		return nil, nil
	}
	type row struct {
		domain.Object
		used time.Time
	}
	f := where("o.owner = ? AND NOT p.expired", owner)
	andIn(f, "o.hash", hashes)
	rows, err := all(s.read(ctx), func(r *row) []any { return []any{&r.Hash, &r.Pack, &r.Offset, &r.Size, micros{&r.used}} },
		`SELECT o.hash, o.pack, o.start, o.size, p.used_at FROM objects o JOIN packs p ON p.blob = o.pack`+f.String(), f.args...)
	if err != nil {
		return nil, err
	}
	objects, stale := make([]domain.Object, len(rows)), map[string]bool{}
	for i, r := range rows {
		if objects[i] = r.Object; time.Since(r.used) >= useGrain {
			stale[r.Pack] = true
		}
	}
	if len(stale) == 0 {
		return objects, nil
	}
	err = s.write(ctx, func(t *tx) error {
		maps.DeleteFunc(stale, func(pack string, _ bool) bool { return t.usePack(pack) })
		return nil
	})
	return slices.DeleteFunc(objects, func(o domain.Object) bool { return stale[o.Pack] }), err // these expired just now
}

// usePack reports whether a pack is still there.
func (t *tx) usePack(pack string) bool {
	return t.exec(`UPDATE packs SET used_at = $2 WHERE blob = $1 AND NOT expired`, pack, at(t.now))
}

// AddUpload records an upload with the blob that lists its files, the objects that are new in it,
// and the packs that hold its other contents. Rows that exist are left as they are.
func (s *Store) AddUpload(ctx context.Context, u domain.Upload, tree string, objects []domain.Object, borrowed []string) error {
	return s.write(ctx, func(t *tx) error {
		packs, err := t.addObjects(u.Owner, objects)
		if err != nil {
			return err
		}
		t.exec(`INSERT INTO uploads (owner, id, size, zipped, created_at, used_at, tree) VALUES ($1, $2, $3, $4, $5, $6, $7)
			ON CONFLICT (owner, id) DO UPDATE SET used_at = $6`, u.Owner, u.ID, u.Size, u.Zipped, at(u.CreatedAt), at(t.now), tree)
		for _, pack := range append(packs, borrowed...) {
			if !t.usePack(pack) {
				return domain.Errorf(domain.ErrInvalid, "some files that the server had expired during the upload; run the command again")
			}
			t.exec(`INSERT INTO upload_packs (owner, upload_id, pack) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, u.Owner, u.ID, pack)
		}
		return nil
	})
}

// addObjects returns the packs that hold the objects now: another transfer may have brought some first.
func (t *tx) addObjects(owner string, objects []domain.Object) ([]string, error) {
	seen := map[string]bool{} // one statement may not meet a row twice
	objects = slices.DeleteFunc(slices.Clone(objects), func(o domain.Object) bool {
		defer func() { seen[o.Hash] = true }()
		return seen[o.Hash]
	})
	packs := map[string]bool{}
	for some := range slices.Chunk(objects, objectsAtOnce) {
		var values []any
		var hashes []string
		for _, o := range some {
			values, hashes = append(values, owner, o.Hash, o.Pack, o.Offset, o.Size), append(hashes, o.Hash)
		}
		t.exec(`INSERT INTO objects (owner, hash, pack, start, size) VALUES `+placeholders(len(some), 5)+` ON CONFLICT (owner, hash)
			DO UPDATE SET pack = excluded.pack, start = excluded.start WHERE (SELECT expired FROM packs WHERE blob = objects.pack)`, values...)
		f := where("owner = ?", owner)
		andIn(f, "hash", hashes)
		holders, err := all(t, itself[string], `SELECT pack FROM objects`+f.String(), f.args...)
		if err != nil {
			return nil, err
		}
		for _, pack := range holders {
			if !packs[pack] {
				packs[pack] = true
				t.exec(`INSERT INTO packs (blob, owner, used_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, pack, owner, at(t.now))
			}
		}
	}
	return slices.Collect(maps.Keys(packs)), nil
}

// ZippedUploads returns owner's newest archives from SkyPilot's client, newest first.
func (s *Store) ZippedUploads(ctx context.Context, owner string, limit int) ([]domain.Upload, error) {
	return all(s.read(ctx), func(u *domain.Upload) []any { return []any{&u.Owner, &u.ID, &u.Size, &u.Zipped, micros{&u.CreatedAt}} },
		`SELECT owner, id, size, zipped, created_at FROM uploads WHERE owner = $1 AND zipped ORDER BY created_at DESC`+atMost(limit), owner)
}
