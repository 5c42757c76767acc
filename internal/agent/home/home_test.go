package home

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func names(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func TestRefreshFollowsTheLoginHome(t *testing.T) {
	h := Home{Dir: t.TempDir(), Login: t.TempDir()}
	for _, name := range []string{"old", "sky_logs", "sky_workdir/theirs"} {
		require.NoError(t, os.MkdirAll(filepath.Join(h.Login, name), 0o755))
	}
	require.NoError(t, h.Refresh(t.Context()))
	require.NoError(t, os.Symlink(filepath.Join(h.Login, "old"), filepath.Join(h.Dir, "tasks-own")))
	require.NoError(t, os.Rename(filepath.Join(h.Login, "old"), filepath.Join(h.Login, "new")))
	require.NoError(t, h.Refresh(t.Context()))
	require.Equal(t, []string{".aloft", "new", "sky_workdir", "tasks-own"}, names(t, h.Dir))
	require.Empty(t, names(t, h.Workdir()))
}

func TestNothingIsLinkedWithoutASeparateLoginHome(t *testing.T) {
	dir := t.TempDir()
	for _, login := range []string{"", dir} {
		require.NoError(t, Home{Dir: dir, Login: login}.Refresh(t.Context()))
		require.Equal(t, []string{"sky_workdir"}, names(t, dir))
	}
}

func TestAgentsShareAHome(t *testing.T) {
	h := Home{Dir: t.TempDir(), Login: t.TempDir()}
	require.NoError(t, os.MkdirAll(filepath.Join(h.Login, "a/b/theirs"), 0o755))
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			assert.NoError(t, h.Refresh(t.Context()))
			assert.NoError(t, h.detach(t.Context(), filepath.Join(h.Dir, "a/b", strconv.Itoa(i)), true))
		})
	}
	wg.Wait()
	require.Equal(t, []string{"0", "1", "2", "3", "theirs"}, names(t, filepath.Join(h.Dir, "a/b")))
	require.Equal(t, []string{"theirs"}, names(t, filepath.Join(h.Login, "a/b")))
}
