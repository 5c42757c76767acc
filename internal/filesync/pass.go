package filesync

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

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
