package filesync

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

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

// pass goes through a tree's entries in order, beside the folders on disk.
type pass struct {
	tree  *Tree
	next  int
	cache *hashCache
	buf   []byte
}

func (t Target) newPass(tree *Tree) pass {
	return pass{tree: tree, cache: loadCache(t.StateDir, t.Dest), buf: make([]byte, bufferSize)}
}

// take returns the index of the next entry, and moves past it.
func (p *pass) take() int {
	p.next++
	return p.next - 1
}

// nextIn returns the name of the next entry, if it is in the folder entry dir.
func (p *pass) nextIn(dir int) (string, bool) {
	if p.next == len(p.tree.entries) {
		return "", false
	}
	parent, name := p.tree.entries[p.next].split()
	return name, parent == p.tree.entries[dir].Path
}

// holds reports whether name in dir is a file with e's content.
func (p *pass) holds(dir *folder, name string, e *Entry) (status, bool) {
	st, err := statusIn(dir.file, name)
	if err != nil || st.kind != File || st.size != e.Size {
		return st, false
	}
	hash, known := p.cache.lookup(e.Path, st.stamp)
	if known || e.Size == 0 {
		return st, e.Size == 0 || hash == e.Hash
	}
	safe := settled(st.ctime, time.Now())
	f, err := dir.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return st, false
	}
	defer f.Close()
	if hash, _, err = hashContent(f, e.Size, p.buf); err == nil && safe {
		p.cache.store(e.Path, st.stamp, hash)
	}
	return st, err == nil && hash == e.Hash
}

type planner struct {
	pass
	want Want
}

// folder plans what is beneath the entry i. dir is nil if the node lacks it.
func (p *planner) folder(dir *folder, i int) {
	for name, ok := p.nextIn(i); ok; name, ok = p.nextIn(i) {
		switch child := p.take(); p.tree.entries[child].Kind {
		case File:
			p.file(dir, name, child)
		case Dir:
			var sub *folder
			if dir != nil {
				sub, _ = dir.open(name) // Apply mends or reports what is wrong with it.
			}
			p.folder(sub, child)
			if sub != nil {
				sub.close()
			}
		}
	}
}

func (p *planner) file(dir *folder, name string, i int) {
	e := &p.tree.entries[i]
	if e.Size == 0 {
		return
	}
	if dir != nil {
		if _, ok := p.holds(dir, name, e); ok {
			return
		}
	}
	p.want.Add(p.tree, i)
}

type applier struct {
	pass
	wanted   []int // those still to come in contents
	contents io.Reader
}

func (a *applier) children(dir *folder, i int) error {
	for name, ok := a.nextIn(i); ok; name, ok = a.nextIn(i) {
		var err error
		switch child := a.take(); a.tree.entries[child].Kind {
		case File:
			err = a.file(dir, name, child)
		case Symlink:
			err = inEntry(&a.tree.entries[child], dir.putLink(name, &a.tree.entries[child]))
		case Dir:
			err = a.folder(dir, name, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) folder(dir *folder, name string, i int) error {
	e := &a.tree.entries[i]
	sub, err := dir.makeFolder(name)
	if err != nil {
		return inEntry(e, err)
	}
	defer sub.close()
	if err := a.children(sub, i); err != nil {
		return err
	}
	// Last, since writing in a folder changes its time and may need its mode.
	st, err := statusOfOpen(sub.file)
	if err == nil {
		_, err = dir.setAttributes(name, st, e)
	}
	return inEntry(e, err)
}

func (a *applier) file(dir *folder, name string, i int) error {
	e := &a.tree.entries[i]
	wanted := len(a.wanted) > 0 && a.wanted[0] == i
	if wanted {
		a.wanted = a.wanted[1:]
	}
	st, current := a.holds(dir, name, e)
	if !current {
		if !wanted && e.Size > 0 {
			return fmt.Errorf("%q changed on the node during the sync", filepath.Join(dir.root.Name(), name))
		}
		inode, err := dir.putFile(name, e, e.Content(a.contents), a.buf)
		if err == nil {
			a.remember(dir, name, e, inode)
		}
		return inEntry(e, err)
	}
	if wanted { // Another agent was quicker.
		if _, err := copyWith(io.Discard, e.Content(a.contents), a.buf); err != nil {
			return err
		}
	}
	touched, err := dir.setAttributes(name, st, e)
	if touched && err == nil {
		a.remember(dir, name, e, st.inode)
	}
	return inEntry(e, err)
}

// remember records the hash of a file that was just given e's content and time.
// Its ctime is too fresh to show a later write, but its mtime would.
func (a *applier) remember(dir *folder, name string, e *Entry, inode int64) {
	st, err := statusIn(dir.file, name)
	if err == nil && st.inode == inode && st.size == e.Size && sameTime(st.mtime, e.ModTime) && settled(st.mtime, time.Now()) {
		a.cache.store(e.Path, st.stamp, e.Hash)
	}
}

// inEntry adds e's path to a system's error.
func inEntry(e *Entry, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && e.Path != "" {
		return fmt.Errorf("%q: %w", e.Path, errno)
	}
	return err
}
