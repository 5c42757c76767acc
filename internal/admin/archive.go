package admin

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/version"
)

// An archive is a gzipped tar file, whose checksum covers all of it. Its first entry is the
// manifest, and the others have their paths in the home. Of two with one path, the later holds.
const (
	archiveFormat = 1
	manifestFile  = "aloft-backup.json"
	maxManifest   = 1 << 16
)

// settingFiles are the home's small files that an archive holds, if they exist.
var settingFiles = []string{"config.yaml", "plugins.yaml", "token"}

type manifest struct {
	Format  int       `json:"format"`
	Version string    `json:"version"` // of the Aloft that wrote it
	Taken   time.Time `json:"taken"`
}

func (m manifest) check() error {
	theirs, err := semver.ParseTolerant(m.Version)
	ours, err2 := semver.ParseTolerant(version.Version)
	// A build without a release tag may be of any age.
	ordered := err == nil && err2 == nil && ours.Major+ours.Minor+ours.Patch > 0
	if m.Format > archiveFormat || ordered && theirs.GT(ours) {
		return fmt.Errorf("a newer Aloft wrote it (%s, format %d; this is %s); restore it with that one", m.Version, m.Format, version.Version)
	}
	return nil
}

type archiveWriter struct {
	zip *gzip.Writer
	tar *tar.Writer
}

func newArchive(to io.Writer, m manifest) (archiveWriter, error) {
	zip, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is valid
	w := archiveWriter{zip, tar.NewWriter(zip)}
	text, err := json.Marshal(m)
	if err != nil {
		return w, err
	}
	return w, w.add(manifestFile, int64(len(text)), strings.NewReader(string(text)))
}

func (w archiveWriter) add(name string, size int64, content io.Reader) error {
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}
	if _, err := io.CopyN(w.tar, content, size); err != nil {
		return fmt.Errorf("copy %s: %w", name, err)
	}
	return nil
}

func (w archiveWriter) addFile(name, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return w.add(name, info.Size(), f)
}

func (w archiveWriter) close() error { return errors.Join(w.tar.Close(), w.zip.Close()) }

// unpack writes an archive's files to an empty folder, durably. If it fails, they are not to be trusted.
func unpack(ctx context.Context, from io.Reader, dir string) (m manifest, err error) {
	zip, err := gzip.NewReader(from)
	if err != nil {
		return m, damaged(err)
	}
	entries := tar.NewReader(zip)
	if first, err := entries.Next(); err != nil || first.Name != manifestFile {
		return m, errors.New("`aloftd backup` did not write it, or it is damaged")
	}
	if err := json.NewDecoder(io.LimitReader(entries, maxManifest)).Decode(&m); err != nil {
		return m, damaged(err)
	}
	if err := m.check(); err != nil {
		return m, err
	}
	for ctx.Err() == nil {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return m, damaged(err)
		}
		if entry.Typeflag != tar.TypeReg || !belongs(entry.Name) {
			return m, damaged(fmt.Errorf("%q has no place in it", entry.Name))
		}
		if err := extract(filepath.Join(dir, entry.Name), entries); err != nil {
			return m, err
		}
	}
	if ctx.Err() != nil {
		return m, ctx.Err()
	}
	if _, err := io.Copy(io.Discard, zip); err != nil { // the checksum is at the very end
		return m, damaged(err)
	}
	for _, name := range []string{databaseFile, keyFile} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() == 0 {
			return m, damaged(fmt.Errorf("it lacks %s", name))
		}
	}
	return m, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return durable.Sync(path)
	})
}

func belongs(name string) bool {
	return name == databaseFile || name == keyFile || slices.Contains(settingFiles, name) || fs.ValidPath(name) && strings.HasPrefix(name, blobsFolder+"/")
}

func extract(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(damaged(err), f.Close())
}

// damaged blames the archive for an error, unless a disk is at fault.
func damaged(err error) error {
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk || err == nil {
		return err
	}
	return fmt.Errorf("it is damaged, or no backup of Aloft (%w); use another copy", err)
}
