package uploads

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
)

type zipped struct {
	name    string
	mode    uint32 // as in stat
	content string
	claimed uint64 // a false size; 0 for the true one
}

func zipFile(name, content string) zipped {
	return zipped{name: name, mode: 0o100750, content: content}
}
func zipDir(name string) zipped          { return zipped{name: name + "/", mode: 0o40755} }
func zipLink(name, target string) zipped { return zipped{name: name, mode: 0o120755, content: target} }

// makeZip writes entries as SkyPilot's client does. That includes content under
// a name with a final slash, which archive/zip has to be tricked into.
func makeZip(t *testing.T, entries ...zipped) []byte {
	const slash = "<SLASH>"
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for _, e := range entries {
		if e.content != "" && strings.HasSuffix(e.name, "/") {
			e.name = strings.TrimSuffix(e.name, "/") + slash
		}
		size := uint64(len(e.content))
		f, err := w.CreateRaw(&zip.FileHeader{Name: e.name, CreatorVersion: 3 << 8, ExternalAttrs: e.mode << 16,
			CRC32: crc32.ChecksumIEEE([]byte(e.content)), CompressedSize64: size, UncompressedSize64: max(size, e.claimed)})
		require.NoError(t, err)
		_, err = f.Write([]byte(e.content))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return bytes.ReplaceAll(b.Bytes(), []byte(slash), []byte(strings.Repeat("/", len(slash))))
}

func (s server) putZip(id string, entries ...zipped) error {
	missing, err := s.PutChunk(s.t.Context(), "ann", id, 0, 1, bytes.NewReader(makeZip(s.t, entries...)))
	require.Empty(s.t, missing)
	return err
}

func (s server) deliverZipped(clientPath string) string {
	id, err := s.FindZipped(s.t.Context(), "ann", "", clientPath)
	require.NoError(s.t, err)
	return s.deliver(id)
}

func TestArchiveOfSkyPilotsClient(t *testing.T) {
	s := newServer(t, 0)
	require.NoError(t, s.putZip("sky-2026-01-02-03-04-05-678901-0a1b2c3d",
		zipDir("home/ann/proj/empty"), zipFile("home/ann/proj/run.sh", "echo"),
		zipFile("home/ann/proj/run.sh", "echo"), zipLink("/home/ann/proj/to-dir/", "empty"),
		zipLink("/home/ann/proj/python", "../../../usr/bin/python3"), zipLink("/home/ann/proj/loop", "loop"),
		zipLink("/home/ann/via/", "elsewhere"), zipFile("home/ann/via/f", "through a link"), zipFile("etc/one", "1")))

	dest := s.deliverZipped("/home/ann/proj/")
	requireFile(t, dest+"/run.sh", "echo")
	require.DirExists(t, dest+"/empty")
	info, err := os.Stat(dest + "/run.sh")
	require.NoError(t, err)
	require.EqualValues(t, 0o750, info.Mode())
	for name, want := range map[string]string{"/to-dir": "empty", "/python": "../../../usr/bin/python3"} {
		target, err := os.Readlink(dest + name)
		require.NoError(t, err)
		require.Equal(t, want, target)
	}
	requireFile(t, s.deliverZipped("/home/ann/via")+"/f", "through a link")

	// The newer archive only passes through the workdir, and so does not hold it.
	require.NoError(t, s.putZip("newer", zipFile("etc/one", "2"), zipFile("home/ann/proj/data/other", "")))
	requireFile(t, s.deliverZipped("/etc/one"), "2")
	requireFile(t, s.deliverZipped("/home/ann/proj")+"/run.sh", "echo")
	for owner, path := range map[string]string{"ann": "/home", "bob": "/etc/one"} {
		_, err = s.FindZipped(t.Context(), owner, "", path)
		require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
	}
}

func TestChunksInAnyOrder(t *testing.T) {
	s, content := newServer(t, 0), strings.Repeat(rand.Text(), 1000)
	archive := makeZip(t, zipFile("a", content), zipFile("b", "last"))
	chunks := slices.Collect(slices.Chunk(archive, len(archive)/8+1))
	put := func(i int) ([]string, error) {
		return s.PutChunk(t.Context(), "ann", "id", i, len(chunks), bytes.NewReader(chunks[i]))
	}
	for range 2 {
		missing, err := put(2)
		require.NoError(t, err)
		require.Equal(t, []string{"part0", "part1", "part3", "part4", "part5", "part6", "part7"}, missing)
	}
	_, err := s.PutChunk(t.Context(), "ann", "id", 0, 3, strings.NewReader(""))
	require.ErrorContains(t, err, "total_chunks differs")

	var clients errgroup.Group
	for i := range 2 * len(chunks) {
		clients.Go(func() error {
			_, err := put(i % len(chunks))
			return err
		})
	}
	require.NoError(t, clients.Wait())
	missing, err := put(5)
	require.NoError(t, err)
	require.Empty(t, missing)
	require.Equal(t, []string{"packs", "trees"}, s.blobKinds())
	requireFile(t, s.deliverZipped("/a"), content)
}

func TestRefusedArchiveKeepsNothing(t *testing.T) {
	s, good := newServer(t, 4<<30), zipFile("w/good", "x")
	for want, entries := range map[string][]zipped{
		"leaves the archive":        {good, zipFile("w/../../x", "x")},
		`to "/etc"`:                 {good, zipLink("w/l/", "/etc"), zipFile("w/l/x", "x")},
		`to "../../x"`:              {good, zipLink("w/l", "../../x")},
		`to "up/.."`:                {good, zipLink("w/up", ".."), zipLink("w/l", "up/..")},
		"not in a folder":           {good, zipLink("w/l", "good"), zipFile("w/l/x", "x")},
		"zip bomb":                  {good, {name: "w/z", content: "x", claimed: 2 << 30}},
		"api_server.max_upload_gb":  {good, {name: "w/z", content: "x", claimed: 5 << 30}},
		"unexpected EOF":            {good, {name: "w/z", content: "x", claimed: 2}},
		"neither a folder nor a fi": {},
	} {
		err := s.putZip("id", entries...)
		require.ErrorContains(t, err, want)
		require.NotEmpty(t, domain.KindOf(err))
	}
	_, err := s.PutChunk(t.Context(), "ann", "id", 0, 1, strings.NewReader("not a zip"))
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	for _, id := range []string{"", "../x", "a/b", "a\n", strings.Repeat("a", 101)} {
		require.ErrorContains(t, s.putZip(id, good), "invalid upload_id")
	}
	for _, at := range [][2]int{{-1, 1}, {1, 1}, {0, 0}, {0, maxChunks + 1}} {
		_, err := s.PutChunk(t.Context(), "ann", "id", at[0], at[1], strings.NewReader(""))
		require.ErrorContains(t, err, "invalid chunk")
	}
	require.Empty(t, s.blobKinds())
	require.Empty(t, s.rows.uploads)
}

func TestAbandonedChunksAreSwept(t *testing.T) {
	s := newServer(t, 0)
	_, err := s.PutChunk(t.Context(), "ann", "old", 0, 2, strings.NewReader("x"))
	require.NoError(t, err)
	require.NoError(t, filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, time.Time{}, time.Now().Add(-2*abandonedAfter))
	}))
	require.NoError(t, s.putZip("new", zipDir("w")))
	require.Equal(t, []string{"trees"}, s.blobKinds())
}
