package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
)

const blobsAtOnce = 8

// movedNote is the content of [movedFile]. Its first line says where to.
const movedNote = `Moved to %s

"aloftd migrate" copied this home's database there. While this file exists, no
server starts on the old copy, since two servers would run the same jobs twice.

The way back, while no server has used the new database: stop every server on
it, remove database.url and blobs.url from the settings, and delete this file.

Once one has, the old copy is a backup of the moment of the move, and must be
treated as one: do the same, but start no server. Run "aloftd backup FILE" here,
and "aloftd restore FILE" in an empty home.
`

// Migrate copies a home's store and blobs to the database and the place that the settings name, and
// marks the home so that no server starts on the old data. It deletes nothing, and can be run again.
func Migrate(ctx context.Context, home config.Home, settings config.Settings, out io.Writer) error {
	switch {
	case settings.Database.URL == "":
		return errors.New("there is nowhere to move to; set database.url, or ALOFT_DATABASE_URL, to an empty PostgreSQL database")
	case !exists(home.Path(databaseFile)):
		return fmt.Errorf("%s holds no server's data; set ALOFT_HOME to the embedded server's home, or run `aloftd setup` to start empty", home)
	case !exists(settings.Database.KeyFile):
		return fmt.Errorf("database.key_file: %s is missing; copy the embedded server's %s there", settings.Database.KeyFile, keyFile)
	}
	release, err := vacant(ctx, home)
	if err != nil {
		return err
	}
	defer release()
	if err := CheckHome(home, settings); err != nil {
		return err
	}
	target, err := reach(ctx, settings.Database.URL)
	if err != nil {
		return err
	}
	marked, err := movedTo(home, target)
	if err != nil {
		return err
	}
	key, err := seal.LoadKey(settings.Database.KeyFile)
	if err != nil {
		return err
	}
	db, err := store.Open(ctx, home.Path(databaseFile), key)
	if err != nil {
		return err
	}
	defer db.Close()

	// Blobs go first, so that the new database is never there without them.
	if err := moveBlobs(ctx, home, settings.Blobs, db, out); err != nil {
		return err
	}
	// The mark goes before the rows, so that there are never two copies that can start.
	if err := durable.WriteFile(home.Path(movedFile), fmt.Appendf(nil, movedNote, target)); err != nil {
		return err
	}
	if err := db.CopyTo(ctx, settings.Database.URL); err != nil {
		if marked {
			return err
		} else if ctx.Err() != nil || store.IsUnreachable(err) { // it may have been committed
			return fmt.Errorf("%w; run `aloftd migrate` again, or read %s for the way back", err, home.Path(movedFile))
		}
		return errors.Join(err, os.Remove(home.Path(movedFile)))
	}
	fmt.Fprintln(out, "Store: copied to", target)
	fmt.Fprintf(out, "Home: the old data is whole, but no server starts on it any more. %s has the way back\n", home.Path(movedFile))
	fmt.Fprintf(out, "Next: run `aloftd setup`, and start the servers, each with a copy of %s. They adopt what is running\n", settings.Database.KeyFile)
	if exists(home.Path("clusters")) {
		fmt.Fprintf(out, "To keep the clusters on local, run the workers on this machine with local.dir set to %s\n", home.Path("clusters"))
	}
	return nil
}

// reach makes sure that the database answers before the long copy of the blobs, and names it without its password.
func reach(ctx context.Context, url string) (name string, err error) {
	c, err := pgx.ParseConfig(url)
	if err != nil { // its text may quote the password
		return "", errors.New("database.url cannot be read; write postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	ctx, cancel := context.WithTimeout(ctx, serviceWait)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, c)
	if err != nil {
		return "", fmt.Errorf("database.url: %w", err)
	}
	return "PostgreSQL at " + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database, conn.Close(ctx)
}

// movedTo reports whether the home is marked as moved to the target, and refuses one that was moved elsewhere.
func movedTo(home config.Home, target string) (bool, error) {
	note, err := os.ReadFile(home.Path(movedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	line, _, _ := strings.Cut(string(note), "\n")
	if where := strings.TrimPrefix(line, "Moved to "); err == nil && where != target {
		err = fmt.Errorf("%s has been moved to %s, and a second copy would run its jobs twice; if no server has used that one, delete %s",
			home, where, home.Path(movedFile))
	}
	return true, err
}

func moveBlobs(ctx context.Context, home config.Home, settings config.Blobs, db *store.Store, out io.Writer) error {
	from, err := blobs.Open(home.Path(blobsFolder))
	if err != nil {
		return err
	}
	if settings.URL == "" {
		fmt.Fprintf(out, "Blobs: they stay in %s. Separate processes need blobs.url: set it, and run this again before any server starts\n", from)
		return nil
	}
	to, err := blobs.OpenURL(ctx, settings, "")
	if err != nil {
		return err
	}
	markers, err := to.List(ctx, blobs.Folders[len(blobs.Folders)-1])
	if err != nil {
		return err
	}
	for _, marker := range markers {
		if !strings.HasPrefix(path.Base(marker.Key), db.Installation()) {
			return fmt.Errorf("%s holds the logs and uploads of another installation; set blobs.url to an empty place", to)
		}
	}
	var copied int
	var size int64
	for _, folder := range blobs.Folders {
		missing, err := missingBlobs(ctx, from, to, folder)
		if err == nil {
			err = copyBlobs(ctx, from, to, missing)
		}
		if err != nil {
			return fmt.Errorf("cannot copy blobs to %s: %w; run `aloftd migrate` again to go on", to, err)
		}
		for _, blob := range missing {
			copied, size = copied+1, size+blob.Size
		}
	}
	if err := blobs.Bind(ctx, to, db); err != nil {
		return err
	}
	fmt.Fprintf(out, "Blobs: copied %s (%s) to %s\n", english.Plural(copied, "blob", ""), megabytes(size), to)
	return nil
}

func missingBlobs(ctx context.Context, from, to blobs.Store, folder string) (missing []blobs.Info, err error) {
	there, err := to.List(ctx, folder)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(there))
	for _, blob := range there {
		sizes[blob.Key] = blob.Size
	}
	all, err := from.List(ctx, folder)
	for _, blob := range all {
		if size, has := sizes[blob.Key]; !has || size != blob.Size {
			missing = append(missing, blob)
		}
	}
	return missing, err
}

func copyBlobs(ctx context.Context, from, to blobs.Store, all []blobs.Info) error {
	copies, ctx := errgroup.WithContext(ctx)
	copies.SetLimit(blobsAtOnce)
	for _, blob := range all {
		copies.Go(func() error {
			content, err := from.Get(ctx, blob.Key, 0, -1)
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = to.Put(ctx, blob.Key, content)
			return err
		})
	}
	return copies.Wait()
}
