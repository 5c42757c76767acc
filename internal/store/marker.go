package store

import "context"

// BlobMarker returns the key of the blob that marks this database's store of blobs, or "" if there is none yet.
func (s *Store) BlobMarker(ctx context.Context) (string, error) {
	found, err := all(s.read(ctx), itself[string], `SELECT blob_marker FROM installation`)
	return first(found, err, nil)
}

// SetBlobMarker records that key unless there is one, and returns the one that stands.
func (s *Store) SetBlobMarker(ctx context.Context, key string) (standing string, err error) {
	err = s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE installation SET blob_marker = $1 WHERE blob_marker = ''`, key)
		return t.row(`SELECT blob_marker FROM installation`).Scan(&standing)
	})
	return standing, err
}
