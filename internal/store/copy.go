package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
)

// CopyTo copies a SQLite store, as it is at one moment, into an empty PostgreSQL database: all of it, or nothing.
// It replaces an earlier copy of this store in which nothing has changed since, and refuses any other data.
func (s *Store) CopyTo(ctx context.Context, url string) error {
	if s.listener != nil {
		return errors.New("the store is on PostgreSQL already; move it with pg_dump")
	}
	config, err := parseURL(url)
	if err != nil {
		return err
	}
	if err := s.copyTo(ctx, config); err != nil {
		return fmt.Errorf("cannot copy the store to %s: %w", describe(config), err)
	}
	return nil
}

func (s *Store) copyTo(ctx context.Context, config *pgx.ConnConfig) error {
	from, err := s.reader.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = from.Rollback() }()
	source := &tx{sql: from}
	tables, err := tablesInOrder(source)
	if err != nil {
		return err
	}
	to, err := connect(ctx, config, `SET lock_timeout = 0; SET statement_timeout = 0`)
	if err != nil {
		return connectError(err)
	}
	defer hangUp(to)
	if err := s.checkTarget(ctx, to, tables); err != nil { // before a migration could touch what is not ours
		return err
	}
	if err := migratePostgres(ctx, config); err != nil {
		return err
	}
	if _, err := to.Exec(ctx, beginWrite); err != nil {
		return err
	}
	if err := s.checkTarget(ctx, to, tables); err != nil {
		return err
	}
	list := strings.Join(tables, ", ")
	if _, err := to.Exec(ctx, `TRUNCATE `+list); err != nil { // migrations make a few rows
		return err
	}
	for _, table := range tables {
		if err := copyTable(ctx, source, to, table); err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
	}
	digest, err := digestOf(ctx, to, tables)
	if err == nil {
		_, err = to.Exec(ctx, `COMMENT ON TABLE installation IS '`+digest+`'; ANALYZE `+list+`; COMMIT`)
	}
	return err
}

// tablesInOrder lists SQLite's tables, each after those that it refers to.
func tablesInOrder(q querier) (ordered []string, err error) {
	left, err := all(q, itself[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> $1`, goose.DefaultTablename)
	for err == nil && len(left) > 0 {
		ready := slices.IndexFunc(left, func(table string) bool {
			needed, failed := all(q, itself[string], `SELECT "table" FROM pragma_foreign_key_list($1) WHERE "table" <> $1`, table)
			err = errors.Join(err, failed)
			return !slices.ContainsFunc(needed, func(other string) bool { return slices.Contains(left, other) })
		})
		if ready < 0 {
			return nil, fmt.Errorf("the tables %v refer to each other", left)
		}
		ordered = append(ordered, left[ready])
		left = slices.Delete(left, ready, ready+1)
	}
	return ordered, err
}

// checkTarget refuses a database that holds anything which a copy would destroy.
func (s *Store) checkTarget(ctx context.Context, to *pgx.Conn, tables []string) error {
	texts := func(query string) ([]string, error) {
		rows, _ := to.Query(ctx, query) // the rows carry its error
		return pgx.CollectRows(rows, pgx.RowTo[string])
	}
	there, err := texts(`SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1`)
	there = slices.DeleteFunc(there, func(table string) bool { return table == goose.DefaultTablename })
	if len(there) == 0 {
		return err
	}
	for _, table := range there {
		if !slices.Contains(tables, table) || !slices.Contains(there, "installation") {
			return fmt.Errorf("it has a table %q that is not this Aloft's; give an empty database", table)
		}
	}
	ids, err := texts(`SELECT id FROM installation`)
	if len(ids) == 0 {
		return err // no store has been open on it
	} else if ids[0] != s.installation {
		return errors.New("it holds another installation of Aloft, which `aloftd setup` or a server has made; give an empty database")
	}
	copied, err := texts(`SELECT COALESCE(obj_description('installation'::regclass, 'pg_class'), '')`)
	if err != nil {
		return err
	}
	digest, err := digestOf(ctx, to, there)
	if err == nil && digest != copied[0] {
		return errors.New("it holds an earlier copy that has been used since; go on with that one, or give an empty database")
	}
	return err
}

// digestOf returns a text that changes when any row of the tables does.
func digestOf(ctx context.Context, to *pgx.Conn, tables []string) (digest string, err error) {
	sums := make([]string, len(tables))
	for i, table := range tables {
		sums[i] = `(SELECT COALESCE(SUM(hashtextextended(r::text, 0)), 0) FROM ` + table + ` r)`
	}
	err = to.QueryRow(ctx, `SELECT 'copied from SQLite as ' || (`+strings.Join(sums, " + ")+`)`).Scan(&digest)
	return digest, err
}

// copyTable streams a table's rows, and then counts them on both sides.
func copyTable(ctx context.Context, from *tx, to *pgx.Conn, table string) error {
	rows, err := from.query(`SELECT * FROM ` + table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	names, values, into := make([]string, len(columns)), make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		names[i], into[i] = column.Name(), &values[i]
	}
	_, err = to.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(into...)
		for i, value := range values {
			values[i] = forPostgres(value, columns[i].DatabaseTypeName())
		}
		return values, err
	}))
	if err != nil {
		return err
	}
	var had, has int64
	count := `SELECT COUNT(*) FROM ` + table
	if err = errors.Join(from.row(count).Scan(&had), to.QueryRow(ctx, count).Scan(&has)); err == nil && had != has {
		return fmt.Errorf("%d of its %d rows arrived", has, had)
	}
	return err
}

// forPostgres gives a value from SQLite the type that its column is declared with.
func forPostgres(value any, declared string) any {
	switch v := value.(type) {
	case int64:
		if declared == "BOOLEAN" {
			return v != 0
		}
	case string:
		if declared == "BYTEA" {
			return []byte(v)
		}
		return storableText(v)
	case []byte:
		if v == nil { // an empty one, which must not become NULL
			return []byte{}
		}
	}
	return value
}
