// Package prepared is SQLite's driver with connections that keep the statements they have prepared.
// Parsing a statement costs more than running it.
package prepared

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"modernc.org/sqlite"
)

// MostKept is how many statements a connection keeps. That is above the number of fixed ones;
// the rest have lists of some length in them.
const MostKept = 256

// Driver opens such connections.
type Driver struct {
	// Mend, if set, may change the arguments of each statement.
	Mend func([]driver.NamedValue) []driver.NamedValue
	// Brief says that no statement runs for long. One that has begun then outlasts its
	// context, which spares the goroutine that would interrupt it.
	Brief bool
}

// Open implements [driver.Driver].
func (d Driver) Open(dsn string) (driver.Conn, error) {
	opened, err := new(sqlite.Driver).Open(dsn)
	if err != nil {
		return nil, err
	}
	full, ok := opened.(sqliteConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", opened), opened.Close())
	}
	return &conn{sqliteConn: full, options: d, idle: map[string]statement{}}, nil
}

// Connector returns what [database/sql.OpenDB] takes.
func (d Driver) Connector(dsn string) driver.Connector { return connector{d, dsn} }

type connector struct {
	driver Driver
	dsn    string
}

func (c connector) Driver() driver.Driver                        { return c.driver }
func (c connector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// conn needs no lock: database/sql holds one around every call to it and to its rows.
type conn struct {
	sqliteConn
	options Driver
	idle    map[string]statement // one whose rows are open is not here
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	defer c.keep(query, s)
	return s.ExecContext(c.options.adapt(ctx, args))
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	found, err := s.QueryContext(c.options.adapt(ctx, args))
	if err != nil {
		c.keep(query, s)
		return nil, err
	}
	typed, ok := found.(typedRows)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", found), found.Close(), s.Close())
	}
	return rows{typed, func() { c.keep(query, s) }}, nil
}

func (d Driver) adapt(ctx context.Context, args []driver.NamedValue) (context.Context, []driver.NamedValue) {
	if d.Brief {
		ctx = context.WithoutCancel(ctx)
	}
	if d.Mend != nil {
		args = d.Mend(args)
	}
	return ctx, args
}

func (c *conn) Close() error {
	c.forget()
	return c.sqliteConn.Close()
}

func (c *conn) take(ctx context.Context, query string) (statement, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return s, nil
	}
	fresh, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	s, ok := fresh.(statement)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", fresh), fresh.Close())
	}
	return s, nil
}

func (c *conn) keep(query string, s statement) {
	if _, twin := c.idle[query]; twin || len(c.idle) >= MostKept {
		c.forget()
	}
	c.idle[query] = s
}

func (c *conn) forget() {
	for _, s := range c.idle {
		_ = s.Close() // it would only repeat the error of its last run
	}
	clear(c.idle)
}

// typedRows tell their columns' declared types, without which a boolean is a number.
type typedRows = driver.RowsColumnTypeDatabaseTypeName

type rows struct {
	typedRows
	closed func()
}

func (r rows) Close() error {
	defer r.closed()
	return r.typedRows.Close()
}
