package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/aloft-run/aloft/internal/domain"
)

// pgConnector opens the PostgreSQL connections that serve calls.
type pgConnector struct {
	config   *pgx.ConnConfig
	listener *listener
	setup    string
}

func (pgConnector) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

func (c pgConnector) Connect(ctx context.Context) (driver.Conn, error) {
	up := c.listener.uptime()
	if up.Err() != nil {
		return nil, context.Cause(up)
	}
	bounded, done := within(ctx, up)
	defer done()
	conn, err := connect(bounded, c.config, c.setup)
	switch {
	case err == nil:
		return &pgConn{conn: conn, listener: c.listener, up: up}, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, lost(err) // whatever the reason, since the same settings have worked before
}

// within returns a context for one exchange with the server.
func within(ctx, up context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, statementPatience)
	stop := context.AfterFunc(up, cancel)
	return ctx, func() { stop(); cancel() }
}

// pgConn is a connection that fails as soon as the listener finds the server gone, and whose transactions are serial.
// It gives and takes the same types as SQLite's. Each call is one round trip, or two for a statement that is new to it.
type pgConn struct {
	conn     *pgx.Conn
	listener *listener
	up       context.Context
	writing  *tx // nil outside a transaction
}

// call runs one exchange, and says what its failure means.
func (c *pgConn) call(ctx context.Context, exchange func(context.Context) error) error {
	bounded, done := within(ctx, c.up)
	defer done()
	err := exchange(bounded)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case c.up.Err() != nil:
		err = context.Cause(c.up)
	case c.conn.IsClosed():
		gone := lost(err)
		gone.stale = c.writing == nil && bounded.Err() == nil
		err = gone
	case isPassing(err):
		err = lost(err)
	case sqlState(err) == "54000": // an index entry holds about 2,700 bytes
		return domain.Errorf(domain.ErrInvalid, "a name is too long for the database; use a shorter one")
	default:
		return err
	}
	_ = c.Close()
	return err
}

func (c *pgConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		tag, err := c.conn.Exec(ctx, query, pgArguments(args)...)
		result = driver.RowsAffected(tag.RowsAffected())
		return err
	})
	return result, err
}

func (c *pgConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Rows, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		rows, err := c.conn.Query(ctx, query, pgArguments(args)...)
		if err == nil {
			result, err = fetch(rows)
		}
		return err
	})
	return result, err
}

func pgArguments(args []driver.NamedValue) []any {
	values := make([]any, len(args))
	for i, arg := range storable(args) {
		values[i] = arg.Value
	}
	return values
}

// writeKey is the key under which the context of BeginTx holds the write.
type writeKey struct{}

func (c *pgConn) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	t, ok := ctx.Value(writeKey{}).(*tx)
	if !ok {
		return nil, errors.New("a transaction must be begun by write")
	}
	if _, err := c.ExecContext(ctx, beginWrite, nil); err != nil {
		return nil, err
	}
	c.writing = t
	c.listener.ownWriter.Store(c.conn.PgConn().PID())
	return c, nil
}

// Commit tells the other processes what has changed, which the server does only if it commits.
func (c *pgConn) Commit() error {
	defer func() { c.writing = nil }()
	return c.call(context.Background(), func(ctx context.Context) error {
		tag, err := c.conn.Exec(ctx, notify(changedChannel, c.writing.changed)+`COMMIT`)
		if err == nil && tag.String() != "COMMIT" {
			return fmt.Errorf("the database answered COMMIT with %s", tag)
		}
		return err
	})
}

func (c *pgConn) Rollback() error {
	defer func() { c.writing = nil }()
	_, err := c.ExecContext(context.Background(), `ROLLBACK`, nil)
	return err
}

func (c *pgConn) IsValid() bool {
	return !c.conn.IsClosed() && c.up.Err() == nil && c.conn.PgConn().TxStatus() == 'I'
}

func (c *pgConn) ResetSession(context.Context) error {
	if !c.IsValid() {
		return driver.ErrBadConn
	}
	return nil
}

func (c *pgConn) Close() error {
	c.listener.ownWriter.CompareAndSwap(c.conn.PgConn().PID(), 0) // a commit that it has sent may yet be news
	hangUp(c.conn)
	return nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed in any case
}

func (c *pgConn) Begin() (driver.Tx, error) { return nil, errors.ErrUnsupported }

// Prepare is not needed, since the connection keeps the statements that it has run.
func (c *pgConn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
