package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
)

// stagingFolder is where in the home an archive is unpacked and checked.
const stagingFolder = "restoring.tmp"

// Restore fills a home that has no data from an archive of [Backup]'s. If it fails, it leaves nothing of the archive there.
// Work that may have been done since the backup is ended and listed: see [store.Store.Restored].
func Restore(ctx context.Context, home config.Home, settings config.Settings, file string, out io.Writer) error {
	return restore(ctx, home, settings, file, false, out)
}

// RestoreToRerun is like [Restore], but lets all unfinished work go on, although some may then run twice.
func RestoreToRerun(ctx context.Context, home config.Home, settings config.Settings, file string, out io.Writer) error {
	return restore(ctx, home, settings, file, true, out)
}

func restore(ctx context.Context, home config.Home, settings config.Settings, file string, rerun bool, out io.Writer) error {
	if settings.Database.URL != "" {
		return errors.New("a backup is restored into a home, but database.url is set; restore without it, and then run `aloftd migrate`")
	}
	archive, err := os.Open(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := home.Create(); err != nil {
		return err
	}
	release, err := vacant(ctx, home)
	if err != nil {
		return err
	}
	defer release()
	if err := undoRestore(home); err != nil { // one that was killed
		return err
	}
	if found := dataIn(home); len(found) > 0 {
		return fmt.Errorf("%s has data already (%s); move that away, or set ALOFT_HOME to a new folder", home, strings.Join(found, ", "))
	}

	staged := config.Home(home.Path(stagingFolder))
	m, err := unpack(ctx, archive, string(staged))
	var done store.Restoration
	if err == nil {
		done, err = prepareRestored(ctx, staged, rerun)
	}
	var kept []string
	if err == nil {
		kept, err = moveIn(staged, home)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("cannot restore %s: %w", file, err), undoRestore(home))
	}
	fmt.Fprintf(out, "Restored the backup of %s UTC into %s.\n", m.Taken.Format(time.DateTime), home)
	for _, name := range kept {
		fmt.Fprintf(out, "The home had a %s of its own, which stays. The backup's is %[1]s.restored.\n", name)
	}
	if now, err := home.Settings(); err == nil && !sameContent(now.Database.KeyFile, home.Path(keyFile)) {
		fmt.Fprintf(out, "The settings look for the key in %s: copy %s there.\n", now.Database.KeyFile, home.Path(keyFile))
	}
	report(out, done)
	return nil
}

// dataIn lists what a restore must neither replace nor mix with. The files of local clusters are no such thing.
func dataIn(home config.Home) []string {
	return slices.DeleteFunc([]string{databaseFile, databaseFile + "-wal", blobsFolder, temporalFolder, movedFile},
		func(name string) bool { return !exists(home.Path(name)) })
}

func prepareRestored(ctx context.Context, staged config.Home, rerun bool) (store.Restoration, error) {
	key, err := seal.LoadKey(staged.Path(keyFile))
	if err != nil {
		return store.Restoration{}, err
	}
	db, err := store.Open(ctx, staged.Path(databaseFile), key)
	if err != nil {
		return store.Restoration{}, err
	}
	done, err := db.Restored(ctx, rerun)
	return done, errors.Join(err, db.Close())
}

// moveIn moves what is staged into the home, and returns the names of the home's own files that stay in place of the backup's.
// While it is at that, [restoringFile] keeps a server from starting, and says what to undo.
func moveIn(staged, home config.Home) (kept []string, err error) {
	entries, err := os.ReadDir(string(staged))
	if err != nil {
		return nil, err
	}
	var from, to []string
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case !exists(home.Path(name)):
		case sameContent(home.Path(name), staged.Path(name)):
			continue
		case name == keyFile:
			return nil, fmt.Errorf("%s is another key than the backup's; move it away", home.Path(name))
		default:
			kept, name = append(kept, name), name+".restored"
		}
		from, to = append(from, entry.Name()), append(to, name)
	}
	if err := durable.WriteFile(home.Path(restoringFile), []byte(strings.Join(to, "\n"))); err != nil {
		return nil, err
	}
	for i := range from {
		if err := os.Rename(staged.Path(from[i]), home.Path(to[i])); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.RemoveAll(string(staged)), durable.Sync(string(home))); err != nil {
		return nil, err
	}
	return kept, errors.Join(os.Remove(home.Path(restoringFile)), durable.Sync(string(home)))
}

// undoRestore removes all that an unfinished restore has put in the home.
func undoRestore(home config.Home) error {
	list, err := os.ReadFile(home.Path(restoringFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range append(strings.Fields(string(list)), stagingFolder, restoringFile) {
		if name != filepath.Base(name) || strings.HasPrefix(name, ".") || name == "/" {
			return fmt.Errorf("%s is not as a restore writes it; move it away", home.Path(restoringFile))
		}
		if err := os.RemoveAll(home.Path(name)); err != nil {
			return err
		}
	}
	return nil
}

func sameContent(a, b string) bool {
	x, errA := os.ReadFile(a)
	y, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

func report(out io.Writer, done store.Restoration) {
	if done.Allocations > 0 {
		fmt.Fprintf(out, "%s had nodes, or a place in a queue. The server adopts what is still there.\n", english.Plural(done.Allocations, "cluster", ""))
	}
	if len(done.Jobs)+len(done.Requests) > 0 {
		fmt.Fprintln(out, "These may have run since the backup, and were ended so that they do not run twice. Submit again those that did not:")
	}
	for _, job := range done.Jobs {
		fmt.Fprintf(out, "  managed job %d, %s, of %s\n", job.ID, job.Name, job.Owner.Name)
	}
	for _, r := range done.Requests {
		fmt.Fprintf(out, "  request %s, %s, of %s\n", r.ID, strings.TrimSpace(string(r.Name)+" "+r.ClusterName), r.Owner.Name)
	}
	fmt.Fprintln(out, "What was launched after the backup is unknown here, and runs on: see docs/backup.md. Make sure that the old server stays off.")
}
