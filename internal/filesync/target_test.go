package filesync

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

func newTarget(t testing.TB) Target {
	base := t.TempDir()
	t.Cleanup(func() { require.NoError(t, RemoveAll(base)) })
	return Target{Dest: base + "/home/dest", StateDir: base + "/state"}
}

func deliver(target Target, tree *Tree, from Sender) (Want, error) {
	want, err := target.Plan(tree)
	if err != nil {
		return want, err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(from.WriteContents(w, want, nil)) }()
	return want, target.Apply(tree, want, r)
}

// resync returns how many bytes travelled.
func resync(t testing.TB, root string, opts ScanOptions, target Target) int64 {
	t.Helper()
	source := scan(t, root, opts)
	want, err := deliver(target, source.Tree, source)
	require.NoError(t, err)
	return want.Bytes
}

func read(t *testing.T, path string) string {
	t.Helper()
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(b)
}

func TestAnyTreeOverAnyOtherFromSeveralAgents(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		target := newTarget(t)
		outside := filepath.Join(filepath.Dir(target.Dest), "outside")
		require.NoError(rt, os.MkdirAll(outside, 0o755))
		for range 2 {
			m := drawTree(rt)
			var agents errgroup.Group
			for range rapid.IntRange(1, 3).Draw(rt, "agents") {
				agents.Go(func() error {
					_, err := deliver(target, m.tree, m)
					return err
				})
			}
			require.NoError(rt, agents.Wait())

			found := map[string]Entry{}
			for _, e := range scan(t, target.Dest, ScanOptions{}).Tree.entries {
				require.NotContains(rt, e.Path, tempPrefix)
				if e.Kind == Symlink {
					e.Mode = 0
				}
				found[e.Path] = e
			}
			for _, e := range m.tree.entries[1:] {
				require.Equal(rt, e, found[e.Path])
			}
			again, err := target.Plan(m.tree)
			require.NoError(rt, err)
			require.Zero(rt, again)
		}
		leaked, err := os.ReadDir(outside)
		require.NoError(rt, err)
		require.Empty(rt, leaked)
	})
}

func TestSecondSync(t *testing.T) {
	root, target := t.TempDir(), newTarget(t)
	write(t, root, "edited", "1", "removed", "22", "same", "4444", "d/new", "88888888", "old", "", "was-dir/f", "")
	require.NoError(t, os.MkdirAll(target.Dest, 0o700))
	require.EqualValues(t, 15, resync(t, root, ScanOptions{}, target))
	require.Zero(t, resync(t, root, ScanOptions{}, target))

	write(t, target.Dest, "edited", "X", "result", "mine", "was-dir/result", "mine too")
	require.NoError(t, os.Remove(target.Dest+"/removed"))
	require.NoError(t, os.Remove(root+"/old"))
	require.NoError(t, os.RemoveAll(root+"/was-dir"))
	write(t, root, "d/new", "99999999", "was-dir", "")
	require.NoError(t, os.Chmod(root+"/same", 0o700))
	require.EqualValues(t, 11, resync(t, root, ScanOptions{}, target))

	for name, content := range map[string]string{"edited": "1", "removed": "22", "d/new": "99999999", "result": "mine", "old": "", "was-dir": ""} {
		require.Equal(t, content, read(t, filepath.Join(target.Dest, name)))
	}
	aside, err := filepath.Glob(target.Dest + "/was-dir" + asideInfix + "*/result")
	require.NoError(t, err)
	require.Len(t, aside, 1)
	for _, path := range []string{target.Dest, target.Dest + "/same"} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.EqualValues(t, 0o700, info.Mode().Perm(), path)
	}
}

func TestSingleFile(t *testing.T) {
	root, target := t.TempDir(), newTarget(t)
	write(t, root, "f", "hello")
	require.EqualValues(t, 5, resync(t, root+"/f", ScanOptions{}, target))
	require.Zero(t, resync(t, root+"/f", ScanOptions{}, target))
	require.Equal(t, "hello", read(t, target.Dest))

	resync(t, root, ScanOptions{}, target)
	require.Equal(t, "hello", read(t, target.Dest+"/f"))
	_, err := target.Plan(scan(t, root+"/f", ScanOptions{}).Tree)
	require.ErrorContains(t, err, "which is a folder")
}

func TestNameThatIsNotUTF8(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("APFS has no such names")
	}
	root, target := t.TempDir(), newTarget(t)
	write(t, root, "caf\xe9/\xff", "x")
	require.NoError(t, os.Chmod(root+"/caf\xe9", 0o555))
	resync(t, root, ScanOptions{}, target)
	require.Equal(t, "x", read(t, target.Dest+"/caf\xe9/\xff"))
	require.NoError(t, RemoveAll(root))
}

func TestBadContentsLeaveTheOldFile(t *testing.T) {
	target := newTarget(t)
	write(t, target.Dest, "f", "old")
	tree, err := NewTree([]Entry{{Kind: Dir}, fileEntry("f", "new")})
	require.NoError(t, err)
	for kind, contents := range map[domain.ErrorKind]io.Reader{
		domain.ErrInvalid:  strings.NewReader("bad"),
		domain.ErrDiskFull: iotest.ErrReader(syscall.ENOSPC),
		"":                 strings.NewReader("ne"),
	} {
		err := target.Apply(tree, Want{[]int{1}, 3}, contents)
		require.Error(t, err)
		require.Equal(t, kind, domain.KindOf(err))
		require.Equal(t, []string{"f"}, files(scan(t, target.Dest, ScanOptions{})))
		require.Equal(t, "old", read(t, target.Dest+"/f"))
	}
	require.ErrorContains(t, target.Apply(tree, Want{}, strings.NewReader("")), "changed on the node")
}

func TestDestThatCannotBeWritten(t *testing.T) {
	root, base := t.TempDir(), t.TempDir()
	touch(t, root, "f")
	touch(t, base, "file")
	require.NoError(t, os.Mkdir(base+"/locked", 0o555))
	require.NoError(t, os.Symlink("nowhere", base+"/dangling"))
	dests := []string{"/file/x", "/dangling"}
	if os.Geteuid() != 0 {
		dests = append(dests, "/locked", "/locked/a/b")
	}
	source := scan(t, root, ScanOptions{})
	for _, dest := range dests {
		_, err := deliver(Target{Dest: base + dest}, source.Tree, source)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err), dest)
		require.ErrorContains(t, err, "mount it under ~/ instead")
	}
}

func TestHugeFileTakesLittleMemory(t *testing.T) {
	const size = 64 << 20
	root, target := t.TempDir(), newTarget(t)
	touch(t, root, "f")
	require.NoError(t, os.Truncate(root+"/f", size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.EqualValues(t, size, resync(t, root, ScanOptions{}, target))
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/8))
}

func TestRemoveAll(t *testing.T) {
	base := t.TempDir()
	touch(t, base, "gone/a/b/f", "kept/f")
	require.NoError(t, os.Symlink("../../kept", base+"/gone/a/link"))
	require.NoError(t, os.Symlink("kept", base+"/link"))
	require.NoError(t, os.Chmod(base+"/gone/a/b", 0))
	require.NoError(t, os.Chmod(base+"/gone/a", 0o555))
	for _, name := range []string{"/gone", "/link/", "/missing"} {
		require.NoError(t, RemoveAll(base+name))
	}
	require.Equal(t, []string{"kept/f"}, files(scan(t, base, ScanOptions{})))
	require.NoDirExists(t, base+"/gone")
}

// BenchmarkSync times each side's share of a sync of 10,000 files.
func BenchmarkSync(b *testing.B) {
	root, opts, target := b.TempDir(), ScanOptions{CacheDir: b.TempDir()}, newTarget(b)
	for i := range 10_000 {
		touch(b, root, fmt.Sprintf("dir%d/file%d.py", i/100, i))
	}
	resync(b, root, opts, target)
	source := scan(b, root, opts)
	b.Run("rescan", func(b *testing.B) {
		for b.Loop() {
			scan(b, root, opts)
		}
	})
	b.Run("redeliver", func(b *testing.B) {
		for b.Loop() {
			_, err := deliver(target, source.Tree, source)
			require.NoError(b, err)
		}
	})
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			resync(b, root, ScanOptions{}, newTarget(b))
		}
	})
}
