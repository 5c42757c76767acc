// Package storetest opens stores for the tests of other packages.
package storetest

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
)

// Open returns an empty store that lasts until the test ends: on the server that [pgtest.Variable] names, or else in SQLite.
func Open(t testing.TB) *store.Store {
	t.Helper()
	if pgtest.Server() == "" {
		return open(t, store.Open, filepath.Join(t.TempDir(), "aloft.db"))
	}
	return open(t, store.OpenPostgres, newDatabase(t))
}

// OpenOnLine returns an empty store on PostgreSQL, and the line by which it reaches that. It skips a test that runs on SQLite.
func OpenOnLine(t testing.TB) (*store.Store, *pgtest.Line) {
	t.Helper()
	if pgtest.Server() == "" {
		t.Skip("this needs a server in " + pgtest.Variable)
	}
	line := pgtest.NewLine(t, newDatabase(t))
	return open(t, store.OpenPostgres, line.URL), line
}

func newDatabase(t testing.TB) string {
	url, drop := pgtest.NewDatabase(t, pgtest.Server())
	t.Cleanup(drop)
	return url
}

func open(t testing.TB, opener func(context.Context, string, *seal.Key) (*store.Store, error), place string) *store.Store {
	key, err := seal.LoadKey(filepath.Join(t.TempDir(), "secret.key"))
	require.NoError(t, err)
	s, err := opener(t.Context(), place, key)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}
