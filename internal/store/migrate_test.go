package store

import (
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/seal"
)

func TestAVersion1DatabaseMigratesWhole(t *testing.T) {
	sqliteOnly(t)
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	key := must(seal.LoadKey(filepath.Join(dir, "secret.key")))
	old := must(sql.Open("sqlite", filepath.Join(dir, "aloft.db")))
	must(must(goose.NewProvider(goose.DialectSQLite3, old, must(fs.Sub(migrations, "migrations")))).UpTo(ctx, 1))
	must(old.Exec(string(must(os.ReadFile("testdata/version1.sql")))))
	must(old.Exec(`UPDATE installation SET key_check = $1`, key.Seal("ours", nil)))
	must(old.Exec(`UPDATE tasks SET sealed = $1`, key.Seal("t1", []byte(`{"text": "run: train"}`))))

	dumps := map[string][]string{} // by the query that made each
	for _, table := range must(all(reading{ctx, old}, itself[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence')`)) {
		columns := must(all(reading{ctx, old}, itself[string], `SELECT 'quote(' || name || ')' FROM pragma_table_info($1)`, table))
		query := `SELECT ` + strings.Join(columns, ` || ',' || `) + ` FROM ` + table + ` ORDER BY 1`
		dumps[query] = must(all(reading{ctx, old}, itself[string], query))
		require.NotEmpty(t, dumps[query], table)
	}
	require.Len(t, dumps, 16)
	require.NoError(t, old.Close())

	db := must(openAt(t, filepath.Join(dir, "aloft.db"), dir))
	for query, rows := range dumps {
		require.Equal(t, rows, must(all(db.read(ctx), itself[string], query)), query)
	}
	s := stageOn(ctx, t, db, domain.User{ID: "u1"})
	require.Zero(t, s.rows("pragma_foreign_key_check"))
	require.Equal(t, "ours", s.Installation())
	require.Equal(t, 1, s.submit(domain.ManagedJob{}))

	// Which packs an upload of then needs is not known, so they stay for as long as any such upload does.
	_, blobs := s.expire(time.Hour, config.Ages{})
	require.Empty(t, blobs)
	require.Equal(t, 1, s.rows("uploads"))
	c := must(s.LiveCluster(ctx, "dev"))
	require.Equal(t, "4242", c.Allocation.Handle)
	require.Equal(t, "run: train", must(s.Task(ctx, c.TaskID)).Text)
	require.Equal(t, "hi\n", s.text(must(s.Job(ctx, c.ID, 1)).Log()))

	s.vacate(c.ID, domain.ClusterTerminated)
	_, blobs = s.expire(time.Hour, config.Ages{})
	require.Equal(t, []string{"packs/p1"}, blobs)
}
