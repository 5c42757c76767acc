package activities

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/blobs"
)

const (
	// strayAge is how long a blob may wait for the row that is to name it.
	strayAge    = 24 * time.Hour
	blobsAtOnce = 200
)

// Expire deletes the records and blobs that are past their age, and returns how many of each kind.
func (a *Activities) Expire(ctx context.Context) (map[string]int, error) {
	defer heartbeat(ctx)()
	counts, err := a.Store.Expire(ctx, time.Now(), a.Retention.Ages(), func(blob string) {
		if err := a.Collector.Blobs.Delete(ctx, blob); err != nil { // it is a stray now
			a.Log.Warn("cannot delete an expired blob", zap.Error(err))
		}
	})
	if err != nil {
		return nil, err
	}
	a.Uploads.SweepChunks(ctx)
	strays, err := a.deleteStrays(ctx)
	if strays > 0 {
		counts["stray blobs"] = strays
	}
	if len(counts) > 0 {
		a.Log.Info("expired", zap.Any("counts", counts))
	}
	return counts, err
}

// deleteStrays deletes the blobs that a crash has left with no row.
func (a *Activities) deleteStrays(ctx context.Context) (deleted int, err error) {
	for _, folder := range []string{"logs", "packs", "trees"} {
		found, err := a.Collector.Blobs.List(ctx, folder)
		if err != nil {
			return deleted, err
		}
		old := slices.DeleteFunc(found, func(b blobs.Info) bool { return time.Since(b.Modified) < strayAge })
		for batch := range slices.Chunk(old, blobsAtOnce) {
			keys := make([]string, len(batch))
			for i, b := range batch {
				keys[i] = b.Key
			}
			if keys, err = a.Store.UnnamedBlobs(ctx, keys); err != nil {
				return deleted, err
			}
			for _, key := range keys {
				if err := a.Collector.Blobs.Delete(ctx, key); err != nil {
					return deleted, err
				}
				deleted++
			}
		}
	}
	return deleted, nil
}
