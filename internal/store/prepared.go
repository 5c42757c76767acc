package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"modernc.org/sqlite"
)

// keptStatements is above the number of fixed statements. The rest have lists of some length in them.
const keptStatements = 256

// connector opens SQLite connections that keep what they have prepared. Parsing a statement costs more than running it.
type connector struct{ dsn string }

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(c.dsn)
	if err != nil {
		return nil, err
	}
	full, ok := conn.(sqliteConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", conn), conn.Close())
	}
	return &keepingConn{sqliteConn: full, kept: map[string]statement{}}, nil
}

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

// keepingConn relies on each query's rows being closed before the next begins, as [all] does.
type keepingConn struct {
	sqliteConn
	kept map[string]statement
}

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.ExecContext(ctx, storable(args))
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(ctx, storable(args))
}

func (c *keepingConn) Close() error {
	c.forget()
	return c.sqliteConn.Close()
}

func (c *keepingConn) statement(ctx context.Context, query string) (statement, error) {
	if s, ok := c.kept[query]; ok {
		return s, nil
	}
	prepared, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	s, ok := prepared.(statement)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the SQLite driver's %T lacks a method", prepared), prepared.Close())
	}
	if len(c.kept) >= keptStatements {
		c.forget()
	}
	c.kept[query] = s
	return s, nil
}

func (c *keepingConn) forget() {
	for _, s := range c.kept {
		_ = s.Close() // it would only repeat the error of its last run
	}
	clear(c.kept)
}
