package store

import (
	"bytes"
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

func migrator(dialect goose.Dialect, db *sql.DB) (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	if dialect == goose.DialectPostgres {
		files = bytewise{files}
	}
	return goose.NewProvider(dialect, db, files)
}

// migrate brings a database up to date, or refuses one that is ahead. The caller keeps other processes from doing the same.
func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB) error {
	provider, err := migrator(dialect, db)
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

// migrateSQLite locks the database's folder. To close the file itself would drop the locks that SQLite has on it.
func migrateSQLite(ctx context.Context, db *sql.DB, path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	if syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) == nil { // NFS locks no folders
		defer func() { _ = syscall.Flock(int(folder.Fd()), syscall.LOCK_UN) }()
	}
	return migrate(ctx, goose.DialectSQLite3, db)
}

// migratePostgres works in a session that holds the lock of writes throughout, and may take as long as it needs unless it falls idle.
func migratePostgres(ctx context.Context, config *pgx.ConnConfig) error {
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		err := checkServer(conn.PgConn())
		if err == nil {
			_, err = conn.Exec(ctx, everySession+`SET idle_session_timeout = '3s'; SET lock_timeout = 0; SET statement_timeout = 0;
				SELECT pg_advisory_lock(`+writeLock+`)`)
		}
		if err != nil {
			hangUp(conn)
		}
		return err
	}))
	defer db.Close()
	db.SetMaxOpenConns(1)
	if err := db.PingContext(ctx); err != nil {
		return connectError(err)
	}
	return migrate(ctx, goose.DialectPostgres, db)
}

// bytewise has each text column of the migrations compare by its bytes, as in SQLite, whatever the database's locale.
// The order of lists and the search for ids by prefix rely on that.
type bytewise struct{ fs.FS }

var textType = regexp.MustCompile(`(\bAS\s+)?\bTEXT\b`)

func (b bytewise) Open(name string) (fs.File, error) {
	file, err := b.FS.Open(name)
	if err != nil || filepath.Ext(name) != ".sql" {
		return file, err
	}
	text, err := fs.ReadFile(b.FS, name)
	text = textType.ReplaceAllFunc(text, func(match []byte) []byte {
		if string(match) != "TEXT" { // a cast
			return match
		}
		return []byte(`TEXT COLLATE "C"`)
	})
	return rewritten{file, bytes.NewReader(text)}, err
}

type rewritten struct {
	fs.File
	text io.Reader
}

func (r rewritten) Read(p []byte) (int, error) { return r.text.Read(p) }
