//go:build sites

package postgres

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/test/services"
)

// BenchmarkStore compares the two databases, both waiting for the disk. Writes are serial, so the time of one gives their rate.
func BenchmarkStore(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) {
		s, err := store.Open(b.Context(), filepath.Join(b.TempDir(), "aloft.db"), newKey(b))
		require.NoError(b, err)
		defer s.Close()
		measure(b, s)
	})
	b.Run("postgres", func(b *testing.B) { measure(b, open(b, services.StartPostgres(b).URL, newKey(b))) })
}

func measure(b *testing.B, s *store.Store) {
	ctx, user, launches := b.Context(), admin(b, s), 0
	var last domain.Request
	launch := func() (err error) {
		launches++
		r := domain.Request{ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: user, Workspace: domain.DefaultWorkspace, ClusterName: "c" + strconv.Itoa(launches)}
		last, err = s.AdmitOrder(ctx, store.Admission{Request: r, Spec: new(store.Spec), Log: "Launching.\n"}, nil)
		return err
	}
	run := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, call())
			}
		})
	}
	for range 100 {
		require.NoError(b, launch())
	}
	run("status of 100 clusters", func() error { _, err := s.Clusters(ctx, store.ClusterFilter{}); return err })
	run("append to a log", func() error { return s.AppendRequestLog(ctx, last.ID, "a line\n") })
	run("record a launch", launch)
}
