// Package admin holds what an operator does to an installation as a whole: set it up, move it
// to PostgreSQL, back it up and restore it. Each function says on its writer what it did.
package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/store"
)

// Names in the home.
const (
	databaseFile   = "aloft.db"
	keyFile        = "secret.key"
	blobsFolder    = "blobs"
	temporalFolder = "temporal"
	// movedFile says that the home's database has been copied elsewhere, and must drive nothing any more.
	movedFile = "moved"
	// restoringFile lists what a restore is putting into the home, until it has put in all.
	restoringFile = "restoring"
)

// lockWait outlasts a CLI's probe of the lock, and the exit of a server that was just killed.
const lockWait = 500 * time.Millisecond

// CheckHome refuses a home whose data a server must not use. Call it with the home's lock held, before making a key or a database.
func CheckHome(home config.Home, settings config.Settings) error {
	if exists(home.Path(restoringFile)) {
		return fmt.Errorf("a restore into %s was interrupted; run `aloftd restore` again", home)
	}
	if settings.Database.URL == "" && exists(home.Path(movedFile)) {
		return fmt.Errorf("`aloftd migrate` has moved the data in %s to PostgreSQL, and a server on the old copy would run its jobs twice; "+
			"set database.url, or read %s for the way back", home, home.Path(movedFile))
	}
	return nil
}

// ReadToken returns the home's token, making one if there is none. SkyPilot's client insists on the prefix.
func ReadToken(home config.Home) (string, error) {
	data, err := durable.ReadOrCreate(home.TokenFile(), func() []byte { return []byte("sky_" + rand.Text() + "\n") })
	if err != nil {
		return "", err
	}
	const shortest = 16
	token := strings.TrimSpace(string(data))
	if len(token) < shortest {
		return "", fmt.Errorf("the token in %s has fewer than %d characters; delete the file to have a new one made", home.TokenFile(), shortest)
	}
	return token, nil
}

// LocalAdmin makes the holder of the home's token an admin, named after the account that runs this process.
func LocalAdmin(ctx context.Context, home config.Home, db *store.Store) (domain.User, error) {
	token, err := ReadToken(home)
	if err != nil {
		return domain.User{}, err
	}
	name := cmp.Or(os.Getenv("USER"), "admin")
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return db.SetLocalToken(ctx, name, token)
}

// vacant takes the lock that a server holds, so that none starts until release is called.
func vacant(ctx context.Context, home config.Home) (release func(), err error) {
	wait, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(home.LockFile())
	if _, err := lock.TryLockContext(wait, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("a server is running on %s; stop it first, with `aloft api stop` or its service manager. Its jobs go on meanwhile", home)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", home, err)
	}
	return func() { _ = lock.Close() }, nil
}

// exists also holds for a path that cannot be examined, so that nothing is made in its place.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func megabytes(size int64) string { return fmt.Sprintf("%.1f MB", float64(size)/1e6) }
