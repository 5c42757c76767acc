package uploads

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

type memoryIndex struct {
	mu      sync.Mutex
	uploads []domain.Upload
	trees   map[[2]string]string
	objects map[[2]string]domain.Object
	lookups int
	addErr  error
}

func (m *memoryIndex) UseUpload(_ context.Context, owner, id string) (string, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tree, found := m.trees[[2]string{owner, id}]
	return tree, found, nil
}

func (m *memoryIndex) UseObjects(_ context.Context, owner string, hashes []string) (found []domain.Object, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lookups++
	for _, hash := range hashes {
		if object, ok := m.objects[[2]string{owner, hash}]; ok {
			found = append(found, object)
		}
	}
	return found, nil
}

func (m *memoryIndex) AddUpload(_ context.Context, upload domain.Upload, tree string, objects []domain.Object, _ []string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.addErr != nil {
		return m.addErr
	}
	m.uploads = append(m.uploads, upload)
	m.trees[[2]string{upload.Owner, upload.ID}] = tree
	for _, object := range objects {
		m.objects[[2]string{upload.Owner, object.Hash}] = object
	}
	return nil
}

func (m *memoryIndex) ZippedUploads(_ context.Context, owner string, limit int) (found []domain.Upload, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, u := range slices.Backward(m.uploads) {
		if u.Owner == owner && u.Zipped && len(found) < limit {
			found = append(found, u)
		}
	}
	return found, nil
}

type server struct {
	*Store
	t    *testing.T
	dir  string
	rows *memoryIndex
}

func newServer(t *testing.T, maxBytes int64) server {
	dir, rows := t.TempDir(), &memoryIndex{trees: map[[2]string]string{}, objects: map[[2]string]domain.Object{}}
	b, err := blobs.Open(dir)
	require.NoError(t, err)
	return server{New(b, rows, Limits{MaxBytes: maxBytes}), t, dir, rows}
}

// blobKinds gives the top folder of each file among the blobs.
func (s server) blobKinds() (kinds []string) {
	require.NoError(s.t, fs.WalkDir(os.DirFS(s.dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			kinds = append(kinds, strings.Split(path, "/")[0])
		}
		return err
	}))
	return kinds
}

// send uploads as the CLI does, and returns the id and the bytes that travelled.
func (s server) send(owner string, source *filesync.Source) (string, int64) {
	want, err := s.Plan(s.t.Context(), owner, source.Tree)
	require.NoError(s.t, err)
	var contents bytes.Buffer
	require.NoError(s.t, source.WriteContents(&contents, want, nil))
	id, err := s.Receive(s.t.Context(), owner, source.Tree, want, &contents)
	require.NoError(s.t, err)
	return id, want.Bytes
}

// deliver puts an upload of ann's on a new node, and returns where.
func (s server) deliver(id string) string {
	stored, err := s.Open(s.t.Context(), "ann", id)
	require.NoError(s.t, err)
	target := filesync.Target{Dest: filepath.Join(s.t.TempDir(), "dest")}
	want, err := target.Plan(stored.Tree)
	require.NoError(s.t, err)
	var contents bytes.Buffer
	require.NoError(s.t, stored.WriteContents(&contents, want, nil))
	require.NoError(s.t, target.Apply(stored.Tree, want, &contents))
	return target.Dest
}

// folder writes pairs of a name and a content to dir, and scans it.
func folder(t *testing.T, dir string, pairs ...string) *filesync.Source {
	for i := 0; i < len(pairs); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, pairs[i]), []byte(pairs[i+1]), 0o644))
	}
	source, err := filesync.Scan(t.Context(), dir, filesync.ScanOptions{})
	require.NoError(t, err)
	return source
}

func requireFile(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func TestOnlyNewContentsTravel(t *testing.T) {
	s, dir := newServer(t, 0), t.TempDir()
	source := folder(t, dir, "a", "1", "b", "22", "c", "4444", "copy", "22", "empty", "")
	first, sent := s.send("ann", source)
	require.EqualValues(t, 7, sent)

	s.rows.lookups = 0
	again, sent := s.send("ann", source)
	require.Equal(t, first, again)
	require.Zero(t, sent)
	require.Zero(t, s.rows.lookups)

	_, sent = s.send("ann", folder(t, dir, "moved", "4444"))
	require.Zero(t, sent)
	source = folder(t, dir, "b", "333")
	last, sent := s.send("ann", source)
	require.EqualValues(t, 3, sent)
	require.Equal(t, []string{"packs", "packs", "trees", "trees", "trees"}, s.blobKinds())
	require.Equal(t, source.Tree.Entries()[1:], folder(t, s.deliver(last)).Tree.Entries()[1:])
	requireFile(t, s.deliver(first)+"/b", "22")
}

func TestOwnersShareNothing(t *testing.T) {
	s, ctx := newServer(t, 0), t.Context()
	source := folder(t, t.TempDir(), "secret", "12345")
	id, _ := s.send("ann", source)
	_, err := s.Open(ctx, "bob", id)
	require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
	_, err = s.Receive(ctx, "bob", source.Tree, filesync.Want{}, strings.NewReader(""))
	require.ErrorContains(t, err, "does not have")
	_, sent := s.send("bob", source)
	require.EqualValues(t, 5, sent)
}

func TestStalePlanIsStoredOnce(t *testing.T) {
	s := newServer(t, 0)
	source := folder(t, t.TempDir(), "a", "1", "b", "22", "c", "4444")
	want, err := s.Plan(t.Context(), "ann", source.Tree)
	require.NoError(t, err)
	s.send("ann", folder(t, t.TempDir(), "other", "22"))
	id, err := s.Receive(t.Context(), "ann", source.Tree, want, strings.NewReader("1224444"))
	require.NoError(t, err)
	require.EqualValues(t, 1, s.rows.objects[[2]string{"ann", source.Tree.Entries()[3].Hash.String()}].Offset)
	requireFile(t, s.deliver(id)+"/c", "4444")
}

func TestRefusedUploadKeepsNothing(t *testing.T) {
	s, ctx := newServer(t, 10), t.Context()
	tree := folder(t, t.TempDir(), "f", "right").Tree
	want, err := s.Plan(ctx, "ann", tree)
	require.NoError(t, err)
	_, err = s.Receive(ctx, "ann", tree, want, strings.NewReader("wrong"))
	require.ErrorContains(t, err, `"f" changed while`)
	_, err = s.Receive(ctx, "ann", tree, want, strings.NewReader("ri"))
	require.Error(t, err)
	require.Empty(t, domain.KindOf(err))

	dir := t.TempDir()
	large := folder(t, dir, "f", "eleven bytes").Tree
	_, planErr := s.Plan(ctx, "ann", large)
	_, receiveErr := s.Receive(ctx, "ann", large, filesync.Want{}, strings.NewReader(""))
	_, snapshotErr := s.Snapshot(ctx, "ann", dir)
	for _, err := range []error{planErr, receiveErr, snapshotErr} {
		require.Equal(t, domain.ErrTooLarge, domain.KindOf(err))
		require.Regexp(t, `\.skyignore.*api_server\.max_upload_gb`, err.Error())
	}
	require.Empty(t, s.blobKinds())

	s.rows.addErr = errors.New("database is locked")
	_, err = s.Receive(ctx, "ann", tree, want, strings.NewReader("right"))
	require.ErrorIs(t, err, s.rows.addErr)
	require.NotContains(t, s.blobKinds(), "packs")
}

func TestSnapshot(t *testing.T) {
	s, dir := newServer(t, 0), t.TempDir()
	folder(t, dir, "f", "then", "skipped", "x", ".skyignore", "skipped")
	id, err := s.Snapshot(t.Context(), "ann", dir)
	require.NoError(t, err)
	folder(t, dir, "f", "now")
	dest := s.deliver(id)
	requireFile(t, dest+"/f", "then")
	require.NoFileExists(t, dest+"/skipped")
}
