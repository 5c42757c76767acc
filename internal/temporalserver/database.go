package temporalserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	schema "go.temporal.io/server/schema/sqlite"
)

const mainFile, visibilityFile = "temporal.db", "temporal-visibility.db"

// database is the absolute path of one SQLite file.
type database string

// databases are two files, so that indexing a run for the web UI does not hold
// the one connection on which workflows advance. Temporal creates its tables
// only all together, so each file has the other's too, empty.
type databases struct {
	main, visibility database
}

// schemaVersion is the version of Temporal's tables. Temporal neither records
// nor checks it on SQLite.
type schemaVersion struct {
	main, visibility string
}

var (
	noSchema      schemaVersion
	currentSchema = schemaVersion{main: schema.Version, visibility: schema.VisibilityVersion}
)

func (v schemaVersion) String() string { return v.main + "/" + v.visibility }

// prepareDatabases creates what is missing in dir and migrates what is old, once it has checked all that is there.
func prepareDatabases(ctx context.Context, dir string) (databases, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return databases{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return databases{}, err
	}
	dbs := databases{
		main:       database(filepath.Join(dir, mainFile)),
		visibility: database(filepath.Join(dir, visibilityFile)),
	}
	var due []database
	for _, db := range []database{dbs.main, dbs.visibility} {
		current, err := db.check(ctx)
		if err != nil {
			return databases{}, fmt.Errorf("%s: %w", db, err)
		}
		if !current {
			due = append(due, db)
		}
	}
	for _, db := range due {
		if err := db.migrate(ctx); err != nil {
			return databases{}, fmt.Errorf("prepare %s: %w", db, err)
		}
	}
	return dbs, nil
}

// uriPath returns the path as a file: URI needs it, with "?", "#" and "%" escaped.
func (d database) uriPath() string { return (&url.URL{Path: string(d)}).EscapedPath() }

func (d database) config() *config.SQL {
	return &config.SQL{
		PluginName:   sqlite.PluginName,
		DatabaseName: d.uriPath(),
		ConnectAttributes: map[string]string{
			"journal_mode": "wal",
			"synchronous":  "full",
			"busy_timeout": "10000", // milliseconds; outlasts a backup's lock
		},
	}
}

// open returns a handle whose transactions take the write lock as they begin.
func (d database) open() (*sql.DB, error) {
	return sql.Open("sqlite", "file:"+d.uriPath()+"?mode=rw&_txlock=immediate&_pragma=synchronous(full)&_pragma=busy_timeout(10000)")
}

// check reports whether the schema is the current one, and refuses one that cannot become so. It writes nothing.
func (d database) check(ctx context.Context) (current bool, err error) {
	if _, err := os.Stat(string(d)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	db, err := d.open()
	if err != nil {
		return false, err
	}
	defer db.Close()
	found, err := versionOf(ctx, db)
	switch {
	case err != nil || found == noSchema:
	case found == currentSchema:
		return visibilityIsCurrent(ctx, db)
	default:
		_, err = stepsFrom(found)
	}
	return false, err
}

type rowReader interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func versionOf(ctx context.Context, db rowReader) (found schemaVersion, err error) {
	var exists bool
	if err = db.QueryRowContext(ctx, `SELECT count(*) > 0 FROM sqlite_master`).Scan(&exists); err == nil && exists {
		err = db.QueryRowContext(ctx, `SELECT main, visibility FROM aloft_schema`).Scan(&found.main, &found.visibility)
	}
	if err != nil {
		return noSchema, fmt.Errorf("%w; check the file's owner, or move it away to start without its histories", err)
	}
	return found, nil
}

// migrate brings the file to the current schema.
func (d database) migrate(ctx context.Context) error {
	// SQLite would make the file readable by all. It gives its journals the same mode.
	f, err := os.OpenFile(string(d), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = f.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	db, err := d.open()
	if err != nil {
		return err
	}
	defer db.Close()
	for done := false; !done && err == nil; {
		done, err = advance(ctx, db)
	}
	return err
}

// advance takes one step. It reads the version, changes the tables and records the new version
// under SQLite's write lock, so no step runs twice, and a crash leaves all of it or none.
func advance(ctx context.Context, db *sql.DB) (done bool, err error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after the commit
	found, err := versionOf(ctx, tx)
	switch {
	case err != nil:
	case found == currentSchema:
		if done, err = visibilityIsCurrent(ctx, tx); done || err != nil {
			return done, err
		}
		err = rebuildVisibility(ctx, tx)
	case found == noSchema:
		err = create(ctx, tx)
	default:
		err = upgrade(ctx, tx, found)
	}
	if err != nil {
		return false, err
	}
	return false, tx.Commit()
}

func create(ctx context.Context, tx *sql.Tx) error {
	if err := schema.SetupSchemaOnDB(txAdmin{tx: tx}); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE aloft_schema (main TEXT NOT NULL, visibility TEXT NOT NULL)`); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO aloft_schema VALUES (?, ?)`, currentSchema.main, currentSchema.visibility); err != nil {
		return err
	}
	return recordVisibility(ctx, tx)
}

func upgrade(ctx context.Context, tx *sql.Tx, found schemaVersion) error {
	steps, err := stepsFrom(found)
	if err != nil {
		return err
	}
	next := steps[0]
	for _, script := range next.scripts {
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return fmt.Errorf("migrate schema %s to %s: %w; it stays at %[1]s, so run the Aloft that knows that, "+
				"or move the file away to start without its histories", found, next.to, err)
		}
	}
	_, err = tx.ExecContext(ctx, `UPDATE aloft_schema SET main = ?, visibility = ?`, next.to.main, next.to.visibility)
	return err
}

// txAdmin runs Temporal's schema setup, which calls only Exec, in a transaction.
type txAdmin struct {
	sqlplugin.AdminDB
	tx *sql.Tx
}

func (a txAdmin) Exec(stmt string, args ...any) error {
	_, err := a.tx.Exec(stmt, args...)
	return err
}
