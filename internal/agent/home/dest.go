package home

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/aloft-run/aloft/internal/domain"
)

// resolve returns the path that a sync's destination means.
func (h Home) resolve(dest string) (string, error) {
	var path string
	switch {
	case dest == "" || strings.ContainsRune(dest, 0):
		return "", domain.Errorf(domain.ErrInvalid, "%q is not a destination; give a path such as ~/data", dest)
	case filepath.IsAbs(dest):
		return filepath.Clean(dest), nil
	case dest == "~" || strings.HasPrefix(dest, "~/"):
		path = filepath.Join(h.Dir, dest[1:])
	case dest[0] == '~':
		return "", domain.Errorf(domain.ErrInvalid, "the destination %q names another user's home; use ~/ or an absolute path", dest)
	default:
		path = filepath.Join(h.Workdir(), dest)
	}
	if _, inside := h.relative(path); !inside {
		return "", domain.Errorf(domain.ErrInvalid, "the destination %q leads out of the cluster's home; drop the .. or use an absolute path", dest)
	}
	return path, nil
}

func (h Home) relative(path string) (rel string, inside bool) {
	rel, err := filepath.Rel(h.Dir, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// detach makes sure that writing at path, or below it, does not reach the login
// home through one of our links.
func (h Home) detach(ctx context.Context, path string, folder bool) error {
	rel, inside := h.relative(path)
	if !inside || !h.linked() {
		return nil
	}
	return h.locked(ctx, "links", func() error {
		parts := strings.Split(rel, string(filepath.Separator))
		for i := 1; i < len(parts); i++ {
			if parent := filepath.Join(parts[:i]...); h.isLink(parent) {
				if err := h.split(parent); err != nil {
					return err
				}
			}
		}
		if !folder {
			if h.isLink(rel) {
				return os.Remove(path)
			}
			return nil
		}
		if err := h.unlinkAll(rel); err != nil {
			return err
		}
		// At once, or a refresh would put the link back. A file in the way is the sync's to judge.
		if err := os.Mkdir(path, 0o755); !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// split turns the link at rel into a real folder of links to the entries of its target.
func (h Home) split(rel string) error {
	theirs, path := filepath.Join(h.Login, rel), filepath.Join(h.Dir, rel)
	entries, err := os.ReadDir(theirs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Built aside, so that a failure half way hides none of the user's files.
	folder, err := os.MkdirTemp(filepath.Join(h.Dir, stateName), "split")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	for _, e := range entries {
		if err := os.Symlink(filepath.Join(theirs, e.Name()), filepath.Join(folder, e.Name())); err != nil {
			return err
		}
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	return os.Rename(folder, path)
}

// unlinkAll removes our links at rel and in the folders below it that were once split.
func (h Home) unlinkAll(rel string) error {
	path := filepath.Join(h.Dir, rel)
	if h.isLink(rel) {
		return os.Remove(path)
	}
	if info, err := os.Stat(filepath.Join(h.Login, rel)); err != nil || !info.IsDir() || rel == workdirName || rel == stateName {
		return nil
	}
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	for _, e := range entries {
		if child := filepath.Join(rel, e.Name()); e.IsDir() || e.Type() == fs.ModeSymlink && h.isLink(child) {
			err = errors.Join(err, h.unlinkAll(child))
		}
	}
	return err
}
