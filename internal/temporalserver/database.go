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

	"github.com/blang/semver/v4"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	schema "go.temporal.io/server/schema/sqlite"
)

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

var currentSchema = schemaVersion{main: schema.Version, visibility: schema.VisibilityVersion}

func (v schemaVersion) String() string { return v.main + "/" + v.visibility }

// prepareDatabases creates what is missing in dir, once it has checked what is there.
func prepareDatabases(ctx context.Context, dir string) (databases, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return databases{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return databases{}, err
	}
	dbs := databases{
		main:       database(filepath.Join(dir, "temporal.db")),
		visibility: database(filepath.Join(dir, "temporal-visibility.db")),
	}
	var empty []database
	for _, db := range []database{dbs.main, dbs.visibility} {
		exists, err := db.check(ctx)
		if err != nil {
			return databases{}, fmt.Errorf("%s: %w", db, err)
		}
		if !exists {
			empty = append(empty, db)
		}
	}
	for _, db := range empty {
		if err := db.create(ctx); err != nil {
			return databases{}, fmt.Errorf("create %s: %w", db, err)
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

func (d database) open() (*sql.DB, error) {
	return sql.Open("sqlite", "file:"+d.uriPath()+"?mode=rw&_pragma=synchronous(full)&_pragma=busy_timeout(10000)")
}

// check reports whether the schema exists, and refuses one of another version.
func (d database) check(ctx context.Context) (exists bool, err error) {
	if _, err := os.Stat(string(d)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	db, err := d.open()
	if err != nil {
		return false, err
	}
	defer db.Close()

	const unreadable = "%w; check the file's owner, restore it from a backup, or move it away to start without its workflows"
	if err := db.QueryRowContext(ctx, `SELECT count(*) > 0 FROM sqlite_master`).Scan(&exists); err != nil {
		return false, fmt.Errorf(unreadable, err)
	}
	if !exists {
		return false, nil
	}
	var found schemaVersion
	if err := db.QueryRowContext(ctx, `SELECT main, visibility FROM aloft_schema`).Scan(&found.main, &found.visibility); err != nil {
		return false, fmt.Errorf(unreadable, err)
	}
	switch {
	case found == currentSchema:
		return true, nil
	case newer(found.main, currentSchema.main) || newer(found.visibility, currentSchema.visibility):
		return false, fmt.Errorf("written by a newer Aloft (schema %s, this one knows %s) and left as it is; upgrade Aloft", found, currentSchema)
	default:
		return false, fmt.Errorf("cannot migrate schema %s to %s; run the Aloft that wrote it, or move it away to start without its workflows", found, currentSchema)
	}
}

func newer(a, b string) bool {
	va, errA := semver.ParseTolerant(a)
	vb, errB := semver.ParseTolerant(b)
	return errA == nil && errB == nil && va.GT(vb)
}

// create makes the tables and records their version in one transaction, so a
// crash leaves all of them or an empty database.
func (d database) create(ctx context.Context) error {
	// SQLite would make the file readable by all. It gives its journals the same mode.
	f, err := os.OpenFile(string(d), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	db, err := d.open()
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after the commit
	if err := schema.SetupSchemaOnDB(txAdmin{tx: tx}); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE aloft_schema (main TEXT NOT NULL, visibility TEXT NOT NULL)`); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO aloft_schema VALUES (?, ?)`, currentSchema.main, currentSchema.visibility); err != nil {
		return err
	}
	return tx.Commit()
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
