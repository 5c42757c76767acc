package temporalserver

import (
	"context"
	"database/sql"
	"fmt"
	"hash/crc32"
	"io/fs"

	schemas "go.temporal.io/server/schema"
)

// Temporal ships no migrations for the visibility tables on SQLite, and changes them without a new version.
// So a file's user_version holds a checksum of the script that made them, and they are made anew when that differs.

const visibilityTable = "executions_visibility"

func visibilityScript() (script string, checksum int32, err error) {
	text, err := fs.ReadFile(schemas.Assets(), "sqlite/v3/visibility/schema.sql")
	return string(text), int32(crc32.ChecksumIEEE(text) >> 1), err
}

func visibilityIsCurrent(ctx context.Context, db rowReader) (bool, error) {
	_, want, err := visibilityScript()
	if err != nil {
		return false, err
	}
	var found int32
	err = db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&found)
	return found == want, err
}

func recordVisibility(ctx context.Context, tx *sql.Tx) error {
	_, checksum, err := visibilityScript()
	if err == nil {
		_, err = tx.ExecContext(ctx, fmt.Sprint(`PRAGMA user_version = `, checksum))
	}
	return err
}

// rebuildVisibility keeps the rows. Generated columns and text indexes follow from them.
func rebuildVisibility(ctx context.Context, tx *sql.Tx) error {
	script, _, err := visibilityScript()
	if err != nil {
		return err
	}
	var stored, drops, shared string // table_info leaves out generated columns
	if err := tx.QueryRowContext(ctx, `SELECT (SELECT group_concat(name) FROM pragma_table_info(?1)),
		(SELECT group_concat('DROP TABLE ' || name, ';') FROM pragma_table_list WHERE type IN ('table', 'virtual') AND name LIKE ?1 || '%')`,
		visibilityTable).Scan(&stored, &drops); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE aloft_kept AS SELECT `+stored+` FROM `+visibilityTable+`;`+drops+`;`+script); err != nil {
		return err
	}
	if err := tx.QueryRowContext(ctx, `SELECT group_concat(name) FROM pragma_table_info(?) JOIN pragma_table_info('aloft_kept') USING (name)`,
		visibilityTable).Scan(&shared); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO `+visibilityTable+` (`+shared+`) SELECT `+shared+` FROM aloft_kept; DROP TABLE aloft_kept`); err != nil {
		return err
	}
	return recordVisibility(ctx, tx)
}
