package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
)

// Snapshot writes to the new file toPath a SQLite database as it was at one moment. It holds up no process that is writing it.
func Snapshot(ctx context.Context, sqlitePath, toPath string) error {
	if _, err := os.Stat(sqlitePath); err != nil {
		return err
	}
	to, err := os.OpenFile(toPath, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", sqliteDSN(sqlitePath)+"&mode=rw")
	if err == nil {
		_, err = db.ExecContext(ctx, `VACUUM INTO $1`, toPath)
		err = errors.Join(err, db.Close())
	}
	if err = errors.Join(err, to.Sync(), to.Close()); err != nil {
		_ = os.Remove(toPath)
		return fmt.Errorf("cannot copy %s: %w", sqlitePath, err)
	}
	return nil
}
