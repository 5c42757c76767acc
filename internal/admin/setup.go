package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/temporalclient"
	"github.com/aloft-run/aloft/internal/waits"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

const (
	// serviceWait is how long a setup waits for each service, which may have been started along with it.
	serviceWait = time.Minute
	askEvery    = 250 * time.Millisecond
	// dynamicConfigFile is written to the home for Temporal's operator.
	dynamicConfigFile = "temporal-dynamicconfig.yaml"
)

// Setup prepares the key, the store, the first admin, the place of the blobs and Temporal. It can be
// run again, also beside running servers, and then changes only what is missing or out of date.
func Setup(ctx context.Context, home config.Home, settings config.Settings, out io.Writer) error {
	if err := home.Create(); err != nil {
		return err
	}
	if settings.Database.URL == "" { // a newer Aloft would change the tables under an older one
		release, err := vacant(ctx, home)
		if err != nil {
			return err
		}
		defer release()
	} else if exists(home.Path(databaseFile)) && !exists(home.Path(movedFile)) {
		return fmt.Errorf("%s holds an embedded server's data; run `aloftd migrate` first to take it along, or set another ALOFT_HOME to start empty", home)
	}
	if err := CheckHome(home, settings); err != nil {
		return err
	}
	db, err := setUpStore(ctx, home, settings.Database, out)
	if err != nil {
		return err
	}
	defer db.Close()
	fmt.Fprintf(out, "Store: up to date, as installation %s\n", db.Installation())
	if err := setUpAdmin(ctx, home, db, out); err != nil {
		return err
	}
	if err := setUpBlobs(ctx, home, settings.Blobs, db, out); err != nil {
		return err
	}
	return setUpTemporal(ctx, home, settings.Temporal, out)
}

// setUpStore opens the store. Without a key file it tries a new key, and keeps it only if the database took it.
func setUpStore(ctx context.Context, home config.Home, settings config.Database, out io.Writer) (*store.Store, error) {
	path := settings.KeyFile
	if !exists(path) {
		lock := flock.New(path + ".lock") // another setup may be at the same
		if _, err := lock.TryLockContext(ctx, askEvery); err != nil {
			return nil, fmt.Errorf("database.key_file: %w", err)
		}
		defer lock.Close()
		defer os.Remove(lock.Path())
	}
	if exists(path) {
		fmt.Fprintln(out, "Key: using", path)
		return openStore(ctx, home, settings.URL, path, out)
	}
	// It is on disk before the database takes it, and is tried again after a crash.
	candidate := path + ".new"
	db, err := openStore(ctx, home, settings.URL, candidate, out)
	if errors.Is(err, seal.ErrWrongKey) {
		return nil, errors.Join(os.Remove(candidate),
			fmt.Errorf("the database has a key already, and %s is missing; copy the key file there, or name it in database.key_file", path))
	} else if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Rename(candidate, path), durable.Sync(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	fmt.Fprintf(out, "Key: made %s. Every process needs a copy, and the database cannot be read without it\n", path)
	return db, nil
}

func openStore(ctx context.Context, home config.Home, url, keyPath string, out io.Writer) (db *store.Store, err error) {
	key, err := seal.LoadKey(keyPath)
	if err != nil {
		return nil, fmt.Errorf("database.key_file: %w", err)
	}
	if url == "" {
		return store.Open(ctx, home.Path(databaseFile), key)
	}
	err = await(ctx, out, "Store", store.IsUnreachable, func() error {
		db, err = store.OpenPostgres(ctx, url, key)
		return err
	})
	return db, err
}

// await repeats try while a service is down, for [serviceWait] at most.
func await(ctx context.Context, out io.Writer, what string, down func(error) bool, try func() error) error {
	deadline := time.Now().Add(serviceWait)
	for first := true; ; first = false {
		err := try()
		if err == nil || !down(err) || time.Now().After(deadline) {
			return err
		}
		if first {
			fmt.Fprintf(out, "%s: waiting for an answer (%v)\n", what, err)
		}
		if !waits.Sleep(ctx, askEvery) {
			return err
		}
	}
}

// setUpAdmin leaves the first admin's token alone unless this home has one: a setup may run in a new home each time.
func setUpAdmin(ctx context.Context, home config.Home, db *store.Store, out io.Writer) error {
	people, err := db.People(ctx)
	if err != nil {
		return err
	}
	known := slices.IndexFunc(people, func(p domain.Account) bool { return p.Local })
	if known >= 0 && !exists(home.TokenFile()) {
		fmt.Fprintf(out, "Admin: %s keeps the token from the first setup. To replace it, write a new one to %s and run this again\n", people[known].Name, home.TokenFile())
		return nil
	}
	first, err := LocalAdmin(ctx, home, db)
	if err == nil {
		fmt.Fprintf(out, "Admin: %s has the token in %s\n", first.Name, home.TokenFile())
	}
	return err
}

func setUpBlobs(ctx context.Context, home config.Home, settings config.Blobs, db *store.Store, out io.Writer) error {
	return await(ctx, out, "Blobs", func(err error) bool { return errors.Is(err, blobs.ErrUnreachable) }, func() error {
		files, err := blobs.OpenURL(ctx, settings, home.Path(blobsFolder))
		if err == nil {
			err = blobs.Bind(ctx, files, db)
		}
		if err == nil {
			fmt.Fprintln(out, "Blobs: logs and uploads go to", files)
		}
		return err
	})
}

func setUpTemporal(ctx context.Context, home config.Home, settings config.Temporal, out io.Writer) error {
	if settings.Address == "" {
		fmt.Fprintln(out, "Temporal: embedded, so the server sets it up as it starts")
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, serviceWait)
	defer cancel()
	if err := temporalclient.Apply(ctx, settings, out); err != nil {
		return err
	}
	path := home.Path(dynamicConfigFile)
	if err := durable.WriteFile(path, temporalconfig.OutsideDynamicConfig(temporalclient.Namespace(settings))); err != nil {
		return err
	}
	fmt.Fprintf(out, "Temporal: no client can set its dynamic config. Aloft works without, with slower steps. "+
		"To apply it, add %s to the file that Temporal's dynamicConfigClient.filepath names\n", path)
	return nil
}
