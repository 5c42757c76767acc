package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// querier runs reads, inside a write or outside one.
type querier interface {
	query(query string, args ...any) (*sql.Rows, error)
}

// reading is a querier on the read connections.
type reading struct {
	ctx context.Context
	db  *sql.DB
}

func (s *Store) read(ctx context.Context) reading { return reading{ctx, s.reader} }

func (r reading) query(query string, args ...any) (*sql.Rows, error) {
	rows, err := r.db.QueryContext(r.ctx, query, args...)
	return rows, witnessed(r.ctx, err)
}

// tx is a write under way. The first statement that fails makes the later ones
// do nothing, and is what the write returns.
type tx struct {
	sql     *sql.Tx
	now     time.Time
	err     error
	changed []Topic
}

// write runs do in a transaction and, once that is committed, tells those who watch. No two writes
// overlap, even in different processes. do must not wait for anything: PostgreSQL gives up on one that idles.
func (s *Store) write(ctx context.Context, do func(*tx) error) error {
	return witnessed(ctx, s.transact(ctx, do))
}

func (s *Store) transact(ctx context.Context, do func(*tx) error) error {
	t, end, err := s.begin(ctx)
	if errors.Is(err, driver.ErrBadConn) { // it had died while it was idle
		t, end, err = s.begin(ctx)
	}
	if err != nil {
		return err
	}
	defer end()
	if err := s.fence(t); err != nil {
		return err
	}
	if err := do(t); t.err != nil {
		return t.err
	} else if err != nil {
		return err
	}
	defer s.changes.publish(t.changed) // a commit may go through and yet report failure
	return t.sql.Commit()
}

// begin waits for its turn to write. end rolls back what has not been committed.
func (s *Store) begin(ctx context.Context) (t *tx, end func(), err error) {
	queued := ctx
	if s.listener != nil { // or each in the queue would wait out the limit on the lock in turn
		var cancel context.CancelFunc
		queued, cancel = context.WithTimeout(ctx, queuePatience)
		defer cancel()
	}
	conn, err := s.writer.Conn(queued)
	if err != nil && ctx.Err() == nil && queued.Err() != nil {
		return nil, nil, &unreachable{cause: "other writes have kept it busy for " + queuePatience.String()}
	} else if err != nil {
		return nil, nil, err
	}
	t = new(tx)
	// Once begun, a write runs to its end: cancelling would leave its outcome in doubt.
	if t.sql, err = conn.BeginTx(context.WithValue(context.WithoutCancel(ctx), writeKey{}, t), nil); err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	t.now = time.Now()
	return t, func() { _, _ = t.sql.Rollback(), conn.Close() }, nil
}

// exec runs a statement and reports whether it changed a row.
func (t *tx) exec(query string, args ...any) bool {
	if t.err != nil {
		return false
	}
	result, err := t.sql.Exec(query, args...)
	if err != nil {
		t.err = err
		return false
	}
	n, err := result.RowsAffected()
	t.err = err
	return n > 0
}

func (t *tx) query(query string, args ...any) (*sql.Rows, error) {
	rows, err := t.sql.Query(query, args...)
	t.check(err)
	return rows, err
}

func (t *tx) row(query string, args ...any) *sql.Row {
	row := t.sql.QueryRow(query, args...)
	t.check(row.Err())
	return row
}

// check makes the write fail if err is not nil.
func (t *tx) check(err error) { t.err = cmp.Or(t.err, err) }

func (t *tx) touch(topics ...Topic) { t.changed = append(t.changed, topics...) }

// all runs a query. columns lists the fields of a T that its columns go into.
func all[T any](q querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []T
	for rows.Next() {
		var v T
		if err := rows.Scan(columns(&v)...); err != nil {
			return nil, err
		}
		found = append(found, v)
	}
	return found, rows.Err()
}

// first returns the first of found, or the error missing if there is none.
func first[T any](found []T, err, missing error) (T, error) {
	if len(found) > 0 {
		return found[0], err
	}
	if err == nil {
		err = missing
	}
	var zero T
	return zero, err
}

// itself is the columns of a query that has only one.
func itself[T any](v *T) []any { return []any{v} }
