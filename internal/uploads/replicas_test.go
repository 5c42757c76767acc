package uploads

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
)

// watched calls beforeGet before each read of a blob.
type watched struct {
	Blobs
	beforeGet func(key string) error
}

func (w watched) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := w.beforeGet(key); err != nil {
		return nil, err
	}
	return w.Blobs.Get(ctx, key, offset, length)
}

// replica returns a server that shares only the blobs and the rows with s. beforeGet may be nil.
func (s server) replica(beforeGet func(key string) error) server {
	files := s.blobs
	if beforeGet != nil {
		files = watched{files, beforeGet}
	}
	s.Store = New(files, s.rows, Limits{MaxBytes: s.maxBytes})
	return s
}

func halves(t *testing.T) [][]byte {
	archive := makeZip(t, zipFile("a", "content"))
	return [][]byte{archive[:len(archive)/2], archive[len(archive)/2:]}
}

func (s server) putChunk(chunks [][]byte, i int) ([]string, error) {
	return s.PutChunk(s.t.Context(), "ann", "id", i, len(chunks), bytes.NewReader(chunks[i]))
}

func (s server) requireMissing(chunks [][]byte, i int, want ...string) {
	s.t.Helper()
	missing, err := s.putChunk(chunks, i)
	require.NoError(s.t, err)
	require.Equal(s.t, want, missing)
}

func TestChunksAtManyReplicas(t *testing.T) {
	s, content := newServer(t, 0), strings.Repeat("0123456789", 1000)
	archive := makeZip(t, zipFile("a", content))
	chunks := slices.Collect(slices.Chunk(archive, len(archive)/8+1))
	var clients errgroup.Group
	for i := range 3 * len(chunks) {
		clients.Go(func() error {
			_, err := s.replica(nil).putChunk(chunks, i%len(chunks))
			return err
		})
	}
	require.NoError(t, clients.Wait())
	requireFile(t, s.deliverZipped("/a"), content)
}

func TestAnotherReplicaUnpacksFirst(t *testing.T) {
	s, chunks := newServer(t, 0), halves(t)
	s.requireMissing(chunks, 0, "part1")
	s.replica(func(string) error {
		s.requireMissing(chunks, 0)
		return nil
	}).requireMissing(chunks, 1)
	require.Equal(t, []string{"packs", "trees"}, s.blobKinds())
	requireFile(t, s.deliverZipped("/a"), "content")
}

func TestAChunkThatIsSweptWhileUnpackingIsAskedForAgain(t *testing.T) {
	s, chunks := newServer(t, 0), halves(t)
	s.requireMissing(chunks, 0, "part1")
	s.replica(func(key string) error { return s.blobs.Delete(t.Context(), key) }).requireMissing(chunks, 1, "part0")
	s.requireMissing(chunks, 0)
}

func TestChunksOutlastAnOutage(t *testing.T) {
	s, chunks := newServer(t, 0), halves(t)
	s.requireMissing(chunks, 0, "part1")
	_, err := s.replica(func(string) error { return blobs.ErrUnreachable }).putChunk(chunks, 1)
	require.ErrorIs(t, err, blobs.ErrUnreachable)
	s.requireMissing(chunks, 1)
}

func TestASlowArchiveIsNotSwept(t *testing.T) {
	s, chunks := newServer(t, 0), append(halves(t), nil)
	s.requireMissing(chunks, 0, "part1", "part2")
	s.requireMissing(chunks, 1, "part2")
	require.NoError(t, os.Chtimes(filepath.Join(s.dir, blobKey("chunks", "ann", "id/3-0")), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	s.SweepChunks(t.Context())
	s.requireMissing(chunks, 2)
}

func TestEveryReplicaRefusesAnArchivePastTheLimit(t *testing.T) {
	s := newServer(t, 10)
	for i, kind := range []domain.ErrorKind{"", domain.ErrTooLarge, domain.ErrTooLarge} {
		_, err := s.replica(nil).PutChunk(t.Context(), "ann", "id", i, 3, strings.NewReader("6bytes"))
		require.Equal(t, kind, domain.KindOf(err))
	}
	left, err := s.blobs.List(t.Context(), "chunks")
	require.NoError(t, err)
	require.Len(t, left, 1)
	require.Zero(t, left[0].Size)
}

func TestSmallFilesTakeFewReads(t *testing.T) {
	reads := 0
	s := newServer(t, 0).replica(func(string) error { reads++; return nil })
	var files []zipped
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(500) {
		files = append(files, zipFile(fmt.Sprintf("w/%03d", i), strings.Repeat(fmt.Sprintf("%03d", i), 1000)))
	}
	require.NoError(t, s.putZip("first", files...))
	require.Less(t, reads, 10, "of an archive that is not in order of name")

	for i := range files[:250] {
		files[i].content += "changed"
	}
	require.NoError(t, s.putZip("second", files...))
	reads = 0
	dest := s.deliverZipped("/w")
	require.Less(t, reads, 15, "of two packs in turn")
	for _, f := range files {
		requireFile(t, filepath.Join(dest, strings.TrimPrefix(f.name, "w/")), f.content)
	}
}

func TestChunksReadAsOneFile(t *testing.T) {
	s, whole := newServer(t, 0), make([]byte, 7*blockSize+3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(whole)
	var chunks []blobs.Info
	rest := whole
	for i, size := range []int{1, 0, 4 * blockSize, 3*blockSize + 2} {
		chunks = append(chunks, blobs.Info{Key: fmt.Sprint("c/", i), Size: int64(size)})
		_, err := s.blobs.Put(t.Context(), chunks[i].Key, bytes.NewReader(rest[:size]))
		require.NoError(t, err)
		rest = rest[size:]
	}
	rapid.Check(t, func(t *rapid.T) {
		r := &chunkReader{blockCache: blockCache{ctx: t.Context(), blobs: s.blobs, most: rapid.IntRange(1, 4).Draw(t, "most")}, chunks: chunks}
		defer r.close()
		for range 5 {
			offset := int64(max(0, rapid.IntRange(0, 8).Draw(t, "block")*blockSize+rapid.IntRange(-4, 4).Draw(t, "byte")))
			size := rapid.SampledFrom([]int{1, 5, blockSize, 3 * blockSize}).Draw(t, "size")
			want, got := make([]byte, size), make([]byte, size)
			wantN, wantErr := bytes.NewReader(whole).ReadAt(want, offset)
			n, err := r.ReadAt(got, offset)
			require.Equal(t, wantErr, err)
			require.True(t, bytes.Equal(want[:wantN], got[:n]))
		}
	})
}
