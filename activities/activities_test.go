package activities

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

// isFinal reports whether a step fails for good that gives try's error in its own words, as providers do.
func isFinal(t *testing.T, try func(context.Context) error) bool {
	err := witnessing(t.Context(), func(ctx context.Context) error {
		return domain.Errorf(domain.ErrUnavailable, "no site will do: %v", try(ctx))
	})
	require.ErrorContains(t, err, "no site will do")
	return domain.KindOf(err) != ""
}

func TestAStepThatHasLostTheLeaseDecidesNothing(t *testing.T) {
	db := storetest.Open(t)
	require.True(t, isFinal(t, func(ctx context.Context) error { return errors.Join(db.Ping(ctx), errors.New("it is full")) }))
	require.False(t, isFinal(t, func(ctx context.Context) error { return db.Fenced(7).SetCallbacks(ctx, true) }))
}

func TestAStepThatFoundTheDatabaseAwayDecidesNothing(t *testing.T) {
	db, line := storetest.OpenOnLine(t)
	line.SetDown(true)
	require.False(t, isFinal(t, db.Ping))
}
