package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
)

const (
	// tempDir holds blobs that are being written. No key can name it.
	tempDir = ".tmp"
	// staleAfter is how long a temporary file must lie untouched before it
	// counts as abandoned: another process may be writing to the same folder.
	staleAfter = time.Hour
)

// Dir is a [Store] in a folder, which several machines may share.
type Dir struct {
	path string
}

// Open creates dir if need be, and clears what crashed writers left in it.
func Open(dir string) (*Dir, error) {
	d := &Dir{path: filepath.Clean(dir)}
	temp := filepath.Join(d.path, tempDir)
	if err := makeDir(temp); err != nil {
		return nil, d.explain(err)
	}
	leftovers, err := os.ReadDir(temp)
	if err != nil {
		return nil, err
	}
	for _, entry := range leftovers {
		if path := filepath.Join(temp, entry.Name()); abandoned(path) {
			_ = os.Remove(path) // The next Open tries again.
		}
	}
	return d, nil
}

// abandoned reports whether nobody is writing the temporary file at path. A
// writer locks its file just after creating it, before the first byte.
func abandoned(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return false
	}
	return time.Since(info.ModTime()) > staleAfter || info.Size() > 0 && tryLock(f) == nil
}

func tryLock(f *os.File) error {
	return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// Put implements [Store].
func (d *Dir) Put(ctx context.Context, key string, r io.Reader) (int64, error) {
	path, err := d.locate(key)
	if err != nil {
		return 0, err
	}
	f, err := os.CreateTemp(filepath.Join(d.path, tempDir), "put-")
	if err != nil {
		return 0, d.explain(err)
	}
	defer f.Close() // Sync reports what Close could.
	_ = tryLock(f)  // Where there are no locks, age alone tells that a file is abandoned.
	size, err := io.Copy(f, contextReader{ctx, r})
	if err == nil {
		err = publish(f, path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return 0, d.explain(err)
	}
	return size, nil
}

func publish(f *os.File, path string) error {
	if err := f.Sync(); err != nil {
		return err
	}
	// Delete removes folders that it empties, perhaps the one just made.
	const attempts = 100
	var err error
	for range attempts {
		if err = makeDir(filepath.Dir(path)); err == nil {
			err = os.Rename(f.Name(), path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return err
	}
	if err := durable.Sync(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) { // another process may have deleted the blob already
		return err
	}
	return nil
}

// Get implements [Store].
func (d *Dir) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	path, err := d.locate(key)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notFound(key)
	}
	if err != nil {
		return nil, err
	}
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	var r io.Reader = contextReader{ctx, f}
	if length >= 0 {
		r = io.LimitReader(r, length)
	}
	return struct {
		io.Reader
		io.Closer
	}{r, f}, nil
}

// List implements [Store].
func (d *Dir) List(ctx context.Context, folder string) ([]Info, error) {
	top, err := d.locate(folder)
	if err != nil {
		return nil, err
	}
	var found []Info
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != top {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				found = append(found, Info{Key: folder + path[len(top):], Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return ctx.Err()
	})
	return found, err
}

// Delete implements [Store].
func (d *Dir) Delete(_ context.Context, key string) error {
	path, err := d.locate(key)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for range strings.Count(key, "/") {
		path = filepath.Dir(path)
		if syscall.Rmdir(path) != nil {
			break // It holds other blobs.
		}
	}
	return nil
}

func (d *Dir) locate(key string) (string, error) {
	return filepath.Join(d.path, key), checkKey(key)
}

// String returns the folder's path.
func (d *Dir) String() string { return d.path }

func (d *Dir) explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return domain.Errorf(domain.ErrDiskFull, "the server's disk is full (%s); free some space there and try again", d.path)
	}
	return err
}

// makeDir is os.MkdirAll whose result outlasts a power cut.
func makeDir(path string) error {
	err := os.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		if err = makeDir(filepath.Dir(path)); err == nil {
			err = os.Mkdir(path, 0o700)
		}
	}
	switch {
	case err == nil:
		return durable.Sync(filepath.Dir(path))
	case errors.Is(err, fs.ErrExist):
		return nil
	}
	return fmt.Errorf("making a folder for blobs: %w", err)
}
