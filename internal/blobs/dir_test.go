package blobs

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func open(t *testing.T) *Dir {
	d, err := Open(filepath.Join(t.TempDir(), "new", "blobs"))
	require.NoError(t, err)
	return d
}

func requireEmpty(t *testing.T, d *Dir) {
	t.Helper()
	top, err := filepath.Glob(d.path + "/*")
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(d.path, tempDir)}, top)
	temp, err := os.ReadDir(top[0])
	require.NoError(t, err)
	require.Empty(t, temp)
}

func TestADeletedBlobLeavesNoFolder(t *testing.T) {
	d := open(t)
	_, err := d.Put(t.Context(), "a/b/c", strings.NewReader("0123456789"))
	require.NoError(t, err)
	info, err := os.Stat(d.path + "/a/b/c")
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	require.NoError(t, d.Delete(t.Context(), "a/b/c"))
	requireEmpty(t, d)
}

func TestFailedPutLeavesNothing(t *testing.T) {
	d := open(t)
	_, err := d.Put(t.Context(), "a/b", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(syscall.ENOSPC)))
	require.Equal(t, domain.ErrDiskFull, domain.KindOf(err))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = d.Put(ctx, "a/b", strings.NewReader("x"))
	require.ErrorIs(t, err, context.Canceled)
	requireEmpty(t, d)
}

func TestOpenClearsOnlyAbandonedFiles(t *testing.T) {
	d := open(t)
	stale := filepath.Join(d.path, tempDir, "put-1")
	require.NoError(t, os.WriteFile(stale, []byte("x"), 0o600))
	r, w := io.Pipe()
	done := make(chan error)
	go func() {
		_, err := d.Put(t.Context(), "live", r)
		done <- err
	}()
	for range 2 { // The second write returns once the first is in the file.
		_, err := w.Write([]byte("x"))
		require.NoError(t, err)
	}
	_, err := Open(d.path)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.NoError(t, <-done)
	require.NoFileExists(t, stale)
}
