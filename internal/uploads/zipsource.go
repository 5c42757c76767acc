package uploads

import (
	"archive/zip"
	"crypto/sha256"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

type member struct {
	filesync.Entry
	file *zip.File
	// toFolder marks a link that the client found to lead to a folder.
	toFolder bool
}

// zipSource makes a tree of an archive, and sends its contents.
type zipSource struct {
	members   map[string]member
	tree      *filesync.Tree
	buf       []byte
	linkBytes int
}

func (z *zipSource) add(file *zip.File) error {
	if len(file.Name) > filesync.MaxPath || slices.Contains(strings.Split(file.Name, "/"), "..") {
		return badArchive("the name %.200q is too long or leaves the archive's folder", file.Name)
	}
	mode := file.Mode()
	m := member{file: file, Entry: filesync.Entry{
		Path: path.Clean("/" + file.Name)[1:], Mode: mode.Perm(), ModTime: max(file.Modified.UnixNano(), impliedTime+1)}}
	var err error
	switch {
	case mode&fs.ModeSymlink != 0:
		// The client ends such a name with a slash if it leads to a folder,
		// and archive/zip would then refuse to read its target.
		m.Kind, m.toFolder = filesync.Symlink, mode.IsDir()
		file.Name = m.Path
		var target strings.Builder
		if file.UncompressedSize64 <= filesync.MaxPath {
			err = z.read(&target, file)
		}
		m.Link = target.String()
		if z.linkBytes += len(m.Link); z.linkBytes > maxLinkBytes {
			return filesync.TooManyEntries()
		}
	case mode.IsDir():
		m.Kind = filesync.Dir
	case mode.IsRegular():
		sum := sha256.New()
		err = z.read(sum, file)
		m.Kind, m.Size, m.Hash = filesync.File, int64(file.UncompressedSize64), filesync.Hash(sum.Sum(nil))
	default:
		return nil // a device or the like
	}
	if err != nil {
		return badArchive("%.200q: %v", m.Path, err)
	}
	// Names repeat where mounts overlap. A link that is itself mounted also
	// comes as what it leads to, which serves both mounts.
	if old, ok := z.members[m.Path]; !ok || m.Kind != filesync.Symlink || old.Kind == filesync.Symlink {
		z.members[m.Path] = m
	}
	return nil
}

func (z *zipSource) read(w io.Writer, file *zip.File) error {
	r, err := file.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.CopyBuffer(w, r, z.buf)
	return err
}

func (z *zipSource) build() error {
	for _, m := range z.members {
		if m.Kind == filesync.Symlink && z.escapes(m.Entry) {
			return domain.Errorf(domain.ErrInvalid, "the link %.200q leads out of the uploaded files, to %.200q; "+
				"remove it, or list it in a .skyignore file", "/"+m.Path, m.Link)
		}
	}
	for _, name := range slices.Collect(maps.Keys(z.members)) {
		if err := z.addParents(name); err != nil {
			return err
		}
	}
	entries := make([]filesync.Entry, 0, len(z.members))
	for _, m := range z.members {
		entries = append(entries, m.Entry)
	}
	var err error
	z.tree, err = filesync.NewTree(entries)
	return err
}

func (z *zipSource) addParents(name string) error {
	for name != "" {
		name = name[:max(strings.LastIndexByte(name, '/'), 0)]
		parent, listed := z.members[name]
		folder := filesync.Entry{Path: name, Kind: filesync.Dir, Mode: 0o755, ModTime: impliedTime}
		switch {
		case parent.toFolder:
			// A workdir that is a link comes as the link, with its files beneath.
			folder.ModTime = parent.ModTime
		case listed:
			return nil // NewTree refuses it unless it is a folder.
		case len(z.members) >= filesync.MaxEntries:
			return filesync.TooManyEntries()
		}
		z.members[name] = member{Entry: folder}
	}
	return nil
}

// escapes reports whether following link, and any links on its way, climbs
// above the archive's root, or takes too long to tell. The client makes all
// targets relative.
func (z *zipSource) escapes(link filesync.Entry) bool {
	at, rest := path.Dir("/" + link.Path)[1:], []string{path.Base(link.Path)}
	for hops, steps := 0, 0; len(rest) > 0 && hops <= maxLinkHops; steps++ {
		step := rest[0]
		rest = rest[1:]
		if step == ".." && at == "" || steps > maxLinkSteps {
			return true
		}
		next := path.Join("/", at, step)[1:]
		m := z.members[next]
		if m.Kind != filesync.Symlink {
			at = next
			continue
		}
		if path.IsAbs(m.Link) {
			return true
		}
		rest = append(strings.Split(m.Link, "/"), rest...)
		hops++
	}
	return false
}

// WriteContents implements [filesync.Sender].
func (z *zipSource) WriteContents(w io.Writer, want filesync.Want, progress func(n int64)) error {
	out := filesync.NewContentsWriter(w, progress)
	for _, i := range want.Entries {
		if err := z.read(out, z.members[z.tree.Entries()[i].Path].file); err != nil {
			return err
		}
	}
	return out.Flush()
}
