// Package uploads keeps the files that users send to the server, until nodes
// need them. Contents are stored once for each owner, and nothing is shared
// between owners, so no one can learn of or use another's files.
//
// The blobs, under a hash of the owner's name:
//
//	trees/OWNER/ID.RANDOM          an upload's list of files
//	packs/OWNER/RANDOM             the new contents of one transfer, end to end
//	chunks/OWNER/ID/TOTAL-INDEX    a piece of an archive that is still arriving
//	chunks/OWNER/ID/refused        says that the archive is too large
//
// Blobs are written before the rows of the [Index] that name them, and deleted after.
// No key is used twice, so deleting an expired upload cannot harm one that is sent again.
package uploads

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/store"
)

const bufferSize = 256 << 10

// Blobs is what a [Store] asks of a [blobs.Store].
type Blobs interface {
	Put(ctx context.Context, key string, r io.Reader) (int64, error)
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	List(ctx context.Context, folder string) ([]blobs.Info, error)
	Delete(ctx context.Context, key string) error
}

// Limits bound what a user may upload.
type Limits struct {
	// MaxBytes is the most that the files of one upload may hold together,
	// whether or not the server has them already. 0 is no limit.
	MaxBytes int64
}

// Store holds all users' uploads. It is safe for concurrent use.
type Store struct {
	blobs    Blobs
	index    Index
	maxBytes int64
	// unpacking, by the chunks' folder, only spares work: several replicas may unpack one archive at once.
	unpacking singleflight.Group
}

// New returns the store that blobs and index make up.
func New(blobs Blobs, index Index, limits Limits) *Store {
	const unlimited = 1 << 62
	s := &Store{blobs: blobs, index: index, maxBytes: limits.MaxBytes}
	if s.maxBytes <= 0 {
		s.maxBytes = unlimited
	}
	return s
}

func blobKey(kind, owner, name string) string {
	sum := sha256.Sum256([]byte(owner))
	return kind + "/" + hex.EncodeToString(sum[:16]) + "/" + name
}

// Has reports whether owner has the upload id. Like every use, it puts off its expiry.
func (s *Store) Has(ctx context.Context, owner, id string) (bool, error) {
	_, found, err := s.index.UseUpload(ctx, owner, id)
	return found, err
}

// Plan finds the contents of tree that owner has not sent before. It wants each
// only once, however many files have it.
func (s *Store) Plan(ctx context.Context, owner string, tree *filesync.Tree) (filesync.Want, error) {
	if tree.Size() > s.maxBytes {
		return filesync.Want{}, filesync.TooLarge(s.maxBytes)
	}
	if has, err := s.Has(ctx, owner, tree.ID()); has || err != nil {
		return filesync.Want{}, err
	}
	want, _, err := s.lacking(ctx, owner, tree)
	return want, err
}

// lacking returns the contents of tree that owner does not have, and the packs that hold the others.
func (s *Store) lacking(ctx context.Context, owner string, tree *filesync.Tree) (want filesync.Want, packs []string, err error) {
	objects, err := s.locate(ctx, owner, tree.Entries())
	if err != nil {
		return filesync.Want{}, nil, err
	}
	for _, object := range objects {
		packs = append(packs, object.Pack)
	}
	slices.Sort(packs)
	for i, e := range tree.Entries() {
		if e.Size == 0 {
			continue
		}
		hash := e.Hash.String()
		if object, ok := objects[hash]; !ok {
			want.Add(tree, i)
			objects[hash] = domain.Object{Size: e.Size}
		} else if object.Size != e.Size {
			return filesync.Want{}, nil, domain.Errorf(domain.ErrInvalid, "the list of files is malformed: the size of %q does not go with its hash", e.Path)
		}
	}
	return want, slices.Compact(packs), nil
}

// locate returns, by hash, the objects that owner has for entries.
func (s *Store) locate(ctx context.Context, owner string, entries []filesync.Entry) (map[string]domain.Object, error) {
	var hashes []string
	for _, e := range entries {
		if e.Size > 0 {
			hashes = append(hashes, e.Hash.String())
		}
	}
	slices.Sort(hashes)
	objects := make(map[string]domain.Object, len(hashes))
	for batch := range slices.Chunk(slices.Compact(hashes), MaxBatch) {
		found, err := s.index.UseObjects(ctx, owner, batch)
		if err != nil {
			return nil, err
		}
		for _, object := range found {
			objects[object.Hash] = object
		}
	}
	return objects, nil
}

// Receive stores tree and the contents that Plan wanted, and returns the
// upload's id, which is the tree's. All is on disk when it returns.
func (s *Store) Receive(ctx context.Context, owner string, tree *filesync.Tree, want filesync.Want, contents io.Reader) (string, error) {
	if tree.Size() > s.maxBytes {
		return "", filesync.TooLarge(s.maxBytes)
	}
	if err := want.Check(tree); err != nil {
		return "", err
	}
	upload := domain.Upload{Owner: owner, ID: tree.ID()}
	has, err := s.Has(ctx, owner, upload.ID)
	switch {
	case err != nil:
	case has: // The sender would see a broken pipe if we stopped reading.
		_, err = io.CopyN(io.Discard, contents, want.Bytes)
	default:
		err = s.add(ctx, upload, tree, want, contents)
	}
	if err != nil {
		return "", err
	}
	return upload.ID, nil
}

// add records a new upload, of which the owner and the id are given.
func (s *Store) add(ctx context.Context, upload domain.Upload, tree *filesync.Tree, sent filesync.Want, contents io.Reader) error {
	// The sender's word for what we have is not taken.
	needed, borrowed, err := s.lacking(ctx, upload.Owner, tree)
	if err != nil {
		return err
	}
	packKey := blobKey("packs", upload.Owner, rand.Text())
	pack, objects, err := planPack(packKey, tree, sent, needed, contents)
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		_, err = io.Copy(io.Discard, pack)
	} else {
		_, err = s.blobs.Put(ctx, packKey, bufio.NewReaderSize(pack, bufferSize))
	}
	if err != nil {
		return err
	}
	var list bytes.Buffer
	treeKey := blobKey("trees", upload.Owner, upload.ID+"."+rand.Text())
	if err = tree.Encode(&list); err == nil {
		_, err = s.blobs.Put(ctx, treeKey, &list)
	}
	if err == nil {
		upload.Size, upload.CreatedAt = tree.Size(), time.Now()
		err = s.index.AddUpload(ctx, upload, treeKey, objects, borrowed)
	}
	if err != nil && len(objects) > 0 && !store.IsUnreachable(err) {
		// A commit may go through and yet report failure, so look first. One that was cut off may still be on its way.
		ctx := context.WithoutCancel(ctx)
		if has, hasErr := s.Has(ctx, upload.Owner, upload.ID); !has && hasErr == nil {
			_ = s.blobs.Delete(ctx, packKey) // The first error is the one to report.
		}
	}
	return err
}

// Snapshot uploads a folder or file that is on the server itself, with the usual
// exclusions. The caller decides whether owner may read the server's files.
func (s *Store) Snapshot(ctx context.Context, owner, serverPath string) (string, error) {
	source, err := filesync.Scan(ctx, serverPath, filesync.ScanOptions{MaxBytes: s.maxBytes})
	if err != nil {
		return "", err
	}
	upload := domain.Upload{Owner: owner, ID: source.Tree.ID()}
	if err := s.take(ctx, upload, source.Tree, source); err != nil {
		return "", err
	}
	return upload.ID, nil
}

// take plans and receives an upload whose sender is in this process.
func (s *Store) take(ctx context.Context, upload domain.Upload, tree *filesync.Tree, from filesync.Sender) error {
	if has, err := s.Has(ctx, upload.Owner, upload.ID); has || err != nil {
		return err
	}
	want, _, err := s.lacking(ctx, upload.Owner, tree)
	if err != nil {
		return err
	}
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.CloseWithError(from.WriteContents(w, want, nil))
	}()
	defer func() {
		_ = r.Close()
		<-done
	}()
	return s.add(ctx, upload, tree, want, r)
}
