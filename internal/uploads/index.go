package uploads

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Index records which uploads and contents each owner has.
type Index interface {
	// UseUpload reports whether owner has the upload id, and if so keeps it from
	// expiring for a while. tree is empty for an upload from before trees had unique keys.
	UseUpload(ctx context.Context, owner, id string) (tree string, found bool, err error)
	// UseObjects returns, in any order, those of owner's objects that have one of the
	// hashes, and keeps them likewise. It is given at most [MaxBatch] hashes.
	UseObjects(ctx context.Context, owner string, hashes []string) ([]domain.Object, error)
	// AddUpload records an upload, the key of its tree and any number of new objects of its
	// owner, in one durable transaction. Rows that exist already are left as they are.
	// borrowed lists the packs that hold its other contents; it fails if one has expired.
	AddUpload(ctx context.Context, upload domain.Upload, tree string, objects []domain.Object, borrowed []string) error
	// ZippedUploads returns owner's newest uploads that are Zipped, newest first.
	ZippedUploads(ctx context.Context, owner string, limit int) ([]domain.Upload, error)
}

// MaxBatch is the most hashes in one call of [Index.UseObjects].
const MaxBatch = 500
