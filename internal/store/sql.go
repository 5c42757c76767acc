package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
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

// filter builds a WHERE clause. In a condition, each ? stands for the next argument.
type filter struct {
	conditions []string
	args       []any
}

func (f *filter) and(condition string, args ...any) *filter {
	var text strings.Builder
	for _, arg := range args {
		before, after, _ := strings.Cut(condition, "?")
		f.args = append(f.args, arg)
		text.WriteString(before + "$" + strconv.Itoa(len(f.args)))
		condition = after
	}
	f.conditions = append(f.conditions, "("+text.String()+condition+")")
	return f
}

// andIn requires column to be one of values, unless there are none.
func andIn[T any](f *filter, column string, values []T) {
	if len(values) == 0 {
		return
	}
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	f.and(column+" IN (?"+strings.Repeat(", ?", len(values)-1)+")", args...)
}

// andNotIn requires column to be none of values.
func andNotIn(f *filter, column string, values []string) *filter {
	andIn(f, column+" NOT", values)
	return f
}

func (f *filter) String() string {
	if len(f.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(f.conditions, " AND ")
}

func where(condition string, args ...any) *filter { return new(filter).and(condition, args...) }

// micros reads and writes a time as microseconds since the epoch, 0 being the zero time.
type micros struct{ t *time.Time }

func at(t time.Time) micros { return micros{&t} }

func (m micros) Value() (driver.Value, error) {
	if m.t.IsZero() {
		return int64(0), nil
	}
	return m.t.UnixMicro(), nil
}

func (m micros) Scan(src any) error {
	n, ok := src.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", src)
	}
	if n != 0 {
		*m.t = time.UnixMicro(n)
	}
	return nil
}

// jsonText reads and writes a value as JSON text.
type jsonText[T any] struct{ v *T }

func asJSON[T any](v *T) jsonText[T] { return jsonText[T]{v} }

func (j jsonText[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v)
	return string(data), err
}

func (j jsonText[T]) Scan(src any) error {
	text, ok := src.(string)
	if !ok {
		return errors.New("JSON is not stored as text")
	}
	return json.Unmarshal([]byte(text), j.v)
}

// placeholders returns the parameters of some rows of VALUES.
func placeholders(rows, columns int) string {
	var text strings.Builder
	for n := range rows * columns {
		if n%columns == 0 && n > 0 {
			text.WriteString("), (")
		} else if n > 0 {
			text.WriteString(", ")
		}
		text.WriteString("$" + strconv.Itoa(n+1))
	}
	return "(" + text.String() + ")"
}

// atMost limits a query, unless rows is negative.
func atMost(rows int) string {
	if rows < 0 {
		return ""
	}
	return " LIMIT " + strconv.Itoa(rows)
}

// storable mends the texts among args, on both databases so that they agree.
func storable(args []driver.NamedValue) []driver.NamedValue {
	for i, arg := range args {
		if text, ok := arg.Value.(string); ok {
			args[i].Value = storableText(text)
		}
	}
	return args
}

// storableText puts U+FFFD in place of each byte that PostgreSQL refuses in a text: NUL, and what is not UTF-8.
func storableText(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text
	}
	return strings.Map(func(r rune) rune { return cmp.Or(r, utf8.RuneError) }, text)
}
