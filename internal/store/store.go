// Package store holds Aloft's facts in SQL: clusters, allocations, jobs,
// requests and the index of logs and uploads. Each method is one transaction,
// durable when it returns, and safe to repeat.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/prepared"
	"github.com/aloft-run/aloft/internal/seal"
)

const readConnections = 4

// Store is the database. It is safe for concurrent use.
type Store struct {
	// SQLite has one writer. Queueing for a single connection is fair, where its own
	// busy handler sleeps; reads have connections of their own and wait for no write.
	writer, reader *sql.DB
	key            *seal.Key
	installation   string
	changes        *hub
	epoch          int64                                 // of the lease that its writes need, or 0
	listener       *listener                             // nil on SQLite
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

	dsn, sqlite := sqliteDSN(path), prepared.Driver{Mend: storable}
	s := &Store{key: key, changes: new(hub)}
	s.writer = sql.OpenDB(sqlite.Connector(dsn + "&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"))
	s.writer.SetMaxOpenConns(1)
	s.reader = sql.OpenDB(sqlite.Connector(dsn + "&_pragma=query_only(1)"))
	s.reader.SetMaxOpenConns(readConnections)
	s.reader.SetMaxIdleConns(readConnections)

	if err = migrateSQLite(ctx, s.writer, path); err == nil {
		err = s.identify(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	return s, nil
}

func sqliteDSN(path string) string {
	return (&url.URL{Scheme: "file", Path: path, OmitHost: true}).String() + "?_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)"
}

// Close closes the database.
func (s *Store) Close() error {
	if s.listener != nil {
		defer s.listener.close()
	}
	return errors.Join(s.reader.Close(), s.writer.Close())
}

// Installation is this database's id, which marks what it creates on sites.
func (s *Store) Installation() string { return s.installation }

// Ping reports whether the database answers a read.
func (s *Store) Ping(ctx context.Context) error {
	_, err := all(s.read(ctx), itself[string], `SELECT id FROM installation`)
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
			return fmt.Errorf("%w; put back the secret.key that it was made with, or name that file in database.key_file", err)
		}
		return nil
	})
}
