package link

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/sshconfig"
)

func TestAnIdleLinkIsPingedAtEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute+time.Second)
		defer cancel()
		var heard atomic.Bool
		var pings atomic.Int32
		require.False(t, keepAlive(ctx, sshconfig.Host{ServerAliveInterval: time.Minute}, &heard, func() {
			pings.Add(1)
			heard.Store(true)
		}))
		require.EqualValues(t, 10, pings.Load())
	})
}

func TestASilentHostIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, h := time.Now(), sshconfig.Host{ServerAliveInterval: time.Minute, ServerAliveCountMax: 2}
		var pings atomic.Int32
		require.True(t, keepAlive(t.Context(), h, new(atomic.Bool), func() {
			pings.Add(1)
			<-t.Context().Done()
		}))
		require.Equal(t, 3*time.Minute, time.Since(start))
		require.EqualValues(t, 1, pings.Load())
	})
}
