package uploads

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
