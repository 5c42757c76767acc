package filesync

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

// write makes files from pairs of a path and a content.
func write(t testing.TB, root string, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(root, pairs[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(pairs[i+1]), 0o644))
	}
}

func touch(t testing.TB, root string, names ...string) {
	t.Helper()
	for _, name := range names {
		write(t, root, name, name)
	}
}

func scan(t testing.TB, root string, opts ScanOptions) *Source {
	t.Helper()
	source, err := Scan(t.Context(), root, opts)
	require.NoError(t, err)
	return source
}

// files lists all but folders and git's own files.
func files(s *Source) (paths []string) {
	for _, e := range s.Tree.entries {
		if e.Kind != Dir && !strings.Contains("/"+e.Path, "/.git") {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	out, err := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=T", "-c", "user.email=t@example.com",
		"-c", "protocol.file.allow=always"}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestScanKinds(t *testing.T) {
	root := t.TempDir()
	touch(t, root, "a/x", "a-b", "state/token")
	require.NoError(t, os.Mkdir(root+"/empty", 0o750))
	require.NoError(t, os.Symlink("/nowhere", root+"/link"))
	require.NoError(t, syscall.Mkfifo(root+"/fifo", 0o600))
	via := filepath.Join(t.TempDir(), "via")
	require.NoError(t, os.Symlink(root, via))

	source := scan(t, via, ScanOptions{Skip: root + "/state"})
	var got []string
	for _, e := range source.Tree.entries {
		got = append(got, fmt.Sprintf("%s:%d:%s", e.Path, e.Kind, e.Link))
	}
	require.Equal(t, []string{":1:", "a:1:", "a/x:2:", "a-b:2:", "empty:1:", "link:3:/nowhere"}, got)
	require.Len(t, source.Warnings, 1)
	require.Contains(t, source.Warnings[0], "fifo")
	require.True(t, scan(t, root+"/a-b", ScanOptions{}).Tree.IsFile())

	for path, kind := range map[string]domain.ErrorKind{"/missing": domain.ErrNotFound, "/fifo": domain.ErrInvalid, "": domain.ErrTooLarge} {
		_, err := Scan(t.Context(), root+path, ScanOptions{MaxBytes: 5})
		require.Equal(t, kind, domain.KindOf(err), path)
	}
}

func TestSkyignore(t *testing.T) {
	const rules = "\ufeff*.log\r\n# keep\r\n/top\r\n  build/ \r\ndata/raw\r\n{a,b}\r\n!keep.log\r\n[open\r\n/deep/**/x\r\n"
	var utf16 []byte
	for _, r := range rules {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for _, text := range []string{rules, string(utf16)} {
		root := t.TempDir()
		git(t, root, "init")
		write(t, root, ".skyignore", text, ".gitignore", "a\n")
		touch(t, root, "a", "s/top", "s/build", "raw", "# keep",
			"keep.log", "s/.y.log", "top/x", "build/x", "s/data/raw/x", "{a,b}", "[open", "deep/x", "deep/1/2/x")
		source := scan(t, root, ScanOptions{})
		require.Equal(t, []string{"# keep", ".skyignore", "a", "raw", "s/build", "s/top"}, files(source))
		require.Len(t, source.Warnings, 1)
		require.Contains(t, source.Warnings[0], ".skyignore:7")
	}
}

func TestGitRules(t *testing.T) {
	root, module := t.TempDir(), t.TempDir()
	write(t, module, ".gitignore", "*.o\n", "m.c", "")
	git(t, module, "init")
	git(t, module, "add", ".")
	git(t, module, "commit", "-m", "first")
	write(t, root, ".gitignore", "*.log\nout/\n", "s/.gitignore", "local\n")
	touch(t, root, "tracked.log", "x.log", "new", "s/local", "s/y.log", "s/kept", "out/f", "out/a/b/f.log")

	outside := scan(t, root, ScanOptions{})
	require.Len(t, files(outside), 8)
	require.Contains(t, outside.Warnings[0], "not in a git repository")

	git(t, root, "init")
	git(t, root, "add", "-f", "tracked.log")
	git(t, root, "submodule", "add", module, "s/mod")
	touch(t, root, "s/mod/m.o", "s/mod/m.log")
	whole := scan(t, root, ScanOptions{})
	require.Equal(t, []string{"new", "s/kept", "s/mod/m.c", "s/mod/m.log", "tracked.log"}, files(whole))
	require.Empty(t, whole.Warnings)
	_, sent := whole.Tree.Subtree(".git/HEAD")
	require.True(t, sent)
	require.Equal(t, []string{"kept", "mod/m.c", "mod/m.log"}, files(scan(t, root+"/s", ScanOptions{})))

	for dir, want := range map[string][]string{"/out": {"a/b/f.log", "f"}, "/out/a/b": {"f.log"}} {
		ignored := scan(t, root+dir, ScanOptions{})
		require.Equal(t, want, files(ignored))
		require.Contains(t, ignored.Warnings[0], "git ignores all of")
	}

	write(t, root, ".git/index", "damaged")
	_, err := Scan(t.Context(), root, ScanOptions{})
	require.ErrorContains(t, err, "git cannot say")

	t.Setenv("PATH", t.TempDir())
	bare := scan(t, root, ScanOptions{})
	require.Contains(t, files(bare), "x.log")
	require.Contains(t, bare.Warnings[0], "git is not installed")
}

func TestCacheSeesEveryEdit(t *testing.T) {
	root, opts := t.TempDir(), ScanOptions{CacheDir: t.TempDir()}
	for i := range 100 {
		content := fmt.Sprintf("%03d", i)
		write(t, root, "f", content)
		require.NoError(t, os.Chtimes(root+"/f", time.Time{}, time.Unix(1e9, 0)))
		require.Equal(t, Hash(sha256.Sum256([]byte(content))), scan(t, root, opts).Tree.entries[1].Hash)
	}
}

func TestCacheSparesReadsAndMendsItself(t *testing.T) {
	root, opts := t.TempDir(), ScanOptions{CacheDir: t.TempDir()}
	touch(t, root, "f")
	first := scan(t, root, opts)
	for deadline := time.Now().Add(time.Minute); len(readCache(first.cacheFile)) == 0; first = scan(t, root, opts) {
		require.True(t, time.Now().Before(deadline), "the file was never cached")
		time.Sleep(fineTick)
	}
	cache := loadCache(opts.CacheDir, first.root)
	cache.store("f", cache.old["f"].stamp, Hash{1})
	cache.save()

	misled := scan(t, root, opts)
	require.Equal(t, Hash{1}, misled.Tree.entries[1].Hash, "the file was read again")
	require.ErrorContains(t, misled.WriteContents(io.Discard, Want{[]int{1}, 1}, nil), "changed while")
	require.Equal(t, first.Tree, scan(t, root, opts).Tree)

	require.NoError(t, os.WriteFile(first.cacheFile, []byte("ALHC\x01\x00\x00\x00\x01\x01...."), 0o600))
	require.Equal(t, first.Tree, scan(t, root, opts).Tree)
}

func TestFileChangesAfterTheScan(t *testing.T) {
	root := t.TempDir()
	write(t, root, "f", "one")
	source, want := scan(t, root, ScanOptions{}), Want{[]int{1}, 3}

	write(t, root, "f", "one more")
	var out strings.Builder
	var reported int64
	require.NoError(t, source.WriteContents(&out, want, func(n int64) { reported += n }))
	require.Equal(t, "one", out.String())
	require.EqualValues(t, 3, reported)

	for _, content := range []string{"two", "o"} {
		write(t, root, "f", content)
		err := source.WriteContents(io.Discard, want, nil)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
		require.ErrorContains(t, err, `/f" changed while`)
	}
}
