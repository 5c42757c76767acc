// Package storetest opens stores for the tests of other packages.
package storetest

import (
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
	dir := t.TempDir()
	key, err := seal.LoadKey(filepath.Join(dir, "secret.key"))
	require.NoError(t, err)
	place, open := filepath.Join(dir, "aloft.db"), store.Open
	if server := pgtest.Server(); server != "" {
		url, drop := pgtest.NewDatabase(t, server)
		t.Cleanup(drop)
		place, open = url, store.OpenPostgres
	}
	s, err := open(t.Context(), place, key)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}
