package prepared

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func open(t *testing.T, d Driver) *sql.Conn {
	db := sql.OpenDB(d.Connector(":memory:"))
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	c, err := db.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	_, err = c.ExecContext(t.Context(), `CREATE TABLE numbers (n INTEGER PRIMARY KEY); INSERT INTO numbers VALUES (1), (2), (3)`)
	require.NoError(t, err)
	return c
}

func idle(t *testing.T, c *sql.Conn, query string) (s statement, all int) {
	require.NoError(t, c.Raw(func(raw any) error {
		s, all = raw.(*conn).idle[query], len(raw.(*conn).idle)
		return nil
	}))
	return s, all
}

func TestAStatementIsPreparedOnceAndSurvivesItsErrors(t *testing.T) {
	const insert = `INSERT INTO numbers VALUES (?)`
	c := open(t, Driver{})
	_, err := c.ExecContext(t.Context(), insert, 1)
	require.ErrorContains(t, err, "UNIQUE")
	first, _ := idle(t, c, insert)
	require.NotNil(t, first)
	_, err = c.ExecContext(t.Context(), insert, 4)
	require.NoError(t, err)
	second, _ := idle(t, c, insert)
	require.Same(t, first, second)
}

func TestOpenRowsOutlastTheSameQueryAndManyOthers(t *testing.T) {
	const from = `SELECT n FROM numbers WHERE n >= ?`
	c := open(t, Driver{})
	outer, err := c.QueryContext(t.Context(), from, 1)
	require.NoError(t, err)
	var read []int
	for outer.Next() {
		var n, inner int
		require.NoError(t, outer.Scan(&n))
		read = append(read, n)
		require.NoError(t, c.QueryRowContext(t.Context(), from, 3).Scan(&inner))
		require.Equal(t, 3, inner)
		for i := range MostKept {
			require.NoError(t, c.QueryRowContext(t.Context(), fmt.Sprint(`SELECT `, n, `+`, i)).Scan(&inner))
			require.Equal(t, n+i, inner)
		}
	}
	require.NoError(t, outer.Err())
	require.Equal(t, []int{1, 2, 3}, read)
	_, all := idle(t, c, from)
	require.LessOrEqual(t, all, MostKept)
}

func TestRowsTellTheirColumnsTypes(t *testing.T) {
	found, err := open(t, Driver{}).QueryContext(t.Context(), `SELECT n FROM numbers`)
	require.NoError(t, err)
	defer found.Close()
	columns, err := found.ColumnTypes()
	require.NoError(t, err)
	require.Equal(t, "INTEGER", columns[0].DatabaseTypeName())
	require.NoError(t, found.Err())
}

func TestABriefStatementEndsIfItHasBegun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := open(t, Driver{Brief: true, Mend: func(args []driver.NamedValue) []driver.NamedValue {
		if len(args) > 0 {
			cancel()
		}
		return args
	}})
	_, err := c.ExecContext(ctx, `INSERT INTO numbers VALUES (?)`, 4)
	require.NoError(t, err)
	_, err = c.ExecContext(ctx, `INSERT INTO numbers VALUES (?)`, 5)
	require.ErrorIs(t, err, context.Canceled)
	var last int
	require.NoError(t, c.QueryRowContext(t.Context(), `SELECT MAX(n) FROM numbers`).Scan(&last))
	require.Equal(t, 4, last)
}
