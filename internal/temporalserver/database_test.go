package temporalserver

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	persistencespb "go.temporal.io/server/api/persistence/v1"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/resolver"

	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

func readFiles(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		require.NoError(t, err)
		files[e.Name()] = string(data)
	}
	return files
}

func requireRefusedUntouched(t *testing.T, dir, message string) {
	t.Helper()
	before := readFiles(t, dir)
	_, err := Start(testContext(t), Options{Dir: dir})
	require.ErrorContains(t, err, message)
	require.ErrorContains(t, err, dir)
	require.True(t, maps.Equal(before, readFiles(t, dir)), "the files changed")
}

func TestRefusesAnotherSchemaUntouched(t *testing.T) {
	for change, message := range map[string]string{
		"main = '0.100'":     "upgrade Aloft",
		"visibility = '1.0'": "upgrade Aloft",
		"main = '0.0'":       "cannot migrate",
	} {
		t.Run(change, func(t *testing.T) {
			dir := t.TempDir()
			dbs, err := prepareDatabases(t.Context(), dir)
			require.NoError(t, err)
			db, err := dbs.visibility.open()
			require.NoError(t, err)
			_, err = db.Exec("PRAGMA journal_mode = wal; UPDATE aloft_schema SET " + change)
			require.NoError(t, err)
			require.NoError(t, db.Close())
			require.NoError(t, os.Remove(string(dbs.main))) // and must not be made anew
			requireRefusedUntouched(t, dir, message)
		})
	}
}

func TestRefusesADamagedFileUntouched(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "temporal.db"), []byte("this is not a database at all"), 0o600))
	requireRefusedUntouched(t, dir, "move it away")
}

func TestTemporalsConnectionSyncsEveryCommit(t *testing.T) {
	dbs, err := prepareDatabases(t.Context(), t.TempDir())
	require.NoError(t, err)
	db, err := sql.NewSQLAdminDB(sqlplugin.DbKindMain, dbs.main.config(), resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	require.NoError(t, err)
	defer db.Close()
	// This handle returns no rows, so constraints do the comparing. 2 is FULL.
	require.NoError(t, db.Exec(`CREATE TABLE probe (mode CHECK (mode = 'wal'), sync CHECK (sync = 2))`))
	require.NoError(t, db.Exec(`INSERT INTO probe SELECT * FROM pragma_journal_mode, pragma_synchronous`))
}

func TestBootBringsAnOlderNamespaceUpToDate(t *testing.T) {
	dir := t.TempDir()
	dbs, err := prepareDatabases(t.Context(), dir)
	require.NoError(t, err)
	spec, err := temporalconfig.LoadNamespace()
	require.NoError(t, err)
	older := temporalconfig.NamespaceSpec{Name: spec.Name, Retention: spec.Retention * 2, Keywords: []string{"AloftJob"}}
	require.NoError(t, applyNamespace(t.Context(), dbs.main.config(), older))

	s := startServer(t, Options{Dir: dir})
	reply, err := s.Client().WorkflowService().DescribeNamespace(testContext(t), &workflowservice.DescribeNamespaceRequest{Namespace: spec.Name})
	require.NoError(t, err)
	require.Equal(t, spec.Retention, reply.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration())
	require.Equal(t,
		map[string]string{"Keyword01": "AloftJob", "Keyword02": "AloftUser", "Keyword03": "AloftCluster", "Keyword04": "AloftInfra"},
		reply.GetConfig().GetCustomSearchAttributeAliases())
}

func TestKeywordColumnsRunOut(t *testing.T) {
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprint("Key", i))
	}
	require.ErrorContains(t, addKeywords(&persistencespb.NamespaceConfig{}, names), "no Keyword column is left")
}
