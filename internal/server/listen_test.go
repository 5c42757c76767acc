package server

import (
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
)

// It asks the guard alone, and binds nothing.
func TestOnlyLoopbackIsOpenWithoutAnAdmin(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	key, err := seal.LoadKey(filepath.Join(dir, "key"))
	require.NoError(t, err)
	db, err := store.Open(ctx, filepath.Join(dir, "db"), key)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.SetLocalToken(ctx, "root", "local")
	require.NoError(t, err)
	callers := auth.New(auth.Options{Store: db, Quick: true})

	require.NoError(t, mayListen(ctx, netip.IPv6Loopback(), callers))
	for _, address := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		require.ErrorContains(t, mayListen(ctx, address, callers), "set ALOFT_INITIAL_ADMIN")
	}
	require.NoError(t, callers.SeedAdmin(ctx, "ada:open sesame"))
	require.NoError(t, mayListen(ctx, netip.IPv4Unspecified(), callers))
}
