// Package pgtest gives tests empty PostgreSQL databases on a server that is already running.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Variable holds the URL of the server on which tests are to keep their stores. Its user must be able to create databases.
const Variable = "ALOFT_TEST_POSTGRES"

// Server returns the URL in [Variable], or "" if tests are to use SQLite.
func Server() string { return os.Getenv(Variable) }

// NewDatabase creates an empty database, and returns its URL. drop deletes it, if the server is still there.
func NewDatabase(t require.TestingT, server string) (database string, drop func()) {
	return create(t, server, "template1")
}

// CopyDatabase is like [NewDatabase] for a copy of the one at a URL, which nobody may have open.
func CopyDatabase(t require.TestingT, server, original string) (database string, drop func()) {
	u, err := url.Parse(original)
	require.NoError(t, err)
	return create(t, server, strings.TrimPrefix(u.Path, "/"))
}

func create(t require.TestingT, server, template string) (database string, drop func()) {
	u, err := url.Parse(server)
	require.NoError(t, err)
	name := "test_" + strings.ToLower(rand.Text())
	require.NoError(t, Exec(server, "CREATE DATABASE "+name+" TEMPLATE "+template))
	u.Path = "/" + name
	return u.String(), func() { _ = Exec(server, "DROP DATABASE "+name+" WITH (FORCE)") }
}

// Exec runs statements on a connection of their own.
func Exec(database, statements string) error {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statements).Close()
}
