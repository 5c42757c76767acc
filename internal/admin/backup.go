package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/version"
)

// Backup writes a home's store, key, token, settings and blobs to one archive, whether or not its server runs.
// The file appears whole or not at all. Histories are left out: fresh workflows adopt all work from its rows.
func Backup(ctx context.Context, home config.Home, settings config.Settings, file string, out io.Writer) error {
	switch {
	case settings.Database.URL != "":
		return errors.New("the store is on PostgreSQL (database.url), which has its own tools for this; see docs/backup.md")
	case !exists(home.Path(databaseFile)):
		return fmt.Errorf("%s holds no server's data; set ALOFT_HOME to the server's home", home)
	case exists(file):
		return fmt.Errorf("%s exists; name a new file, so that no backup is lost", file)
	}
	if err := CheckHome(home, settings); err != nil {
		return err
	}
	// Not in the home's own scratch folder, which a starting server empties.
	scratch, err := os.MkdirTemp(filepath.Dir(file), ".aloft-backup-")
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", filepath.Dir(file), errors.Unwrap(err))
	}
	defer os.RemoveAll(scratch)
	f, err := os.CreateTemp(scratch, "archive")
	if err != nil {
		return err
	}
	defer f.Close()

	b := backup{home: home, settings: settings, copied: map[string]blobs.Info{}}
	buffered := bufio.NewWriterSize(f, 1<<20)
	if err := b.write(ctx, buffered, filepath.Join(scratch, databaseFile)); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), f.Sync()); err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := errors.Join(os.Rename(f.Name(), file), durable.Sync(filepath.Dir(file))); err != nil {
		return err
	}
	fmt.Fprintf(out, "Wrote %s (%s): the store, the settings and %s. It holds the key and the admin's token, so keep it as safe as those.\n",
		file, megabytes(info.Size()), english.Plural(len(b.copied), "blob", ""))
	if settings.Blobs.URL != "" {
		fmt.Fprintln(out, "Logs and uploads are outside the home (blobs.url), and not in it. Copy them now, by that place's own means.")
	}
	return nil
}

type backup struct {
	home     config.Home
	settings config.Settings
	archive  archiveWriter
	copied   map[string]blobs.Info
}

// write copies blobs both before and after it takes the rows. A blob is written before the row that names it, and deleted
// after that row. So the first pass has those that expire during the backup, and the second those that came meanwhile.
func (b *backup) write(ctx context.Context, to io.Writer, snapshot string) (err error) {
	if b.archive, err = newArchive(to, manifest{archiveFormat, version.Version, time.Now().UTC()}); err != nil {
		return err
	}
	if err := b.archive.addFile(keyFile, b.settings.Database.KeyFile); err != nil {
		return fmt.Errorf("database.key_file: %w", err)
	}
	for _, name := range settingFiles {
		if err := b.archive.addFile(name, b.home.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := b.addNewBlobs(ctx); err != nil {
		return err
	}
	if err := store.Snapshot(ctx, b.home.Path(databaseFile), snapshot); err != nil {
		return err
	}
	if err := b.addNewBlobs(ctx); err != nil {
		return err
	}
	if err := b.archive.addFile(databaseFile, snapshot); err != nil {
		return err
	}
	return b.archive.close()
}

func (b *backup) addNewBlobs(ctx context.Context) error {
	if b.settings.Blobs.URL != "" {
		return nil
	}
	files, err := blobs.Open(b.home.Path(blobsFolder))
	if err != nil {
		return err
	}
	all, err := listBlobs(ctx, files)
	if err != nil {
		return err
	}
	for _, blob := range all {
		if had := b.copied[blob.Key]; had.Size == blob.Size && had.Modified.Equal(blob.Modified) {
			continue
		}
		// As a file, since one that is replaced after the listing has another size.
		if err := b.archive.addFile(blobsFolder+"/"+blob.Key, b.home.Path(blobsFolder, blob.Key)); err == nil {
			b.copied[blob.Key] = blob
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

func listBlobs(ctx context.Context, files blobs.Store) (all []blobs.Info, err error) {
	for _, folder := range blobs.Folders {
		found, err := files.List(ctx, folder)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
