package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/internal/seal"
)

func TestStoresThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	place, stores, errs := newPlace(t, dir), make([]*Store, 4), make([]error, 4)
	must(seal.LoadKey(filepath.Join(dir, "secret.key")))
	var group sync.WaitGroup
	for i := range stores {
		group.Go(func() { stores[i], errs[i] = openAt(t, place, dir) })
	}
	group.Wait()
	require.NoError(t, errors.Join(errs...))
	for _, s := range stores {
		require.Equal(t, stores[0].Installation(), s.Installation())
	}
	require.Len(t, dump(t, stores[0])["goose_db_version"], 1+len(must(migrations.ReadDir("migrations"))))
}

func TestTheWritesOfAllProcessesAreSerial(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	errs := make([]error, 3)
	var group sync.WaitGroup
	for i := range errs {
		s := must(openAt(t, f.place, f.dir))
		hurry(s)
		group.Go(func() {
			for range 30 {
				errs[i] = errors.Join(errs[i], s.write(t.Context(), func(t *tx) error {
					var n int
					t.check(t.row(`SELECT job_count FROM installation`).Scan(&n))
					t.exec(`UPDATE installation SET job_count = $1`, n+1)
					return nil
				}))
			}
		})
	}
	group.Wait()
	require.NoError(t, errors.Join(errs...))
	require.Equal(t, []int{90}, must(all(f.read(t.Context()), itself[int], `SELECT job_count FROM installation`)))
}

func TestAWriteThatStallsLosesItsTurn(t *testing.T) {
	postgresOnly(t)
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	other := must(openAt(t, f.place, f.dir))
	err := f.write(ctx, func(stalled *tx) error {
		stalled.exec(`UPDATE installation SET audit_count = 100`)
		return other.Audit(ctx, domain.AuditEntry{})
	})
	require.True(t, IsUnreachable(err), "%v", err)
	require.NoError(t, f.Audit(ctx, domain.AuditEntry{}))
	require.EqualValues(t, 2, must(f.AuditLog(ctx, AuditFilter{Limit: 1}))[0].ID)
}

func receive(t *testing.T, changed <-chan struct{}) {
	t.Helper()
	select {
	case <-changed:
	case <-time.After(time.Minute):
		t.Fatal("the watcher was not woken")
	}
}

func TestChangesReachOtherProcesses(t *testing.T) {
	postgresOnly(t)
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	other := must(openAt(t, f.place, f.dir))
	watch := func(topic Topic) <-chan struct{} {
		changed, stop := other.Watch(topic)
		t.Cleanup(stop)
		return changed
	}
	touch := func(failure error, topics ...Topic) {
		require.Equal(t, failure, f.write(ctx, func(t *tx) error { t.touch(topics...); return failure }))
	}
	many := []Topic{"it's \\ odd\x00"}
	for i := range 2000 {
		many = append(many, Topic(fmt.Sprint("requests/", i)))
	}
	quiet, odd, last := watch("quiet"), watch(many[0]), watch("requests/999")
	touch(errors.New("refused"), "quiet")
	touch(nil, many...)
	receive(t, odd)
	receive(t, last)
	require.Empty(t, quiet)

	require.Eventually(t, func() bool { return f.Watched("quiet") }, time.Minute, 10*time.Millisecond)
	require.False(t, f.Watched(WorkTopic))

	touch(nil, Topic(strings.Repeat("x", maxPayload)))
	receive(t, quiet)

	require.NoError(t, pgtest.Exec(f.place, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'aloft'`))
	receive(t, quiet)
	require.NoError(t, f.Ping(ctx), "a connection that died while idle is replaced unseen")
	touch(nil, "quiet")
	receive(t, quiet)
}

func TestPayloadsCarryAnyTopics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent, heard []Topic
		for _, text := range rapid.SliceOf(rapid.StringN(1, -1, 8)).Draw(t, "topics") {
			sent = append(sent, Topic(strings.Repeat(text, rapid.IntRange(1, 300).Draw(t, "times"))))
		}
		for _, payload := range payloads(sent) {
			require.Less(t, len(payload), 8000)
			require.False(t, strings.ContainsAny(payload, `'\`))
			topics, all := parseTopics(payload)
			require.False(t, all)
			heard = append(heard, topics...)
		}
		require.Equal(t, slices.Compact(slices.Sorted(slices.Values(sent))), heard)
	})
}

func TestAnotherProcessCountsAsWatchingOnlyForAWhile(t *testing.T) {
	s := &Store{changes: new(hub)}
	s.changes.watchedElsewhere([]Topic{"left"}, -time.Second)
	require.False(t, s.Watched("left"))
	s.changes.watchedElsewhere([]Topic{"followed"}, time.Hour)
	require.True(t, s.Watched("followed"))
	require.Len(t, s.changes.elsewhere, 1)
}

func TestAwaitWaitsOutAnOutageThatComesLater(t *testing.T) {
	s, away := &Store{changes: new(hub)}, lost(context.DeadlineExceeded)
	require.NotErrorIs(t, away, context.DeadlineExceeded)
	require.Equal(t, away, s.Await(t.Context(), WorkTopic, func() (bool, error) { return false, away }))
	outcomes := []error{nil, away, away, nil}
	require.NoError(t, s.Await(t.Context(), WorkTopic, func() (_ bool, err error) {
		s.changes.publishAll()
		err, outcomes = outcomes[0], outcomes[1:]
		return len(outcomes) == 0, err
	}))
	require.Empty(t, outcomes)
}

func TestABadURLIsNamedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{
		"", "hunter2", "mysql://ada:hunter2@127.0.0.1/db", "host=127.0.0.1 password=hunter2", "postgres:ada:hunter2@127.0.0.1",
		"postgres://ada:hunter2@127.0.0.1:port/db", "postgres://ada:hunter2%zz@127.0.0.1/db", "postgres://ada:12/hunter2@127.0.0.1/db",
		"postgres://ada:12?hunter2@127.0.0.1/db", "postgres://ada:12#hunter2@127.0.0.1/db",
		"postgres://ada:hunter2@127.0.0.1/db?sslmode=maybe", "postgres://127.0.0.1/db?password=hunter2&connect_timeout=soon",
	} {
		_, err := parseURL(url)
		require.ErrorContains(t, err, "database.url", url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
