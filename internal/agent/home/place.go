package home

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
)

// Place readies a destination for a folder or a file, and calls f with its path while nobody else in this home works on it.
func (h Home) Place(ctx context.Context, dest string, folder bool, f func(path string) error) error {
	return h.place(ctx, dest, folder, func(path string) error {
		if err := outsideMounts(dest, path); err != nil {
			return err
		}
		return f(path)
	})
}

// PlaceMount is [Home.Place] for a link to a mounted bucket, which may take the place of another.
func (h Home) PlaceMount(ctx context.Context, dest string, f func(path string) error) error {
	return h.place(ctx, dest, false, func(path string) error {
		if err := outsideMounts(dest, filepath.Dir(path)); err != nil {
			return err
		}
		return f(path)
	})
}

func (h Home) place(ctx context.Context, dest string, folder bool, f func(path string) error) error {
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
