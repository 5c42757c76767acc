package uploads

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

const (
	// An archive is a bomb if it unpacks to more than bombBytes and also to
	// more than bombRatio times its size.
	bombBytes = 1 << 30
	bombRatio = 200
	// maxDirectoryBytes bounds an archive's index, which is held in memory.
	maxDirectoryBytes = 192 << 20
	// maxLinkBytes bounds all the targets of an archive's links together.
	maxLinkBytes = 64 << 20
	// maxLinkSteps bounds the names passed in following one link.
	maxLinkSteps = 512
	// maxLinkHops is where Linux, too, gives up on a chain of links.
	maxLinkHops = 40
	// searchedArchives is how many of a user's archives FindZipped looks in.
	searchedArchives = 100
	// impliedTime marks a folder that is only on the way to an archive's entries.
	impliedTime = 0
	// zipPrefix and the client's upload_id make an archive's id.
	zipPrefix = "zip-"
)

// HasArchive reports whether owner has sent the whole archive uploadID. Like every use, it puts off its expiry.
func (s *Store) HasArchive(ctx context.Context, owner, uploadID string) (bool, error) {
	if !validUploadID.MatchString(uploadID) {
		return false, nil
	}
	return s.Has(ctx, owner, zipPrefix+uploadID)
}

// FindZipped makes an upload of clientPath, an absolute path on the user's own machine, from
// the archive uploadID. An older client names none, and means owner's newest that holds the path.
func (s *Store) FindZipped(ctx context.Context, owner, uploadID, clientPath string) (string, error) {
	if uploadID == "" {
		return s.findNewest(ctx, owner, clientPath)
	}
	if has, err := s.HasArchive(ctx, owner, uploadID); err != nil || !has {
		return "", cmp.Or(err, notUploaded(clientPath))
	}
	whole, err := s.Open(ctx, owner, zipPrefix+uploadID)
	if err != nil {
		return "", err
	}
	tree, ok := whole.Tree.Subtree(path.Clean("/" + clientPath)[1:])
	if !ok { // the client lists nothing of an empty folder
		if tree, err = filesync.NewTree([]filesync.Entry{{Kind: filesync.Dir, Mode: 0o755}}); err != nil {
			return "", err
		}
	}
	return s.Receive(ctx, owner, tree, filesync.Want{}, strings.NewReader(""))
}

func notUploaded(clientPath string) error {
	return domain.Errorf(domain.ErrNotFound, "%q has not been uploaded to the server; run the command again", clientPath)
}

func (s *Store) findNewest(ctx context.Context, owner, clientPath string) (string, error) {
	archives, err := s.index.ZippedUploads(ctx, owner, searchedArchives)
	if err != nil {
		return "", err
	}
	for _, archive := range archives {
		whole, err := s.Open(ctx, owner, archive.ID)
		if domain.KindOf(err) == domain.ErrNotFound {
			continue // it has just expired
		} else if err != nil {
			return "", err
		}
		tree, ok := whole.Tree.Subtree(path.Clean("/" + clientPath)[1:])
		// The client lists what is in a folder, but not the folder itself. One with
		// no listed child is only on the way to something else.
		if ok && slices.ContainsFunc(tree.Entries(), func(e filesync.Entry) bool {
			return e.ModTime != impliedTime && !strings.Contains(e.Path, "/")
		}) {
			return s.Receive(ctx, owner, tree, filesync.Want{}, strings.NewReader(""))
		}
	}
	return "", notUploaded(clientPath)
}

// unzip stores an archive as one tree, whose root is the client's "/". Nothing
// is ever extracted to the server's disk under a name from the archive.
func (s *Store) unzip(ctx context.Context, upload domain.Upload, r io.ReaderAt, size int64) error {
	directory := &budgetReader{r: r, left: maxDirectoryBytes}
	archive, err := zip.NewReader(directory, size)
	if directory.left < 0 {
		return filesync.TooManyEntries()
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // The client's links have absolute names.
		return badArchive("%v", err)
	}
	directory.lifted = true
	if err := s.checkUnpackedSize(archive, size); err != nil {
		return err
	}
	z := &zipSource{members: map[string]member{}, buf: make([]byte, bufferSize)}
	for _, file := range archive.File {
		if err := z.add(file); err != nil {
			return err
		}
	}
	if err := z.build(); err != nil {
		return err
	}
	return s.take(ctx, upload, z.tree, z)
}

// checkUnpackedSize goes by the stated sizes, to which archive/zip holds a file.
func (s *Store) checkUnpackedSize(archive *zip.Reader, packed int64) error {
	if len(archive.File) > filesync.MaxEntries {
		return filesync.TooManyEntries()
	}
	var total uint64
	for _, file := range archive.File {
		if file.UncompressedSize64 > uint64(s.maxBytes)-total {
			return filesync.TooLarge(s.maxBytes)
		}
		total += file.UncompressedSize64
	}
	if total > bombBytes && total/bombRatio > uint64(packed) {
		return domain.Errorf(domain.ErrTooLarge, "the archive unpacks to over %d times its size, like a zip bomb; "+
			"list large, mostly empty files in a .skyignore file, or launch with the aloft CLI", bombRatio)
	}
	return nil
}

// budgetReader fails after so many bytes, until its limit is lifted.
type budgetReader struct {
	r      io.ReaderAt
	left   int64
	lifted bool
}

func (b *budgetReader) ReadAt(p []byte, offset int64) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 && !b.lifted {
		return 0, zip.ErrFormat
	}
	return b.r.ReadAt(p, offset)
}

func badArchive(format string, args ...any) error {
	return domain.Errorf(domain.ErrInvalid, "the uploaded archive is not valid: %s; run the command again", fmt.Sprintf(format, args...))
}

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
