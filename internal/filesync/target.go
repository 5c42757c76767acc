package filesync

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/domain"
)

// Target is where a node keeps a tree. Its methods may be repeated, and may run
// in several processes at once.
type Target struct {
	// Dest is the absolute path of the tree's root. It may be a link to a folder.
	Dest string
	// StateDir keeps hashes, so that unchanged files need not be read. One
	// serves any number of targets.
	StateDir string
}

// Plan finds the files whose contents are not at Dest. It changes nothing there.
func (t Target) Plan(tree *Tree) (Want, error) {
	if err := t.check(tree); err != nil {
		return Want{}, err
	}
	p := &planner{pass: t.newPass(tree)}
	defer p.cache.save()
	top, err := openTop(t.top(tree))
	if err == nil {
		defer top.close()
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return Want{}, t.explain(err)
	}
	if tree.IsFile() {
		p.file(top, filepath.Base(t.Dest), 0)
	} else {
		p.folder(top, p.take())
	}
	return p.want, nil
}

// Apply makes Dest hold tree, given the contents that Plan wanted. What is not
// in the tree stays. Each file appears whole or not at all. If a file that was
// not wanted has changed since, the error is a passing one: plan again.
func (t Target) Apply(tree *Tree, want Want, contents io.Reader) error {
	if err := want.Check(tree); err != nil {
		return err
	}
	if err := t.check(tree); err != nil {
		return err
	}
	if err := t.makeTop(tree); err != nil {
		return t.explain(err)
	}
	top, err := openTop(t.top(tree))
	if err != nil {
		return t.explain(err)
	}
	defer top.close()
	a := &applier{pass: t.newPass(tree), wanted: want.Entries,
		contents: bufio.NewReaderSize(io.LimitReader(contents, want.Bytes), bufferSize)}
	defer a.cache.save()
	if tree.IsFile() {
		return t.explain(a.file(top, filepath.Base(t.Dest), 0))
	}
	return t.explain(a.children(top, a.take()))
}

// top is the outermost folder that receives entries.
func (t Target) top(tree *Tree) string {
	if tree.IsFile() {
		return filepath.Dir(filepath.Clean(t.Dest))
	}
	return filepath.Clean(t.Dest)
}

// check refuses a hopeless Dest before any contents travel.
func (t Target) check(tree *Tree) error {
	if !filepath.IsAbs(t.Dest) {
		return domain.Errorf(domain.ErrInvalid, "the destination %q is not an absolute path", t.Dest)
	}
	if tree.IsFile() {
		if names, _ := os.ReadDir(t.Dest); len(names) > 0 {
			return domain.Errorf(domain.ErrInvalid, "cannot put a file at %s, which is a folder on the node; "+
				"end the destination with the file's name", t.Dest)
		}
	}
	for path := t.top(tree); ; path = filepath.Dir(path) {
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && path != "/":
			continue
		case err != nil:
		case info.IsDir():
			err = unix.Access(path, unix.W_OK|unix.X_OK)
		case path == filepath.Clean(t.Dest):
			continue // A file gives way to the folder.
		default:
			err = syscall.ENOTDIR
		}
		return t.explain(err)
	}
}

func (t Target) makeTop(tree *Tree) error {
	top, mode := t.top(tree), fs.FileMode(0o777)
	if info, err := os.Stat(top); err == nil && info.IsDir() {
		return nil
	} else if err == nil {
		_ = syscall.Unlink(top) // If it stays, Mkdir and what follows say so.
	}
	if !tree.IsFile() {
		// Later syncs leave this mode alone, so it must let them write.
		mode = tree.entries[0].Mode | 0o700
	}
	err := os.MkdirAll(filepath.Dir(top), 0o777)
	if err == nil {
		err = os.Mkdir(top, mode)
	}
	if errors.Is(err, fs.ErrExist) {
		if _, err = os.Stat(top); err == nil {
			return nil // Another agent made it.
		}
	}
	if errors.Is(err, fs.ErrNotExist) { // a dangling link, or a file system such as /proc
		return t.refuse(err)
	}
	return err
}

// explain tells what the user must mend from passing faults.
func (t Target) explain(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOSPC, syscall.EDQUOT:
		return domain.Errorf(domain.ErrDiskFull, "no room for %s on the node: %v; "+
			"free some space there, or list large files in a .skyignore file", t.Dest, errno)
	case syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.ENOTDIR, syscall.ELOOP, syscall.EBUSY:
		return t.refuse(err)
	case syscall.ENAMETOOLONG, syscall.EILSEQ, syscall.EINVAL, syscall.EFBIG, syscall.EOPNOTSUPP:
		return domain.Errorf(domain.ErrInvalid, "the node's file system at %s cannot hold a file: %v; "+
			"rename it, or list it in a .skyignore file", t.Dest, err)
	}
	return err
}

func (t Target) refuse(cause error) error {
	return domain.Errorf(domain.ErrInvalid, "cannot write to %s on the node: %v; mount it under ~/ instead", t.Dest, cause)
}
