package store

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/pgtest"
)

// inUse returns a SQLite store in dir that has a cluster, a managed job and an upload.
func inUse(t *testing.T, dir string) *stage {
	db := must(openAt(t, filepath.Join(dir, "aloft.db"), dir))
	s := stageOn(t.Context(), t, db, must(db.SetLocalToken(t.Context(), "ada", "token")))
	s.upload("code", "a", "b")
	s.print(s.run(s.launch("dev")))
	s.run(s.attempt(s.letIn(s.submit(domain.ManagedJob{}, "code")), 0))
	return s
}

func rowsOf(t *testing.T, s *Store) map[string][]string {
	tables := dump(t, s)
	delete(tables, "goose_db_version")
	return tables
}

func TestACopyHasEveryRowAndCanBeMadeAgainUntilItIsUsed(t *testing.T) {
	postgresOnly(t)
	t.Parallel()
	dir := t.TempDir()
	s, url := inUse(t, dir), newPlace(t, dir)
	s.sql(`INSERT INTO pool_hosts (id, pool, name, position, owner, workspace, sealed) VALUES ('h', 'p', 'n', 0, 'b0b', 'lab', x'')`)
	s.sql(`INSERT INTO pool_seats VALUES ('h', 'a', 'c', 'n', 0, 0, 0.1, 16, '[]', 'soon', TRUE, FALSE)`)
	require.ErrorContains(t, s.CopyTo(s.ctx, url), "pool_seats")
	require.NoError(t, pgtest.Exec(url, `DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM users); END $$`))

	s.sql(`UPDATE pool_seats SET lease = $1`, 1<<60)
	s.ok(s.CopyTo(s.ctx, url))
	s.launch("later")
	s.ok(s.CopyTo(s.ctx, url))
	moved := must(openAt(t, url, dir))
	require.Equal(t, rowsOf(t, s.Store), rowsOf(t, moved))
	require.Equal(t, must(s.Clusters(s.ctx, ClusterFilter{})), must(moved.Clusters(s.ctx, ClusterFilter{})))
	require.Equal(t, must(s.Hosts(s.ctx, "")), must(moved.Hosts(s.ctx, "")))
	require.Equal(t, s.job(1), must(moved.ManagedJob(s.ctx, 1)))

	must(moved.CancelJobs(s.ctx, []int{1}, s.users[0]))
	used := rowsOf(t, moved)
	require.ErrorContains(t, s.CopyTo(s.ctx, url), "has been used since")
	require.Equal(t, used, rowsOf(t, moved))
}

func TestACopyRefusesOtherData(t *testing.T) {
	postgresOnly(t)
	t.Parallel()
	s, other := inUse(t, t.TempDir()), newFixture(t)
	before := dump(t, other.Store)
	require.ErrorContains(t, s.CopyTo(s.ctx, other.place), "another installation")
	require.Equal(t, before, dump(t, other.Store))

	foreign := newPlace(t, "")
	s.ok(pgtest.Exec(foreign, `CREATE TABLE users (name TEXT)`))
	require.ErrorContains(t, s.CopyTo(s.ctx, foreign), `"users"`)
	require.Error(t, pgtest.Exec(foreign, `SELECT FROM goose_db_version`))
}

func TestASnapshotIsOfOneMoment(t *testing.T) {
	sqliteOnly(t)
	t.Parallel()
	dir := t.TempDir()
	s, from := inUse(t, dir), filepath.Join(dir, "aloft.db")
	writing, stop := context.WithCancel(s.ctx)
	stopped := make(chan error)
	go func() {
		var err error
		for err == nil {
			err = s.Audit(writing, domain.AuditEntry{})
		}
		stopped <- err
	}()
	defer func() { stop(); require.ErrorIs(t, <-stopped, context.Canceled) }()
	for range 3 {
		to := filepath.Join(t.TempDir(), "it's a copy?")
		s.ok(Snapshot(s.ctx, from, to))
		require.ErrorIs(t, Snapshot(s.ctx, from, to), os.ErrExist)
		require.Equal(t, os.FileMode(0o600), must(os.Stat(to)).Mode().Perm())
		copied := must(openAt(t, to, dir))
		require.Equal(t, s.job(1), must(copied.ManagedJob(s.ctx, 1)))
		require.Equal(t, []bool{true}, must(all(copied.read(s.ctx), itself[bool], `SELECT audit_count = (SELECT COUNT(*) FROM audit_log) FROM installation`)))
	}
	require.ErrorIs(t, Snapshot(s.ctx, from+"x", from+"y"), os.ErrNotExist)
}
