package prompt

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

var alice, admin = domain.User{ID: "a"}, domain.User{ID: "b", Role: domain.RoleAdmin}

func request() domain.Request { return domain.Request{ID: "r", Owner: alice, CreatedAt: time.Now()} }

func TestOnlyTheOwnerAnswersAndOnlyOnce(t *testing.T) {
	var desk Desk
	terminal, err := desk.Open(t.Context(), request(), func(session string) {
		_, err := desk.Join(session, admin)
		require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
		require.Error(t, desk.Decline(session, admin))
		user, err := desk.Join(session, alice)
		require.NoError(t, err)
		_, err = desk.Join(session, alice)
		require.Error(t, err)
		go func() {
			_, _ = io.WriteString(user, "123456")
			_ = user.Close()
		}()
	})
	require.NoError(t, err)
	typed, err := io.ReadAll(terminal)
	require.NoError(t, err)
	require.Equal(t, "123456", string(typed))
}

func TestHowLongALoginWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var desk Desk
		waited := func(announce func(string)) time.Duration {
			start := time.Now()
			_, err := desk.Open(t.Context(), request(), announce)
			require.ErrorIs(t, err, ErrNobody)
			require.Empty(t, desk.sessions)
			return time.Since(start)
		}
		require.Equal(t, arrivalTime, waited(func(string) {}), "nobody follows the log")
		leave := desk.Attend("r")
		require.Equal(t, joinTime, waited(func(string) {}), "a follower who does not connect")
		require.Zero(t, waited(func(session string) { require.NoError(t, desk.Decline(session, alice)) }))
		leave()
		require.Empty(t, desk.followers)
	})
}
