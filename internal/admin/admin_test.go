package admin

import (
	"bytes"
	"database/sql"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/version"
)

// place is a home under test.
type place struct {
	config.Home
	t *testing.T
}

func emptyHome(t *testing.T) place { return place{config.Home(t.TempDir()), t} }

func usedHome(t *testing.T) place {
	p := emptyHome(t)
	p.write("config.yaml", "jobs: {max_launching: 3}\n")
	require.NoError(t, Setup(t.Context(), p.Home, p.settings(), io.Discard))
	p.put("logs/1/a", "a line")
	return p
}

func (p place) settings() config.Settings {
	settings, err := p.Settings()
	require.NoError(p.t, err)
	return settings
}

func (p place) write(name, text string) {
	require.NoError(p.t, os.MkdirAll(filepath.Dir(p.Path(name)), 0o700))
	require.NoError(p.t, os.WriteFile(p.Path(name), []byte(text), 0o600))
}

func (p place) put(key, text string) {
	files, err := blobs.Open(p.Path(blobsFolder))
	require.NoError(p.t, err)
	_, err = files.Put(p.t.Context(), key, strings.NewReader(text))
	require.NoError(p.t, err)
}

// files returns all but the lock and the database, whose bytes a copy need not keep.
func (p place) files() map[string]string {
	found := map[string]string{}
	require.NoError(p.t, fs.WalkDir(os.DirFS(string(p.Home)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && p.Path(name) != p.LockFile() {
			text, _ := os.ReadFile(p.Path(name))
			found[name] = string(text)
		}
		return err
	}))
	if found[databaseFile] != "" {
		found[databaseFile] = "rows"
	}
	return found
}

func (p place) backup() string {
	file := filepath.Join(p.t.TempDir(), "backup.tar.gz")
	require.NoError(p.t, Backup(p.t.Context(), p.Home, p.settings(), file, io.Discard))
	return file
}

func (p place) restore(file string) error {
	return Restore(p.t.Context(), p.Home, p.settings(), file, io.Discard)
}

func (p place) requireRefuses(file, message string) {
	p.t.Helper()
	before := p.files()
	require.ErrorContains(p.t, p.restore(file), message)
	require.Equal(p.t, before, p.files())
	require.NoDirExists(p.t, p.Path(stagingFolder))
}

func TestSetupCanBeRunAgainAndNeverReplacesTheKey(t *testing.T) {
	p := usedHome(t)
	before := p.files()
	require.NoError(t, Setup(t.Context(), p.Home, p.settings(), io.Discard))
	require.Equal(t, before, p.files())

	// A crash after the database took a new key, and before that got its name.
	require.NoError(t, os.Rename(p.Path(keyFile), p.Path(keyFile+".new")))
	require.NoError(t, Setup(t.Context(), p.Home, p.settings(), io.Discard))
	require.Equal(t, before, p.files())

	require.NoError(t, os.Remove(p.Path(keyFile)))
	require.ErrorContains(t, Setup(t.Context(), p.Home, p.settings(), io.Discard), "the database has a key already")
	delete(before, keyFile)
	require.Equal(t, before, p.files())
}

func TestARestoreBringsBackWhatWasSaved(t *testing.T) {
	from, to := usedHome(t), emptyHome(t)
	want := from.files()
	from.write("temporal/temporal.db", "histories")
	from.write("blobs/.tmp/put-1", "half")
	file := from.backup()
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	beside, err := os.ReadDir(filepath.Dir(file))
	require.NoError(t, err)
	require.Len(t, beside, 1)
	require.ErrorContains(t, Backup(t.Context(), from.Home, from.settings(), file, io.Discard), "exists")
	require.ErrorContains(t, Backup(t.Context(), to.Home, to.settings(), file+"2", io.Discard), "no server's data")

	to.write("config.yaml", "# ours\n")
	require.NoError(t, to.restore(file))
	want["config.yaml"], want["config.yaml.restored"] = "# ours\n", want["config.yaml"]
	require.Equal(t, want, to.files())
	require.NoError(t, Setup(t.Context(), to.Home, to.settings(), io.Discard), "the key and the blobs suit the store")
	to.requireRefuses(file, "has data already")
}

// hook calls do at the first write that comes after the given number of bytes.
type hook struct {
	bytes.Buffer
	after int
	do    func()
}

func (h *hook) Write(p []byte) (int, error) {
	if h.do != nil && h.Len() > h.after {
		h.do()
		h.do = nil
	}
	return h.Buffer.Write(p)
}

func TestABackupHasTheBlobsThatComeAndGoWhileItIsTaken(t *testing.T) {
	from, to := usedHome(t), emptyHome(t)
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	from.put("packs/a", string(noise))
	from.put("packs/b", "expires before its turn")
	out := &hook{after: len(noise) / 2, do: func() {
		from.put("logs/1/b", "comes before the rows are taken")
		from.put("logs/1/a", "is replaced")
		require.NoError(t, os.Remove(from.Path("blobs/packs/b")))
	}}
	b := backup{home: from.Home, settings: from.settings(), copied: map[string]blobs.Info{}}
	require.NoError(t, b.write(t.Context(), out, filepath.Join(t.TempDir(), "rows")))
	scratch := emptyHome(t)
	scratch.write("backup", out.String())
	require.NoError(t, to.restore(scratch.Path("backup")))
	require.Equal(t, "is replaced", to.files()["blobs/logs/1/a"])
	require.Equal(t, from.files(), to.files())
}

func TestADamagedArchiveLeavesNothing(t *testing.T) {
	whole, err := os.ReadFile(usedHome(t).backup())
	require.NoError(t, err)
	to, scratch, random := emptyHome(t), emptyHome(t), rand.New(rand.NewPCG(1, 1))
	bad := [][]byte{nil, []byte("no archive at all"), whole[:len(whole)-1]}
	for range 15 {
		const header = 10 // of gzip, which has a time and such that nothing checks
		flipped := bytes.Clone(whole)
		flipped[header+random.IntN(len(whole)-header)] ^= 0x55
		bad = append(bad, flipped, whole[:random.IntN(len(whole))])
	}
	for _, content := range bad {
		scratch.write("backup", string(content))
		to.requireRefuses(scratch.Path("backup"), "damaged")
	}
}

func TestAnArchiveThatIsNotForUsIsRefused(t *testing.T) {
	was := version.Version
	version.Version = "1.2.0"
	t.Cleanup(func() { version.Version = was })
	to, scratch := emptyHome(t), emptyHome(t)
	for _, c := range []struct {
		manifest       manifest
		entry, message string
	}{
		{manifest{Format: archiveFormat + 1}, keyFile, "a newer Aloft"},
		{manifest{Format: archiveFormat, Version: "1.10.0"}, keyFile, "a newer Aloft"},
		{manifest{Format: archiveFormat, Version: "1.1.0"}, keyFile, "lacks aloft.db"},
		{manifest{Format: archiveFormat}, "blobs/../../stray", "has no place"},
	} {
		var content bytes.Buffer
		w, err := newArchive(&content, c.manifest)
		require.NoError(t, err)
		require.NoError(t, w.add(c.entry, 1, strings.NewReader("x")))
		require.NoError(t, w.close())
		scratch.write("backup", content.String())
		to.requireRefuses(scratch.Path("backup"), c.message)
	}

	from := usedHome(t)
	otherKey := emptyHome(t)
	otherKey.write(keyFile, "another")
	otherKey.requireRefuses(from.backup(), "another key")
	db, err := sql.Open("sqlite", from.Path(databaseFile))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`)
	require.NoError(t, err)
	to.requireRefuses(from.backup(), "newer Aloft")
}

func TestARestoreThatWasKilledStopsServersAndIsUndoneByTheNext(t *testing.T) {
	from, to := usedHome(t), emptyHome(t)
	to.write(restoringFile, "aloft.db\nblobs\nsecret.key")
	to.write(databaseFile, "moved in")
	to.write(stagingFolder+"/blobs/logs/stale", "not yet")
	require.ErrorContains(t, CheckHome(to.Home, to.settings()), "run `aloftd restore` again")
	require.NoError(t, to.restore(from.backup()))
	require.NoError(t, CheckHome(to.Home, to.settings()))
	require.Equal(t, from.files(), to.files())
}
