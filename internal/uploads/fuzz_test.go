package uploads

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

// An archive is refused for good, or stored within the limit, under local names and with all its contents.
func FuzzZip(f *testing.F) {
	for _, names := range [][2]string{{"home/a/file", "home/a/link"}, {"../out", "a/link"}, {"a/link/under", "a/link"}} {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for i, mode := range []fs.FileMode{0o644, fs.ModeSymlink | 0o755} {
			header := &zip.FileHeader{Name: names[i], Method: []uint16{zip.Deflate, zip.Store}[i]}
			header.SetMode(mode)
			content, err := w.CreateHeader(header)
			require.NoError(f, err)
			_, err = io.WriteString(content, "file")
			require.NoError(f, err)
		}
		require.NoError(f, w.Close())
		f.Add(archive.Bytes())
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		const limit = 1 << 16
		s := newServer(t, limit)
		if err := s.unzip(t.Context(), domain.Upload{Owner: "ann", ID: "id"}, bytes.NewReader(archive), int64(len(archive))); err != nil {
			require.NotEmpty(t, domain.KindOf(err), "a client would send it again: %v", err)
			return
		}
		for key := range s.rows.trees {
			stored, err := s.Open(t.Context(), key[0], key[1])
			require.NoError(t, err)
			var all filesync.Want
			for i, e := range stored.Tree.Entries() {
				require.True(t, i == 0 || filepath.IsLocal(e.Path), e.Path)
				if e.Kind == filesync.File {
					all.Add(stored.Tree, i)
				}
			}
			var contents bytes.Buffer
			require.NoError(t, stored.WriteContents(&contents, all, nil))
			require.EqualValues(t, all.Bytes, contents.Len())
			require.LessOrEqual(t, contents.Len(), limit)
		}
		require.Len(t, s.rows.trees, 1)
	})
}
