package uploads

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Index records which uploads and contents each owner has.
type Index interface {
	// HasUpload reports whether owner has the upload id.
	HasUpload(ctx context.Context, owner, id string) (bool, error)
	// Objects returns, in any order, those of owner's objects that have one of
	// the hashes. It is given at most [MaxBatch] hashes.
	Objects(ctx context.Context, owner string, hashes []string) ([]domain.Object, error)
	// AddUpload records an upload and any number of new objects of its owner,
	// in one durable transaction. Rows that exist already are left as they are.
	AddUpload(ctx context.Context, upload domain.Upload, objects []domain.Object) error
	// ZippedUploads returns owner's newest uploads that are Zipped, newest first.
	ZippedUploads(ctx context.Context, owner string, limit int) ([]domain.Upload, error)
}

// MaxBatch is the most hashes in one call of [Index.Objects].
const MaxBatch = 500
