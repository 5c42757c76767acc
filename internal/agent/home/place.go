package home

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
)

// Place readies a destination for a folder or a file, and calls f with its path while nobody else in this home works on it.
func (h Home) Place(ctx context.Context, dest string, folder bool, f func(path string) error) error {
	path, err := h.resolve(dest)
	if err != nil {
		return err
	}
	// First, so that a folder on the way to dest becomes a folder of links and not an empty one.
	if err := h.Refresh(ctx); err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(path))
	return explain(dest, h.locked(ctx, hex.EncodeToString(sum[:12]), func() error {
		if err := h.detach(ctx, path, folder); err != nil {
			return err
		}
		return f(path)
	}))
}
