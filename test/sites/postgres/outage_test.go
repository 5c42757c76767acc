//go:build sites

package postgres

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

func newKey(t testing.TB) *seal.Key {
	key, err := seal.LoadKey(filepath.Join(t.TempDir(), "secret.key"))
	require.NoError(t, err)
	return key
}

func open(t testing.TB, url string, key *seal.Key) *store.Store {
	s, err := store.OpenPostgres(t.Context(), url, key)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestCallsFailInAnOutageAndAllGoesOnAfterIt(t *testing.T) {
	t.Parallel()
	server, key, ctx := services.StartPostgres(t), newKey(t), t.Context()
	api, worker := open(t, server.URL, key), open(t, server.URL, key)
	for _, outage := range []struct {
		name       string
		begin, end func()
	}{{"killed", server.Kill, server.Start}, {"hung", server.Pause, server.Resume}} {
		watching, heard := make(chan struct{}), make(chan error, 1)
		begun := sync.OnceFunc(func() { close(watching) })
		go func() {
			heard <- api.Await(ctx, store.JobEventsTopic, func() (bool, error) {
				defer begun()
				key, err := api.SSHKey(ctx, outage.name)
				return key != nil, err
			})
		}()
		<-watching
		require.NoError(t, worker.PutSSHKey(ctx, admin(t, worker).ID, outage.name, []byte("key"))) // which wakes no watcher

		outage.begin()
		began := time.Now()
		var calls sync.WaitGroup
		for range 30 { // more than it has connections
			calls.Go(func() {
				for _, err := range []error{api.Ping(ctx), worker.Audit(ctx, domain.AuditEntry{})} {
					if assert.True(t, store.IsUnreachable(err), "%s: %v", outage.name, err) {
						assert.NotContains(t, err.Error(), server.Password)
					}
				}
			})
		}
		calls.Wait()
		t.Logf("%s: 60 calls failed within %v: %v", outage.name, time.Since(began), api.Ping(ctx))
		_, err := store.OpenPostgres(ctx, server.URL, key)
		require.True(t, store.IsUnreachable(err), "%v", err)
		require.ErrorContains(t, err, "database.url")
		require.NotContains(t, err.Error(), server.Password)

		outage.end()
		began = time.Now()
		require.Eventually(t, func() bool { return api.Ping(ctx) == nil && worker.Audit(ctx, domain.AuditEntry{}) == nil }, harness.Patience, 10*time.Millisecond)
		t.Logf("%s: calls worked again after %v", outage.name, time.Since(began))
		require.NoError(t, <-heard)
	}
}

func admin(t testing.TB, s *store.Store) domain.User {
	user, err := s.SetLocalToken(t.Context(), "ada", "token")
	require.NoError(t, err)
	return user
}

func TestNoWriteIsLostOrDoubledByACrash(t *testing.T) {
	t.Parallel()
	server, key, ctx := services.StartPostgres(t), newKey(t), t.Context()
	var acknowledged, doubtful atomic.Int64
	var over atomic.Bool
	var writers sync.WaitGroup
	for range 3 {
		s := open(t, server.URL, key)
		writers.Go(func() {
			for !over.Load() {
				if err := s.Audit(ctx, domain.AuditEntry{}); err == nil {
					acknowledged.Add(1)
				} else if assert.True(t, store.IsUnreachable(err), "%v", err) {
					doubtful.Add(1)
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	stop := func() { over.Store(true); writers.Wait() }
	defer stop()
	progress := func() {
		goal := acknowledged.Load() + 50
		require.Eventually(t, func() bool { return acknowledged.Load() > goal }, harness.Patience, time.Millisecond)
	}
	for range 2 {
		progress()
		server.Kill()
		server.Start()
	}
	progress()
	stop()
	entries, err := open(t, server.URL, key).AuditLog(ctx, store.AuditFilter{Limit: -1})
	require.NoError(t, err)
	require.EqualValues(t, entries[0].ID, len(entries))
	require.GreaterOrEqual(t, entries[0].ID, acknowledged.Load())
	require.LessOrEqual(t, entries[0].ID, acknowledged.Load()+doubtful.Load())
}

func TestADatabaseThatCannotBeUsedIsNamed(t *testing.T) {
	t.Parallel()
	server, key := services.StartPostgres(t), newKey(t)
	require.NoError(t, pgtest.Exec(server.URL, `CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER libc TEMPLATE template0`))
	for url, want := range map[string]string{
		strings.Replace(server.URL, "@", "x@", 1):                 "password authentication failed",
		strings.Replace(server.URL, "/postgres?", "/missing?", 1): "does not exist",
		strings.Replace(server.URL, "/postgres?", "/latin?", 1):   "its encoding is LATIN1",
	} {
		_, err := store.OpenPostgres(t.Context(), url, key)
		t.Log(err)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "database.url")
		require.NotContains(t, err.Error(), server.Password)
		require.False(t, store.IsUnreachable(err), "waiting will not help")
	}
}
