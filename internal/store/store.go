// Package store holds Aloft's facts in SQL: clusters, allocations, jobs,
// requests and the index of logs and uploads. Each method is one transaction,
// durable when it returns, and safe to repeat.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/google/uuid"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/seal"
)

//go:embed migrations/*.sql
var migrations embed.FS

const readConnections = 4

// Store is the database. It is safe for concurrent use.
type Store struct {
	// SQLite has one writer. Queueing for a single connection is fair, where its own
	// busy handler sleeps; reads have connections of their own and wait for no write.
	writer, reader *sql.DB
	key            *seal.Key
	installation   string
	changes        hub
	quotaOf        func(person domain.User) domain.Quota // nil limits nobody
}

// Open opens the SQLite database at path, creating or migrating it as needed.
func Open(ctx context.Context, path string, key *seal.Key) (*Store, error) {
	// SQLite would create the file, and after it the WAL, for all to read.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	_ = file.Close()

	dsn := (&url.URL{Scheme: "file", Path: path}).String() + "?_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)"
	s := &Store{key: key}
	s.writer = sql.OpenDB(connector{dsn + "&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"})
	s.writer.SetMaxOpenConns(1)
	s.reader = sql.OpenDB(connector{dsn + "&_pragma=query_only(1)"})
	s.reader.SetMaxOpenConns(readConnections)
	s.reader.SetMaxIdleConns(readConnections)

	if err = s.migrate(ctx); err == nil {
		err = s.identify(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// Installation is this database's id, which marks what it creates on sites.
func (s *Store) Installation() string { return s.installation }

// IsFull reports whether err comes from a write to a full disk.
func IsFull(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code() == sqlitelib.SQLITE_FULL
}

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, s.writer, files)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("its format is version %d and this Aloft knows only up to %d; run the newer Aloft that wrote it", stored, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// identify reads or makes the installation's id, and makes sure that the key is the one in use.
func (s *Store) identify(ctx context.Context) error {
	return s.write(ctx, func(t *tx) error {
		var check []byte
		err := t.row(`SELECT id, key_check FROM installation`).Scan(&s.installation, &check)
		if errors.Is(err, sql.ErrNoRows) {
			s.installation = uuid.NewString()
			t.exec(`INSERT INTO installation (id, key_check) VALUES ($1, $2)`, s.installation, s.key.Seal(s.installation, nil))
			return nil
		} else if err != nil {
			return err
		}
		if _, err := s.key.Open(s.installation, check); err != nil {
			return fmt.Errorf("%w; put back the secret.key that was beside it", err)
		}
		return nil
	})
}
