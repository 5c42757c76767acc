package activities

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/redact"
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

func TestAnyFailureCanBeSentToTemporal(t *testing.T) {
	for _, text := range []string{"cannot read caf\xe9.txt", "cannot read " + strings.Repeat("€", 1<<20)} {
		err := verdict(t.Context(), domain.Errorf(domain.ErrInvalid, "%s", text), redact.New(nil))
		failure := temporal.GetDefaultFailureConverter().ErrorToFailure(err)
		sent, err := failure.Marshal()
		require.NoError(t, err)
		require.Less(t, len(sent), 256<<10, "Temporal warns of more")
		require.Contains(t, failure.GetMessage(), "cannot read ")
	}
}

func TestWhichAnswersToAHeartbeatEndAStep(t *testing.T) {
	for _, answer := range []error{temporal.NewCanceledError(), serviceerror.NewNotFound("timed out"), activity.ErrActivityPaused, activity.ErrActivityReset} {
		require.True(t, calledOff(answer), "%v", answer)
	}
	for _, answer := range []error{nil, serviceerror.NewUnavailable("busy"), context.DeadlineExceeded} {
		require.False(t, calledOff(answer), "%v", answer)
	}
}
