package store

import (
	"database/sql/driver"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

// IsFull reports whether err comes from a write to a full disk.
func IsFull(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code() == sqlitelib.SQLITE_FULL || sqlState(err) == "53100"
}

// IsUnreachable reports whether err says that the database is down or does not answer in time, so that
// the call is worth repeating. A write that fails so may have been committed, or may be in a moment.
func IsUnreachable(err error) bool {
	_, ok := errors.AsType[*unreachable](err)
	return ok
}

// unreachable keeps only the text of its cause, so that nobody takes a timeout in there for their own context's.
type unreachable struct {
	cause string
	// stale says that an idle connection was found dead and nothing has happened, so that another is worth a try.
	stale bool
}

func lost(cause error) *unreachable {
	return &unreachable{cause: strings.Join(strings.Fields(cause.Error()), " ")}
}

func (e *unreachable) Error() string { return "the database cannot be reached: " + e.cause }

func (e *unreachable) Is(target error) bool { return e.stale && target == driver.ErrBadConn }

// sqlState returns the code of an error from PostgreSQL, or "".
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// isPassing reports whether PostgreSQL has refused for a reason that will pass.
func isPassing(err error) bool {
	switch sqlState(err) {
	case "55P03", "57014", "40P01", // a lock or a statement took too long; a deadlock
		"57P01", "57P02", "57P03", "53300", // it is stopping or starting; it has too many connections
		"25006": // it has become a standby
		return true
	}
	return false
}

// connectError tells a server that is away from one that refuses us, or that we refuse.
func connectError(err error) error {
	if _, failed := errors.AsType[*pgconn.ConnectError](err); failed && sqlState(err) == "" || isPassing(err) {
		return lost(err)
	}
	return err
}
