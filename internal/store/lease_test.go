package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheHolderOfTheLeaseWrites(t *testing.T) {
	s, ctx := newFixture(t).Store, t.Context()
	take := func(seen Lease, holder string) (int64, bool) {
		epoch, taken, err := s.TakeLease(ctx, seen, holder, "")
		require.NoError(t, err)
		return epoch, taken
	}
	look := func() Lease {
		lease, err := s.Lease(ctx)
		require.NoError(t, err)
		return lease
	}
	free := look()
	first, taken := take(free, "a")
	require.True(t, taken)
	_, taken = take(free, "b")
	require.False(t, taken, "two saw it free")

	stale := look()
	require.NoError(t, s.RenewLease(ctx, first))
	_, taken = take(stale, "b")
	require.False(t, taken, "it was renewed just in time")
	require.NoError(t, s.Fenced(first).SetCallbacks(ctx, true))

	second, taken := take(look(), "b")
	require.True(t, taken)
	require.ErrorIs(t, s.Fenced(first).CheckLease(ctx), ErrFenced)
	require.NoError(t, s.Fenced(second).CheckLease(ctx))
	require.ErrorIs(t, s.Fenced(first).SetCallbacks(ctx, false), ErrFenced)
	require.ErrorIs(t, s.RenewLease(ctx, first), ErrFenced)
	require.NoError(t, s.GiveUpLease(ctx, first))
	require.Equal(t, "b", look().Holder)

	require.NoError(t, s.GiveUpLease(ctx, second))
	require.Empty(t, look().Holder)
	require.ErrorIs(t, s.Fenced(second).SetCallbacks(ctx, false), ErrFenced)
}
