package temporalserver

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"
)

// sinceOldest undoes, for each version, what Temporal's migration to it did.
var sinceOldest = []struct{ before, undo string }{
	{"0.10", `DROP TABLE current_chasm_executions`},
	{"0.9", `DROP TABLE tasks_v2; DROP TABLE task_queues_v2`},
	{"0.8", `DROP TABLE chasm_node_maps`},
	{"0.6", `ALTER TABLE current_executions DROP COLUMN data; ALTER TABLE current_executions DROP COLUMN data_encoding`},
	{"0.5", `ALTER TABLE current_executions DROP COLUMN start_time`},
	{"0.3", `DROP TABLE nexus_endpoints; DROP TABLE nexus_endpoints_partition_status`},
	{"0.2", `DROP TABLE queues; DROP TABLE queue_messages`},
	{"0.1", `DROP TABLE task_queue_user_data; DROP TABLE build_id_to_task_queue`},
}

func texts(t *testing.T, d database, query string) (found []string) {
	t.Helper()
	db, err := d.open()
	require.NoError(t, err)
	defer db.Close()
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var text string
		require.NoError(t, rows.Scan(&text))
		found = append(found, text)
	}
	require.NoError(t, rows.Err())
	return found
}

func execute(t *testing.T, d database, script string) {
	t.Helper()
	db, err := sql.Open("sqlite", "file:"+d.uriPath())
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec("PRAGMA synchronous = off; BEGIN; " + script + "; COMMIT")
	require.NoError(t, err)
}

// shape lists every column, index and trigger.
func shape(t *testing.T, d database) []string {
	return texts(t, d, `SELECT m.name || ' ' || c.name || ' ' || upper(c.type) || ' ' || c.pk FROM sqlite_master m, pragma_table_xinfo(m.name) c WHERE m.type = 'table'
		UNION SELECT type || ' ' || name FROM sqlite_master ORDER BY 1`)
}

func age(t *testing.T, d database, version string) {
	for _, step := range sinceOldest {
		if compare(step.before, version) >= 0 {
			execute(t, d, step.undo)
		}
	}
	execute(t, d, `UPDATE aloft_schema SET main = '`+version+`'`)
}

func fresh(t *testing.T) (dir string, dbs databases) {
	dir = t.TempDir()
	dbs, err := prepareDatabases(t.Context(), dir)
	require.NoError(t, err)
	return dir, dbs
}

func TestTheOldestSchemaIsMigratedOnceByManyAtOnce(t *testing.T) {
	dir, dbs := fresh(t)
	want := shape(t, dbs.main)
	age(t, dbs.main, oldestSchema)
	require.NotEqual(t, want, shape(t, dbs.main))
	var starts errgroup.Group
	for range 4 {
		starts.Go(func() error { _, err := prepareDatabases(t.Context(), dir); return err })
	}
	require.NoError(t, starts.Wait())
	require.Equal(t, want, shape(t, dbs.main))
	require.Equal(t, []string{currentSchema.main}, texts(t, dbs.main, `SELECT main FROM aloft_schema`))
}

func TestAFailedMigrationLeavesNoneOfItself(t *testing.T) {
	dir, dbs := fresh(t)
	want := shape(t, dbs.main)
	age(t, dbs.main, "0.8")
	execute(t, dbs.main, `CREATE TABLE task_queues_v2 (in_the_way)`) // of the second statement on the way to 0.10
	_, err := prepareDatabases(t.Context(), dir)
	require.ErrorContains(t, err, "migrate schema 0.9/0.1 to 0.10/0.1")
	require.Equal(t, []string{"0.9"}, texts(t, dbs.main, `SELECT main FROM aloft_schema`))
	require.Empty(t, texts(t, dbs.main, `SELECT name FROM sqlite_master WHERE name = 'tasks_v2'`))

	execute(t, dbs.main, `DROP TABLE task_queues_v2`)
	_, err = prepareDatabases(t.Context(), dir)
	require.NoError(t, err)
	require.Equal(t, want, shape(t, dbs.main))
}

func TestAnOldFileIsNotMigratedBesideANewerOne(t *testing.T) {
	dir, dbs := fresh(t)
	age(t, dbs.main, "0.9")
	execute(t, dbs.visibility, `UPDATE aloft_schema SET visibility = '0.99'`)
	requireRefusedUntouched(t, dir, "upgrade Aloft")
}

// If this fails after an upgrade of Temporal, its migrations miss a change, and we need a step of our own.
func TestADatabaseOfAnOlderTemporalComesToTheShapeOfANewOneAndRuns(t *testing.T) {
	script, err := os.ReadFile("testdata/schema-1.24.2.sql")
	require.NoError(t, err)
	_, made := fresh(t)
	dir := t.TempDir()
	old := databases{database(filepath.Join(dir, "temporal.db")), database(filepath.Join(dir, "temporal-visibility.db"))}
	execute(t, old.main, string(script))
	execute(t, old.visibility, string(script)+`INSERT INTO executions_visibility
		(namespace_id, run_id, start_time, execution_time, workflow_id, workflow_type_name, status, encoding, search_attributes)
		VALUES ('n', 'r', '2024-06-01 00:00:00', '2024-06-01 00:00:00', 'earlier', 'story', 2, 'Proto3', '{"Keyword01": "ada"}')`)

	_, err = prepareDatabases(t.Context(), dir)
	require.NoError(t, err)
	require.Equal(t, shape(t, made.main), shape(t, old.main))
	require.Equal(t, shape(t, made.visibility), shape(t, old.visibility))
	require.Equal(t, []string{"earlier"}, texts(t, old.visibility, `SELECT workflow_id FROM executions_visibility WHERE Keyword01 = 'ada'`))

	s := startServer(t, Options{Dir: dir})
	require.NoError(t, beginStory(testContext(t), s))
	require.Eventually(t, func() bool {
		listed, err := s.Client().ListWorkflow(testContext(t), &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowId = 'story'"})
		return err == nil && len(listed.GetExecutions()) == 1
	}, patience, 50*time.Millisecond)
}

func TestAWorkflowOutlivesAMigration(t *testing.T) {
	before, after := t.TempDir(), t.TempDir()
	first := startServer(t, Options{Dir: before})
	require.NoError(t, beginStory(testContext(t), first))
	first.Stop()
	// A copy, since Temporal keeps its handles on the files.
	old := database(filepath.Join(after, "temporal.db"))
	texts(t, database(filepath.Join(before, "temporal.db")), `VACUUM INTO '`+string(old)+`'`)
	age(t, old, "0.8")

	s := startServer(t, Options{Dir: after})
	w := newWorker(s, func() {})
	require.NoError(t, w.Start())
	defer w.Stop()
	require.NoError(t, s.Client().SignalWorkflow(testContext(t), "story", "", "finish", "migrated"))
	var said string
	require.NoError(t, s.Client().GetWorkflow(testContext(t), "story", "").Get(testContext(t), &said))
	require.Equal(t, "migrated", said)
}
