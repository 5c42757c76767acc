package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/aloft-run/aloft/internal/prepared"
	"github.com/aloft-run/aloft/internal/seal"
)

const (
	postgresReaders = 8
	oldestPostgres  = 14
	connectTimeout  = 2 * time.Second

	// writeLock is the advisory lock that makes the writes of all processes serial. It spells "aloft".
	writeLock = "418431067764"
	// beginWrite takes it. Each statement after that sees all that its earlier holders have committed.
	beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(` + writeLock + `)`

	// The server ends the session of a process that is paused or cut off, and so takes the lock back. The first limit
	// holds between statements, and the second while the server is sending. Compiling a plan costs more than any query here.
	everySession = `SET idle_in_transaction_session_timeout = '3s'; SET tcp_user_timeout = '4s'; SET jit = off;`
	// A session that serves calls has these too.
	servingSession = everySession + `SET lock_timeout = '8s'; SET statement_timeout = '20s';`
	// queuePatience is how long a write waits behind the others of its process.
	queuePatience = 10 * time.Second
	// statementPatience is for a connection that has gone silent while the server answers on others.
	statementPatience = 25 * time.Second
)

// OpenPostgres opens the PostgreSQL database at a postgres:// URL, creating or migrating its tables as needed.
// Any number of processes may have it open. No error holds the URL's password.
func OpenPostgres(ctx context.Context, url string, key *seal.Key) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s := &Store{key: key, changes: new(hub)}
	if err := s.openPostgres(ctx, config); err != nil {
		return nil, fmt.Errorf("cannot open %s (database.url): %w", describe(config), err)
	}
	return s, nil
}

func (s *Store) openPostgres(ctx context.Context, config *pgx.ConnConfig) (err error) {
	if err := migratePostgres(ctx, config); err != nil {
		return err
	}
	if s.listener, err = listen(ctx, config, s.changes); err != nil {
		return err
	}
	// A second writer would only wait for the lock, and if this process were paused, each would hold the others up in turn.
	s.writer = sql.OpenDB(pgConnector{config, s.listener, servingSession})
	s.writer.SetMaxOpenConns(1)
	s.reader = sql.OpenDB(pgConnector{config, s.listener, servingSession + `SET default_transaction_read_only = on`})
	s.reader.SetMaxOpenConns(postgresReaders)
	s.reader.SetMaxIdleConns(postgresReaders)
	if err = s.identify(ctx); err != nil {
		_ = s.Close()
	}
	return err
}

// parseURL quotes none of the text in its errors: in one that is malformed, the password could be anywhere.
func parseURL(text string) (*pgx.ConnConfig, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Opaque != "" || u.Fragment != "" ||
		strings.Contains(u.EscapedPath(), "@") || u.User == nil && strings.Contains(u.RawQuery, "@") {
		return nil, errors.New("database.url is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE; write any of @ / ? # % in the password as %XX")
	}
	config, err := pgx.ParseConfig(text)
	if err != nil {
		if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			bad.ConnString = ""
		}
		return nil, fmt.Errorf("database.url cannot be used: %s", strings.TrimPrefix(err.Error(), "cannot parse ``: "))
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.StatementCacheCapacity = prepared.MostKept
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "aloft")
	if config.ValidateConnect == nil { // of several hosts, the primary
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

func describe(config *pgx.ConnConfig) string {
	return fmt.Sprintf("the database %q at %s", cmp.Or(config.Database, config.User), net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))))
}

// connect opens a session, and runs the statements that set it up.
func connect(ctx context.Context, config *pgx.ConnConfig, setup string) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err = checkServer(conn.PgConn()); err == nil {
		_, err = conn.Exec(ctx, setup)
	}
	if err != nil {
		_ = conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

func checkServer(conn *pgconn.PgConn) error {
	var major int
	if _, _ = fmt.Sscanf(conn.ParameterStatus("server_version"), "%d", &major); major < oldestPostgres {
		return fmt.Errorf("it is on PostgreSQL %d, and Aloft needs %d or later", major, oldestPostgres)
	}
	if encoding := conn.ParameterStatus("server_encoding"); encoding != "UTF8" {
		return fmt.Errorf("its encoding is %s; create one with ENCODING 'UTF8'", encoding)
	}
	return nil
}
