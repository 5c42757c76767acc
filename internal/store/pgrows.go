package store

import (
	"database/sql/driver"
	"io"

	"github.com/jackc/pgx/v5"
)

// fetched is a result that has been read whole, so that a lost connection is the query's error and no row's.
type fetched struct {
	columns []string
	rows    [][]any
}

func fetch(rows pgx.Rows) (_ *fetched, err error) {
	f := new(fetched)
	for _, field := range rows.FieldDescriptions() {
		f.columns = append(f.columns, field.Name)
	}
	f.rows, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() })
	return f, err
}

func (f *fetched) Columns() []string { return f.columns }

func (f *fetched) Close() error { return nil }

func (f *fetched) Next(into []driver.Value) (err error) {
	if len(f.rows) == 0 {
		return io.EOF
	}
	for i, value := range f.rows[0] {
		// This widens an INTEGER, and spells out the NUMERIC that a SUM is.
		if into[i], err = driver.DefaultParameterConverter.ConvertValue(value); err != nil {
			return err
		}
	}
	f.rows = f.rows[1:]
	return nil
}
