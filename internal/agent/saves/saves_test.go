package saves

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/bucket/buckettest"
)

type node struct {
	*Keeper
	t *testing.T
}

func keeper(t *testing.T, s *buckettest.Server, disk string, task, attempt, rank int) node {
	id := agentapi.AttemptID{Key: "job", TaskIndex: task, Attempt: attempt}
	folder := lasting.Open(agentapi.Config{Lasting: disk}, id)
	_, err := folder.ClaimSaving()
	require.NoError(t, err)
	return node{New(bucket.Open(s.Access("runs"), bucket.Options{}), folder, id, rank, time.Hour), t}
}

func begin(t *testing.T, s *buckettest.Server, disk string, attempt, rank int) node {
	n := keeper(t, s, disk, 0, attempt, rank)
	require.NoError(t, n.Restore(t.Context(), 0, io.Discard))
	return n
}

func (n node) path(name string) string { return filepath.Join(n.folder.Checkpoints(), name) }

// write gives each version a time of its own, whatever the clock's grain.
func (n node) write(name, content string) {
	at := time.Now()
	if info, err := os.Stat(n.path(name)); err == nil {
		at = info.ModTime().Add(time.Second)
	}
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o755))
	require.NoError(n.t, os.WriteFile(n.path(name), []byte(content), 0o644))
	require.NoError(n.t, os.Chtimes(n.path(name), at, at))
}

func (n node) save() bool {
	news, err := n.Save(n.t.Context())
	require.NoError(n.t, err)
	return news
}

// holds returns the folder's files, as NAME=CONTENT.
func (n node) holds() (files []string) {
	root := os.DirFS(n.path(""))
	require.NoError(n.t, fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var content []byte
			content, err = fs.ReadFile(root, path)
			files = append(files, path+"="+string(content))
		}
		return err
	}))
	return files
}

func TestTheNextAttemptGetsTheLastSaveAndTheBucketKeepsNoMore(t *testing.T) {
	s := buckettest.Start(t)
	first := begin(t, s, t.TempDir(), 1, 0)
	first.write("1/w", "old")
	first.write("empty", "")
	require.True(t, first.save())
	first.write("2/w", "new")
	require.NoError(t, os.RemoveAll(first.path("1")))
	require.NoError(t, os.Symlink("2/w", first.path("latest")))
	require.True(t, first.save())
	require.False(t, first.save())
	require.Len(t, s.Keys("/data/"), 1)

	second := begin(t, s, t.TempDir(), 2, 0)
	require.Equal(t, []string{"2/w=new", "empty=", "latest=new"}, second.holds())
	require.False(t, second.save(), "what was restored is not uploaded again")
	second.write("2/w", "newer")
	second.save()
	require.Len(t, s.Keys("/data/"), 1)
	require.Equal(t, []string{"runs/job/0/saves/2-0"}, s.Keys("/saves/"))

	next := keeper(t, s, t.TempDir(), 1, 1, 0)
	require.NoError(t, next.Restore(t.Context(), 1, io.Discard))
	require.FileExists(t, next.path("../0/2/w"), "a pipeline's next task")
}

func TestASaveThatFailsLeavesTheOneBefore(t *testing.T) {
	s := buckettest.Start(t)
	n := begin(t, s, t.TempDir(), 1, 0)
	n.write("a", "1")
	n.write("b", "1")
	n.save()
	n.write("a", "2")
	n.write("b", "2")
	s.Before(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/saves/") {
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		return false
	})
	_, err := n.Save(t.Context())
	require.Error(t, err)
	warned := make(chan error, 1)
	n.Start(nil, func(err error) { warned <- err })
	n.Hurry()
	require.ErrorContains(t, <-warned, "may not write")
	n.Finish(t.Context(), io.Discard)
	s.Before(nil)
	require.Equal(t, []string{"a=1", "b=1"}, begin(t, s, t.TempDir(), 2, 0).holds())
}

// once runs f during the first upload of a key that holds part.
func once(s *buckettest.Server, part string, f func()) {
	do := sync.OnceFunc(func() { s.Before(nil); f() })
	s.Before(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, part) {
			do()
		}
		return false
	})
}

func TestAFileThatChangesDuringASave(t *testing.T) {
	for during, want := range map[string]string{"12345": "123", "abc": "abc", "a": "a", "abcde": "abcde"} {
		s := buckettest.Start(t)
		n := begin(t, s, t.TempDir(), 1, 0)
		n.write("f", "123")
		once(s, "/data/", func() { n.write("f", during) })
		n.save()
		require.Len(t, s.Keys("/data/"), 1)
		require.Equal(t, []string{"f=" + want}, begin(t, s, t.TempDir(), 2, 0).holds())
	}
}

func TestAnOldAttemptHarmsNothing(t *testing.T) {
	s := buckettest.Start(t)
	old := begin(t, s, t.TempDir(), 1, 0)
	old.write("f", "1")
	old.save()
	old.write("f", "late")
	once(s, "/saves/", func() { // the next one begins, and saves, at the worst moment
		next := begin(t, s, t.TempDir(), 2, 0)
		next.write("g", "2")
		next.save()
	})
	_, err := old.Save(t.Context())
	require.ErrorIs(t, err, lasting.ErrSuperseded)
	require.Equal(t, []string{"f=1", "g=2"}, begin(t, s, t.TempDir(), 3, 0).holds())
	require.ErrorIs(t, keeper(t, s, t.TempDir(), 0, 2, 1).Restore(t.Context(), 0, io.Discard), lasting.ErrSuperseded)

	told := make(chan struct{})
	old.Start(func() { close(told) }, func(error) {})
	old.Hurry()
	<-told
}

func TestADiskIsKeptOnlyIfItIsNewerThanTheBucket(t *testing.T) {
	s, home := buckettest.Start(t), t.TempDir()
	n := begin(t, s, home, 1, 0)
	n.write("f", "1")
	n.save()
	n.write("unsaved", "x")
	require.Equal(t, []string{"f=1", "unsaved=x"}, begin(t, s, home, 2, 0).holds())

	away := begin(t, s, t.TempDir(), 3, 0)
	away.write("f", "3")
	away.save()
	require.Equal(t, []string{"f=3"}, begin(t, s, home, 4, 0).holds())
}

func TestAPurgedDiskDoesNotReplaceTheSave(t *testing.T) {
	s, home := buckettest.Start(t), t.TempDir()
	n := begin(t, s, home, 1, 0)
	n.write("f", "1")
	n.save()
	require.NoError(t, os.RemoveAll(n.path("")))
	require.Equal(t, []string{"f=1"}, begin(t, s, home, 2, 0).holds())
}

func TestAListIsNotAbandonedOnItsWay(t *testing.T) {
	s := buckettest.Start(t)
	n := begin(t, s, t.TempDir(), 1, 0)
	n.write("f", "1")
	once(s, "/saves/", n.Stop)
	_, _ = n.Save(n.stopped) // what follows the list is cut short
	require.Contains(t, n.saved, "f")
}

func TestNodesWithADiskEachAreJoined(t *testing.T) {
	s := buckettest.Start(t)
	a, b := begin(t, s, t.TempDir(), 1, 0), begin(t, s, t.TempDir(), 1, 1)
	a.write("a1", "a")
	b.write("b1", "b")
	a.save()
	b.save()

	a, b = begin(t, s, t.TempDir(), 2, 0), begin(t, s, t.TempDir(), 2, 1)
	require.Equal(t, []string{"a1=a", "b1=b"}, a.holds())
	require.NoError(t, os.Rename(b.path("b1"), b.path("b2")))
	a.write("a1", "A")
	a.save()
	b.save()
	require.Equal(t, []string{"a1=A", "b2=b"}, begin(t, s, t.TempDir(), 3, 0).holds())
}

func TestADamagedContentIsNoticed(t *testing.T) {
	s := buckettest.Start(t)
	n := begin(t, s, t.TempDir(), 1, 0)
	n.write("f", "1")
	n.save()
	s.Put(s.Keys("/data/")[0], "2")
	require.ErrorContains(t, keeper(t, s, t.TempDir(), 0, 2, 0).Restore(t.Context(), 0, io.Discard), "damaged")
}
