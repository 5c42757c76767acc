// Package filesync carries a folder or a file from the client to the server,
// and from the server to a node, sending only the contents that are missing.
//
// Both hops speak one protocol, in two stateless exchanges:
//
//	plan      sender: Tree                   receiver: Want
//	transfer  sender: Tree, Want, contents   receiver: done, or an error
//
// The contents are those of the wanted files, end to end and in the tree's
// order. [Scan] makes a sender of a path on disk, and [Target] a receiver.
package filesync

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"math"
	"slices"
	"strings"
)

const (
	// MaxEntries is the most files, folders and links in one tree.
	MaxEntries = 1_000_000
	// MaxPath is the most bytes in an entry's path or a link's target.
	MaxPath = 4096
	// maxNameBytes bounds all the paths and link targets of a tree together.
	maxNameBytes = 256 << 20
)

// Kind is the type of an [Entry]. The values are part of the stored format.
type Kind uint8

// The kinds of entry.
const (
	Dir     Kind = 1
	File    Kind = 2
	Symlink Kind = 3
)

// Hash is the SHA-256 of a file's content.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

var emptyHash Hash = sha256.Sum256(nil)

// Entry is one folder, file or symbolic link.
type Entry struct {
	Path    string // relative, with slashes, not always UTF-8; "" is the root
	Kind    Kind
	Mode    fs.FileMode // permission bits only
	ModTime int64       // nanoseconds since 1970
	Size    int64       // of a file
	Hash    Hash        // of a file
	Link    string      // the target of a link
}

// split returns the path of e's folder, and e's name in it.
func (e *Entry) split() (parent, name string) {
	i := strings.LastIndexByte(e.Path, '/')
	return e.Path[:max(i, 0)], e.Path[i+1:]
}

// Tree lists a folder and all that is in it, or a single file. It is valid by
// construction and never changes.
type Tree struct {
	entries []Entry
	size    int64
}

// NewTree sorts entries, which it keeps, and checks that they form a tree.
func NewTree(entries []Entry) (*Tree, error) {
	slices.SortFunc(entries, func(a, b Entry) int { return comparePaths(a.Path, b.Path) })
	return checkedTree(entries)
}

// Entries returns the root and then the rest, each folder directly followed by
// all that is beneath it. The caller must not change them.
func (t *Tree) Entries() []Entry { return t.entries }

// Size is the size of all the files together.
func (t *Tree) Size() int64 { return t.size }

// IsFile reports whether the tree is a single file.
func (t *Tree) IsFile() bool { return t.entries[0].Kind == File }

// ID names the tree by a hash of everything in it, in hex.
func (t *Tree) ID() string { return Hash(sha256.Sum256(t.marshal())).String() }

// Subtree returns the tree whose root is the folder or file at path, if any.
func (t *Tree) Subtree(path string) (*Tree, bool) {
	first, found := slices.BinarySearchFunc(t.entries, path, func(e Entry, path string) int {
		return comparePaths(e.Path, path)
	})
	if !found || t.entries[first].Kind == Symlink {
		return nil, false
	}
	if path == "" {
		return t, true
	}
	sub, prefix := &Tree{}, path+"/"
	for i, e := range t.entries[first:] {
		var beneath bool
		if i == 0 {
			e.Path = ""
		} else if e.Path, beneath = strings.CutPrefix(e.Path, prefix); !beneath {
			break
		}
		sub.entries = append(sub.entries, e)
		sub.size += e.Size
	}
	return sub, true
}

// comparePaths orders bytewise but for the slash, which comes first, so that
// nothing comes between a folder and its contents.
func comparePaths(a, b string) int {
	i := sharedPrefix(a, b)
	switch {
	case i == len(a) || i == len(b):
		return cmp.Compare(len(a), len(b))
	case a[i] == '/':
		return -1
	case b[i] == '/':
		return 1
	}
	return cmp.Compare(a[i], b[i])
}

func sharedPrefix(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	return i
}

func checkedTree(entries []Entry) (*Tree, error) {
	if len(entries) > MaxEntries {
		return nil, TooManyEntries()
	}
	if len(entries) == 0 || entries[0].Path != "" || entries[0].Kind == Symlink {
		return nil, malformed("its root is neither a folder nor a file")
	}
	tree := &Tree{entries: entries}
	var open []string // the folders from the root down to the latest one
	nameBytes := 0
	for i := range entries {
		e := &entries[i]
		if fault := e.fault(); fault != "" {
			return nil, malformed("%.200q %s", e.Path, fault)
		}
		if i > 0 {
			if comparePaths(entries[i-1].Path, e.Path) >= 0 {
				return nil, malformed("%.200q is repeated or out of order", e.Path)
			}
			parent, _ := e.split()
			for len(open) > 0 && open[len(open)-1] != parent {
				open = open[:len(open)-1]
			}
			if len(open) == 0 {
				return nil, malformed("%.200q is not in a folder of the list", e.Path)
			}
		}
		if e.Kind == Dir {
			open = append(open, e.Path)
		}
		if nameBytes += len(e.Path) + len(e.Link); nameBytes > maxNameBytes {
			return nil, TooManyEntries()
		}
		if e.Size > math.MaxInt64-tree.size {
			return nil, malformed("its sizes overflow")
		}
		tree.size += e.Size
	}
	return tree, nil
}

// fault says what is wrong with e by itself, if anything.
func (e *Entry) fault() string {
	_, name := e.split()
	switch {
	case len(e.Path) > MaxPath || len(e.Link) > MaxPath:
		return "is too long"
	case e.Path != "" && (e.Path[0] == '/' || name == "" || name == "." || name == ".."),
		strings.IndexByte(e.Path, 0) >= 0:
		return "is not a plain relative path"
	case e.Kind != Dir && e.Kind != File && e.Kind != Symlink:
		return "is of an unknown kind"
	case e.Mode&^fs.ModePerm != 0:
		return "has an invalid mode"
	case e.Size < 0, e.Kind != File && e.Size != 0, e.Kind == File && e.Size == 0 && e.Hash != emptyHash:
		return "has an invalid size"
	case (e.Kind == Symlink) != (e.Link != ""), strings.IndexByte(e.Link, 0) >= 0:
		return "has an invalid link target"
	}
	return ""
}
