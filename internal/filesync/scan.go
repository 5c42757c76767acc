package filesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/ignore"
)

// hashers is how many files are read at once.
const hashers = 4

// ScanOptions adjusts [Scan].
type ScanOptions struct {
	CacheDir string // keeps hashes between scans; with "" every file is read
	Skip     string // a folder to leave out, if it is beneath the root
	MaxBytes int64  // refuses a larger tree before reading it; 0 is no limit
}

// Source is a folder or file on this machine, ready to be sent.
type Source struct {
	Tree     *Tree
	Warnings []string

	root      string
	cacheFile string
}

// Scan lists and hashes the folder or file at root, less what [ignore] leaves
// out. Links are kept as links, but a root that is one is followed.
func Scan(ctx context.Context, root string, opts ScanOptions) (*Source, error) {
	resolved, err := filepath.Abs(root)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, domain.Errorf(domain.ErrNotFound, "%s does not exist; check the task's workdir and file_mounts", root)
	}
	if err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "cannot read %s: %v; check the task's workdir and file_mounts", root, err)
	}
	s := &scanner{root: resolved, maxBytes: opts.MaxBytes, cache: loadCache(opts.CacheDir, resolved)}
	s.skip, _ = os.Stat(opts.Skip) // What is not there need not be left out.
	if err := s.list(ctx); err != nil {
		return nil, err
	}
	if err := s.hashUnknown(ctx); err != nil {
		return nil, err
	}
	s.cache.save()
	tree, err := checkedTree(slices.DeleteFunc(s.entries, func(e Entry) bool { return e.Kind == 0 }))
	if err != nil {
		return nil, err
	}
	return &Source{Tree: tree, Warnings: s.warnings, root: resolved, cacheFile: s.cache.file}, nil
}

type scanner struct {
	root     string
	skip     fs.FileInfo
	maxBytes int64
	cache    *hashCache
	rules    *ignore.Rules

	entries  []Entry // in the tree's order; Kind is 0 for a file that vanished
	unknown  []unknownFile
	bytes    int64
	warnings []string
}

// unknownFile is a file whose hash is not in the cache.
type unknownFile struct {
	index     int
	stamp     stamp
	cacheable bool
}

func (s *scanner) list(ctx context.Context) error {
	info, err := os.Stat(s.root)
	if err != nil {
		return unreadable(s.root, err)
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return domain.Errorf(domain.ErrInvalid, "%s is neither a file nor a folder, so it cannot be uploaded", s.root)
	}
	f, err := os.Open(s.root)
	if err != nil {
		return unreadable(s.root, err)
	}
	defer f.Close()
	st, err := statusOfOpen(f)
	if err != nil {
		return unreadable(s.root, err)
	}
	if err := s.add("", st, ""); err != nil || st.kind == File {
		return err
	}
	if s.rules, err = ignore.Load(ctx, s.root); err != nil {
		return err
	}
	s.warnings = slices.Clone(s.rules.Warnings)
	return s.listFolder(ctx, f, "")
}

func (s *scanner) listFolder(ctx context.Context, dir *os.File, rel string) error {
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return unreadable(dir.Name(), err)
	}
	slices.Sort(names)
	if rel != "" && slices.Contains(names, ".git") {
		if err := s.rules.EnterRepository(ctx, rel); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := s.visit(ctx, dir, name, path.Join(rel, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // It may have just been deleted.
			return unreadable(filepath.Join(dir.Name(), name), err)
		}
	}
	return nil
}

func (s *scanner) visit(ctx context.Context, dir *os.File, name, rel string) error {
	st, err := statusIn(dir, name)
	if s.rules.Excludes(rel, st.kind == Dir) {
		return nil
	}
	if err != nil {
		return err
	}
	switch st.kind {
	case File:
		return s.add(rel, st, "")
	case Symlink:
		target, err := os.Readlink(filepath.Join(s.root, rel))
		if err != nil {
			return err
		}
		return s.add(rel, st, target)
	case Dir:
		sub, err := os.OpenFile(filepath.Join(s.root, rel), os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
		if err != nil {
			return err
		}
		defer sub.Close()
		if info, err := sub.Stat(); err != nil || os.SameFile(info, s.skip) {
			return err
		}
		if err := s.add(rel, st, ""); err != nil {
			return err
		}
		return s.listFolder(ctx, sub, rel)
	}
	s.warnings = append(s.warnings, fmt.Sprintf("skipped %q: sockets, FIFOs and devices cannot be uploaded", filepath.Join(s.root, rel)))
	return nil
}

func (s *scanner) add(rel string, st status, link string) error {
	e := Entry{Path: rel, Kind: st.kind, Mode: st.mode, ModTime: st.mtime, Link: link}
	if st.kind == File {
		e.Size = st.size
		if s.bytes += st.size; s.maxBytes > 0 && s.bytes > s.maxBytes {
			return TooLarge(s.maxBytes)
		}
		var known bool
		if e.Hash, known = s.cache.lookup(rel, st.stamp); !known {
			s.unknown = append(s.unknown, unknownFile{index: len(s.entries), stamp: st.stamp})
		}
	}
	if len(s.entries) == MaxEntries {
		return TooManyEntries()
	}
	s.entries = append(s.entries, e)
	return nil
}

func (s *scanner) hashUnknown(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(hashers, len(s.unknown)) {
		group.Go(func() error {
			buf := make([]byte, bufferSize)
			for i := taken.Add(1); i <= int64(len(s.unknown)); i = taken.Add(1) {
				if err := s.hash(ctx, &s.unknown[i-1], buf); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, u := range s.unknown {
		if e := &s.entries[u.index]; u.cacheable {
			s.cache.store(e.Path, u.stamp, e.Hash)
		}
	}
	return nil
}

func (s *scanner) hash(ctx context.Context, u *unknownFile, buf []byte) error {
	e := &s.entries[u.index]
	// Any write from here on changes a settled ctime, and so voids the record.
	safe := settled(u.stamp.ctime, time.Now())
	f, err := openListed(s.root, e)
	if errors.Is(err, fs.ErrNotExist) && e.Path != "" {
		e.Kind = 0
		return nil
	}
	if err != nil {
		return unreadable(filepath.Join(s.root, e.Path), err)
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	if e.Hash, e.Size, err = hashContent(f, e.Size, buf); ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return unreadable(f.Name(), err)
	}
	u.cacheable = safe && e.Size == u.stamp.size
	return nil
}

// openListed opens a listed file, which may have become a link or a FIFO since.
func openListed(root string, e *Entry) (*os.File, error) {
	return os.OpenFile(filepath.Join(root, e.Path), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// unreadable explains a system's error, and passes others on.
func unreadable(path string, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	return domain.Errorf(domain.ErrInvalid, "cannot read %q: %v; make it readable, or list it in a .skyignore file", path, errno)
}
