package e2e

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// expireAtOnce restarts the server to sweep every second, and gives the named kinds of record the age 0.
func expireAtOnce(w *harness.World, kinds ...string) {
	settings := roomy + "api_server:\n  retention_interval_hours: 0.0003\n"
	for _, kind := range kinds {
		settings += "  " + kind + "_retention_hours: 0\n"
	}
	w.StopServer()
	w.Config(settings)
	w.StartServer()
}

// awaitSweep waits for a whole run of JobRetention that began after now.
func awaitSweep(w *harness.World) {
	w.T.Helper()
	query := fmt.Sprintf("WorkflowType='JobRetention' AND ExecutionStatus='Completed' AND StartTime > '%s'", time.Now().UTC().Format(time.RFC3339Nano))
	w.Until("a run of JobRetention", func() bool { return len(runs(w, query)) > 0 })
}

// editDatabase stands in for time that has passed, or for a history too long to make by hand.
func editDatabase(w *harness.World, statements string) {
	w.T.Helper()
	w.StopServer()
	db, err := sql.Open("sqlite", filepath.Join(w.AloftHome, "aloft.db"))
	require.NoError(w.T, err)
	defer db.Close()
	_, err = db.Exec(statements)
	require.NoError(w.T, err)
}

func blobsIn(w *harness.World, folder string) (found []string) {
	_ = filepath.WalkDir(filepath.Join(w.AloftHome, "blobs", folder), func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			found = append(found, path)
		}
		return nil // what is deleted meanwhile is not found
	})
	return found
}

func TestEachKindExpiresByItsOwnSetting(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	w.Run(managed("-n", "over", "seq 100000")...)
	w.Run(launch("gone", "echo gone")...)
	w.Run("down", "-y", "gone")
	w.Run(launch("dev", "echo earlier")...)
	w.Run("exec", "-d", "dev", "echo still here; "+g.String())
	live := submit(w, "-n", "live", "echo before; "+g.String()+"; echo after")
	g.await(2)
	w.AwaitTask(live, domain.TaskRunning)
	liveStory, liveHistory := w.Story(live), history(w, "dev")
	require.NotEmpty(t, blobsIn(w, "logs"))
	requests := func() []rest.Request { return harness.JSON[[]rest.Request](w, "api", "status", "-a") }
	before := requests()
	// Several batches of them.
	editDatabase(w, `WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)
		INSERT INTO job_events (job_id, position, number, attempt, created_at, status, code, reason)
		SELECT job_id, position, i, attempt, created_at, status, code, reason FROM job_events, n WHERE job_id = 1 AND number = 1`)
	require.Greater(t, len(lines(w.Story(1))), 1000)

	expireAtOnce(w, "job_event", "cluster_event")
	awaitSweep(w)
	require.Empty(t, w.Story(1))
	require.Contains(t, w.Run("jobs", "events", "1").Stdout, "job_event_retention_hours")
	require.NotContains(t, history(w, "gone"), "Taken down")
	require.Len(t, printed(w.Run("jobs", "logs", "1").Stdout), 100000)
	require.Len(t, requests(), len(before))

	expireAtOnce(w, "job_event", "cluster_event", "cluster_debug_event", "requests", "logs", "tasks", "uploads")
	awaitSweep(w)
	for _, args := range [][]string{{"jobs", "logs", "1"}, {"jobs", "logs", "1", "--controller"}, {"logs", "dev", "1"}} {
		require.Contains(t, w.Run(args...).Stdout, "has expired; the setting api_server.logs_retention_hours", args)
	}
	require.Empty(t, blobsIn(w, "logs"))
	require.Equal(t, domain.TaskSucceeded, w.Tasks(1)[0].Status, "it stays in the queue")
	require.NotZero(t, w.Try("events", "gone").Code)
	first := before[len(before)-1].RequestID
	require.Equal(t, http.StatusNotFound, w.Call(http.MethodGet, "/api/get?request_id="+first, nil).Status)
	require.Contains(t, w.Try("api", "logs", first).Stderr, "requests_retention_hours")

	// What is live has lost nothing, and still recovers.
	require.Equal(t, liveStory, w.Story(live))
	require.Equal(t, liveHistory, history(w, "dev"))
	require.Contains(t, w.Run("logs", "dev", "2", "--no-follow").Stdout, "still here")
	require.NotContains(t, w.Run("logs", "dev", "--provision").Stdout, "expired")
	require.True(t, w.LoseNode("live-2", 0))
	g.await(3)
	require.Contains(t, w.Run("jobs", "logs", "2", "--attempt", "1").Stdout, "before")
	g.open()
	w.Run("jobs", "wait", "2")
	w.Until("its log to expire in turn", func() bool { return strings.Contains(w.Run("jobs", "logs", "2").Stdout, "has expired") })
}

func TestUploadsExpireUnlessAJobNeedsThem(t *testing.T) {
	w := newWorld(t)
	g := newGate(w, "run")
	needed, unneeded := rand.Text(), rand.Text()
	w.Write("old/data", unneeded)
	w.Write("new/data", needed)
	w.Run(managed("--workdir", "old", "true")...)
	old := slices.Concat(blobsIn(w, "packs"), blobsIn(w, "trees"))
	require.Len(t, old, 2)
	submit(w, "-n", "live", "--workdir", "new", "cat data >> "+w.Path("seen")+"; "+g.String())
	g.await(1)
	stray := w.Write(filepath.Join(w.AloftHome, "blobs", "packs", "crash", "old"), "no row names it")
	require.NoError(t, os.Chtimes(stray, time.Time{}, time.Now().Add(-48*time.Hour)))
	underWay := w.Write(filepath.Join(w.AloftHome, "blobs", "packs", "crash", "new"), "its row is yet to come")

	expireAtOnce(w, "tasks", "uploads")
	awaitSweep(w)
	require.NoFileExists(t, stray)
	require.FileExists(t, underWay)
	require.FileExists(t, old[0], "a client may be about to use it")

	editDatabase(w, `UPDATE uploads SET used_at = 1; UPDATE packs SET used_at = 1`)
	w.StartServer()
	awaitSweep(w)
	require.NoFileExists(t, old[0])
	require.NoFileExists(t, old[1])
	require.True(t, w.LoseNode("live-2", 0))
	g.await(2)
	require.Equal(t, []string{needed + needed}, fileLines(w.Path("seen")))
	require.Equal(t, []string{unneeded}, printed(w.Run(managed("--workdir", "old", "cat data")...).Stdout), "it is sent again")
}

func TestSweepRemovesOnlyOurOwnOrphans(t *testing.T) {
	needLinux(t)
	w, other := newWorld(t), harness.New(t)
	for _, w := range []*harness.World{w, other} {
		w.Run(launch("dev", "-d", "sleep 4321")...)
	}
	w.Run(launch("kept", "-d", "sleep 1234")...)
	w.AwaitJob("dev", 1, domain.JobRunning)
	ours := only(w, filepath.Join(w.AloftHome, "clusters", "dev-*"))
	// The other installation's cluster has the same name, and its folder lies among ours.
	theirs := only(other, filepath.Join(other.AloftHome, "clusters", "dev-*"))
	among := filepath.Join(filepath.Dir(ours), filepath.Base(theirs))
	require.NoError(t, os.Rename(theirs, among))
	require.NoError(t, os.Symlink(among, theirs))
	checkpoint := w.Write(filepath.Join(w.AloftHome, "checkpoints", "train-1-0badcafe", "0", "step"), "7")

	// As a purge leaves it when its site does not answer.
	editDatabase(w, `UPDATE allocations SET state = 'RELEASED', held = FALSE WHERE cluster_id IN (SELECT id FROM clusters WHERE name = 'dev');
		UPDATE clusters SET status = 'TERMINATED' WHERE name = 'dev'`)
	require.NotEmpty(t, processesWith(w, "sleep 4321"))
	expireAtOnce(w)
	awaitSweep(w)
	require.NoDirExists(t, ours)
	w.Until("the orphan's task to end", func() bool { return len(processesWith(w, "sleep 4321")) == 0 })
	require.FileExists(t, checkpoint)
	require.NotEmpty(t, processesWith(w, "sleep 1234"))
	require.NotEmpty(t, processesWith(other, "sleep 4321"))
	require.Equal(t, []string{"unharmed"}, printed(other.Run("exec", "dev", "echo unharmed").Stdout))
}
