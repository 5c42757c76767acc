package store

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/task"
)

type fixture struct {
	*Store
	dir, place string
	user       domain.User
}

// onPostgres says that the suite runs on the server that [pgtest.Variable] names.
var onPostgres = pgtest.Server() != ""

func sqliteOnly(t *testing.T) {
	if onPostgres {
		t.Skip("this is about SQLite")
	}
}

// newPlace returns the path or the URL for a new store.
func newPlace(t *testing.T, dir string) string {
	if !onPostgres {
		return filepath.Join(dir, "aloft.db")
	}
	url, drop := pgtest.NewDatabase(t, pgtest.Server())
	t.Cleanup(drop)
	return url
}

// openAt opens the store at a place, with the key in dir.
func openAt(t *testing.T, place, dir string) (*Store, error) {
	key, err := seal.LoadKey(filepath.Join(dir, "secret.key"))
	require.NoError(t, err)
	open := OpenPostgres
	if filepath.IsAbs(place) {
		open = Open
	}
	s, err := open(t.Context(), place, key)
	if err == nil {
		t.Cleanup(func() { _ = s.Close() })
	}
	return s, err
}

// hurry spares a store in which nothing crashes the wait for the disk.
func hurry(s *Store) {
	if s.listener == nil {
		must(s.writer.Exec(`PRAGMA synchronous = OFF`))
	}
}

// dump returns the rows of each table as text that is the same on both databases.
func dump(t *testing.T, s *Store) map[string][]string {
	names := `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'`
	if s.listener != nil {
		names = `SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`
	}
	tables := map[string][]string{}
	for _, table := range must(all(s.read(t.Context()), itself[string], names)) {
		rows := must(s.reader.Query(`SELECT * FROM ` + table))
		for tables[table] = nil; rows.Next(); {
			var values []any
			for range must(rows.Columns()) {
				values = append(values, new(sql.NullString))
			}
			require.NoError(t, rows.Scan(values...))
			var row string
			for _, v := range values {
				text := v.(*sql.NullString).String
				row += cmp.Or(map[string]string{"true": "1", "false": "0"}[text], text) + "|"
			}
			tables[table] = append(tables[table], row)
		}
		require.NoError(t, rows.Err())
		slices.Sort(tables[table])
	}
	return tables
}

func newFixture(t *testing.T) fixture {
	f := fixture{dir: filepath.Join(t.TempDir(), "odd ?#% name")}
	require.NoError(t, os.Mkdir(f.dir, 0o700))
	var err error
	f.place = newPlace(t, f.dir)
	f.Store, err = openAt(t, f.place, f.dir)
	require.NoError(t, err)
	f.user, err = f.SetLocalToken(t.Context(), "ada", "token")
	require.NoError(t, err)
	return f
}

func (f fixture) admission(name domain.RequestName, cluster string) Admission {
	a := Admission{Request: domain.Request{ID: uuid.NewString(), Name: name, Owner: f.user, Workspace: domain.DefaultWorkspace, ClusterName: cluster}}
	if name == domain.RequestLaunch || name == domain.RequestExec {
		a.Spec = &Spec{Task: task.Task{Secrets: map[string]string{"KEY": "hunter2-hunter2"}}}
	}
	return a
}

func anyone(domain.Cluster) error { return nil }

func (f fixture) order(t *testing.T, name domain.RequestName) domain.Request {
	r, err := f.AdmitOrder(t.Context(), f.admission(name, "dev"), anyone)
	require.NoError(t, err)
	return r
}

// up brings the cluster dev up, with a job that its agent has not confirmed.
func (f fixture) up(t *testing.T) (domain.Allocation, domain.Job) {
	launch := f.order(t, domain.RequestLaunch)
	_, err := f.TakeOrder(t.Context(), launch.ClusterID)
	require.NoError(t, err)
	a, err := f.Allocate(t.Context(), launch, domain.Placement{Kind: "local", Nodes: 1})
	require.NoError(t, err)
	require.NoError(t, f.Observe(t.Context(), a.ID, domain.Observation{State: domain.AllocationRunning}))
	job, err := f.AddJob(t.Context(), launch, a.ID, "train", "1x[CPU:1]")
	require.NoError(t, err)
	return a, *job
}

func TestSecretsAndTokensAreNotStoredInTheClear(t *testing.T) {
	f := newFixture(t)
	_, err := f.SetLocalToken(t.Context(), "renamed", "sky_SECRETTOKEN")
	require.NoError(t, err)
	r := f.order(t, domain.RequestLaunch)
	files, err := os.ReadDir(f.dir)
	require.NoError(t, err)
	if onPostgres {
		require.NotContains(t, fmt.Sprint(dump(t, f.Store)), "hunter2")
		require.NotContains(t, fmt.Sprint(dump(t, f.Store)), "SECRETTOKEN")
	} else {
		require.GreaterOrEqual(t, len(files), 3)
	}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(f.dir, file.Name()))
		require.NoError(t, err)
		require.NotContains(t, string(data), "hunter2")
		require.NotContains(t, string(data), "SECRETTOKEN")
		info, err := file.Info()
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode().Perm(), file.Name())
	}
	spec, err := f.Task(t.Context(), r.TaskID)
	require.NoError(t, err)
	require.Equal(t, "hunter2-hunter2", spec.Task.Secrets["KEY"])

	token, err := f.TokenByHash(t.Context(), HashSecret("sky_SECRETTOKEN"))
	require.NoError(t, err)
	require.Equal(t, f.user, token.Owner, "a new token is the same person's")
	_, err = f.TokenByHash(t.Context(), HashSecret("token"))
	require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
}

func TestOpenRefusesAnotherKeyAndANewerFormat(t *testing.T) {
	f := newFixture(t)
	again, err := openAt(t, f.place, f.dir)
	require.NoError(t, err)
	require.Equal(t, f.Installation(), again.Installation())

	require.NoError(t, os.Remove(filepath.Join(f.dir, "secret.key")))
	_, err = openAt(t, f.place, f.dir)
	require.ErrorContains(t, err, "put back the secret.key")

	_, err = f.writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
	require.NoError(t, err)
	before := dump(t, f.Store)
	_, err = openAt(t, f.place, f.dir)
	require.ErrorContains(t, err, "version 999")
	require.Equal(t, before, dump(t, f.Store))
}

func TestAFullDiskIsRecognisedAndChangesNothing(t *testing.T) {
	sqliteOnly(t)
	f := newFixture(t)
	_, err := f.writer.Exec(`PRAGMA max_page_count = 1`) // as many as it has
	require.NoError(t, err)
	a := f.admission(domain.RequestLaunch, "dev")
	a.Spec.Text = string(make([]byte, 1<<20))
	_, err = f.AdmitOrder(t.Context(), a, anyone)
	require.True(t, IsFull(err), "%v", err)
	clusters, err := f.Clusters(t.Context(), ClusterFilter{})
	require.NoError(t, err)
	require.Empty(t, clusters)
}

func TestAdmissionIsIdempotent(t *testing.T) {
	f := newFixture(t)
	a := f.admission(domain.RequestLaunch, "dev")
	first, err := f.AdmitOrder(t.Context(), a, anyone)
	require.NoError(t, err)
	second, err := f.AdmitOrder(t.Context(), a, anyone)
	require.NoError(t, err)
	require.Equal(t, first.TaskID, second.TaskID)
	a.Request.Name = domain.RequestDown
	_, err = f.AdmitOrder(t.Context(), a, anyone)
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	orders, err := f.OpenOrders(t.Context(), first.ClusterID)
	require.NoError(t, err)
	require.Len(t, orders, 1)
}

func TestALaunchBehindADownGetsANewCluster(t *testing.T) {
	f := newFixture(t)
	a, job := f.up(t)
	require.NoError(t, f.Finish(t.Context(), job.RequestID, nil, nil))
	down, launch, exec := f.order(t, domain.RequestDown), f.order(t, domain.RequestLaunch), f.order(t, domain.RequestExec)
	require.NoError(t, f.Released(t.Context(), a.ID, domain.JobCancelled, "down"))
	require.NoError(t, f.Vacate(t.Context(), a.ClusterID, domain.ClusterTerminated, "down"))

	fresh, err := f.LiveCluster(t.Context(), "dev")
	require.NoError(t, err)
	require.NotEqual(t, a.ClusterID, fresh.ID)
	ids := func(clusterID string) (ids []string) {
		orders, err := f.OpenOrders(t.Context(), clusterID)
		require.NoError(t, err)
		for _, r := range orders {
			ids = append(ids, r.ID)
		}
		return ids
	}
	require.Equal(t, []string{down.ID}, ids(a.ClusterID))
	require.Equal(t, []string{launch.ID, exec.ID}, ids(fresh.ID))
	job, err = f.Job(t.Context(), a.ClusterID, job.ID)
	require.NoError(t, err)
	require.Equal(t, domain.JobCancelled, job.Status)
}

func TestAJobThatNeverArrivedKeepsItsIDForTheNextPlace(t *testing.T) {
	f := newFixture(t)
	a, job := f.up(t)
	require.NoError(t, f.Released(t.Context(), a.ID, domain.JobCancelled, "undone"))
	require.NoError(t, f.Vacate(t.Context(), a.ClusterID, domain.ClusterInit, "undone"))
	launch, err := f.Request(t.Context(), job.RequestID)
	require.NoError(t, err)
	next, err := f.Allocate(t.Context(), launch, domain.Placement{Kind: "local", Nodes: 1})
	require.NoError(t, err)
	again, err := f.AddJob(t.Context(), launch, next.ID, "train", "")
	require.NoError(t, err)
	require.Equal(t, job.ID, again.ID)
	require.Equal(t, next.ID, again.AllocationID)
}

func TestCollectTakesEachHarvestOnce(t *testing.T) {
	f := newFixture(t)
	a, job := f.up(t)
	h := Harvest{
		To: 10, Changes: []domain.JobChange{{Job: job.ID, Status: domain.JobFailed, ExitCode: new(7), ExitCodes: []int{7, 137}, LogSize: 4}},
		Segments: map[int]domain.Segment{job.ID: {Size: 2, Data: []byte("ab")}},
	}
	require.NoError(t, f.Collect(t.Context(), a, h))
	require.ErrorIs(t, f.Collect(t.Context(), a, h), ErrStale)
	h.From, h.Changes = h.To, nil
	require.ErrorIs(t, f.Collect(t.Context(), a, h), ErrStale, "the same output under a current journal offset")

	job, err := f.Job(t.Context(), a.ClusterID, job.ID)
	require.NoError(t, err)
	require.Equal(t, []int{7, 137}, job.ExitCodes)
	require.False(t, job.Settled(), "half of its log is still on the node")
	require.NoError(t, f.Released(t.Context(), a.ID, domain.JobFailedDriver, "lost"))
	job, err = f.Job(t.Context(), a.ClusterID, job.ID)
	require.NoError(t, err)
	require.True(t, job.Settled())
	require.Equal(t, domain.JobFailed, job.Status, "a loss afterwards does not decide the result")
}

func TestALoginWakesWhatWaits(t *testing.T) {
	f := newFixture(t)
	f.order(t, domain.RequestLaunch)
	require.NoError(t, f.SetNeedsLogin(t.Context(), f.user.ID, "slurm", "hpc", true))
	sites, err := f.Sites(t.Context(), f.user.ID)
	require.NoError(t, err)
	require.Equal(t, []domain.Site{{Kind: "slurm", Name: "hpc", NeedsLogin: true}}, sites)
	before, err := f.BusyClusters(t.Context())
	require.NoError(t, err)

	require.NoError(t, f.SetNeedsLogin(t.Context(), f.user.ID, "slurm", "hpc", false))
	after, err := f.BusyClusters(t.Context())
	require.NoError(t, err)
	require.Greater(t, after[0].Revision, before[0].Revision)
	sites, err = f.Sites(t.Context(), f.user.ID)
	require.NoError(t, err)
	require.Equal(t, []domain.Site{{Kind: "slurm", Name: "hpc", Enabled: true}}, sites)
}
