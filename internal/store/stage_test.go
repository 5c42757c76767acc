package store

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/internal/task"
)

func TestMain(m *testing.M) {
	// Each check is a long story on a real database. -rapid.checks still wins.
	checks := "25"
	if onPostgres { // where each also creates a database
		checks = "5"
	}
	_ = flag.Set("rapid.checks", checks) // rapid declares it
	m.Run()
}

// stage is a store with two users, on which a test plays the API, the workflows and the agents.
type stage struct {
	*Store
	t     require.TestingT
	ctx   context.Context
	users []domain.User
}

func stageOn(ctx context.Context, t require.TestingT, s *Store, admin domain.User) *stage {
	st := &stage{s, t, ctx, []domain.User{admin, {ID: "b0b", Name: "bob_a", Role: domain.RoleAdmin}}}
	hurry(s)
	st.sql(`INSERT INTO users (id, name, role, created_at) VALUES ('b0b', 'bob_a', $1, 0)`, domain.RoleAdmin)
	st.sql(`INSERT INTO workspaces (name) VALUES ('lab')`)
	return st
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	f := newFixture(t)
	return stageOn(t.Context(), t, f.Store, f.user)
}

// onStages checks a property, each time on a copy of an empty store.
func onStages(t *testing.T, property func(*rapid.T, *stage)) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	require.NoError(t, f.Close())
	rapid.Check(t, func(t *rapid.T) {
		place, open := filepath.Join(f.dir, uuid.NewString()), Open
		if onPostgres {
			var drop func()
			place, drop = pgtest.CopyDatabase(t, pgtest.Server(), f.place)
			defer drop()
			open = OpenPostgres
		} else {
			require.NoError(t, os.WriteFile(place, must(os.ReadFile(f.place)), 0o600))
			defer os.Remove(place)
		}
		s, err := open(ctx, place, f.key)
		require.NoError(t, err)
		defer s.Close()
		property(t, stageOn(ctx, t, s, f.user))
	})
}

// must is for a call that has no reason to fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s *stage) ok(err error) { require.NoError(s.t, err) }

func (s *stage) sql(statement string, args ...any) { must(s.writer.Exec(statement, args...)) }

func (s *stage) rows(from string) int {
	return must(all(s.read(s.ctx), itself[int], `SELECT COUNT(*) FROM `+from))[0]
}

func (s *stage) job(id int) domain.ManagedJob { return must(s.ManagedJob(s.ctx, id)) }

// text returns a log, with the key of each blob in its place.
func (s *stage) text(id domain.LogID) (text string) {
	for _, seg := range must(s.SegmentsFrom(s.ctx, id, 0, 1<<20)) {
		text += string(seg.Data) + seg.Blob
	}
	return text
}

func specWith(uploads ...string) *Spec {
	spec := &Spec{Task: task.Task{Run: "train"}, Uploads: map[string]string{}}
	for _, id := range uploads {
		spec.Uploads["/"+id] = id
	}
	return spec
}

// submit records a job, of one task and of the first user unless it says otherwise.
func (s *stage) submit(job domain.ManagedJob, uploads ...string) (id int) {
	if job.Owner.ID == "" {
		job.Owner, job.Workspace = s.users[0], domain.DefaultWorkspace
	}
	job.Tasks = make([]domain.ManagedTask, max(1, len(job.Tasks)))
	var specs []*Spec
	for i := range job.Tasks {
		job.Tasks[i], specs = domain.ManagedTask{Name: "t", Primary: true}, append(specs, specWith(uploads...))
	}
	r := domain.Request{ID: uuid.NewString(), Name: domain.RequestJobsLaunch, Owner: job.Owner, Workspace: job.Workspace}
	r = must(s.AdmitJob(s.ctx, Admission{Request: r}, job, specs))
	s.ok(s.Finish(s.ctx, r.ID, nil, nil))
	return r.Params.JobIDs[0]
}

var noLimits = Limits{Launching: 1 << 20, PerUser: 1 << 20, PerSite: func(string) int { return 1 << 20 }}

func (s *stage) letIn(id int) int {
	s.ok(s.Checked(s.ctx, id, nil, ""))
	must(s.AdmitJobs(s.ctx, noLimits))
	return id
}

// attempt opens a task's next attempt, and returns its launch.
func (s *stage) attempt(id, index int) domain.Request {
	return must(s.Request(s.ctx, must(s.OpenAttempt(s.ctx, id, index, s.job(id).Tasks[index].Attempt, domain.Params{}))))
}

// run carries out a launch or an exec, and returns its job, which runs.
func (s *stage) run(r domain.Request) domain.Job {
	a := must(s.Allocate(s.ctx, r, domain.Placement{Kind: "local", Nodes: 1}))
	s.ok(s.Observe(s.ctx, a.ID, domain.Observation{State: domain.AllocationRunning}))
	job := *must(s.AddJob(s.ctx, r, a.ID, "train", ""))
	s.ok(s.AppendRequestLog(s.ctx, r.ID, "launched\n"))
	s.ok(s.Collect(s.ctx, a, Harvest{Changes: []domain.JobChange{{Job: job.ID, Status: domain.JobRunning, Time: time.Now()}}}))
	s.ok(s.Finish(s.ctx, r.ID, nil, nil))
	return job
}

// print adds a blob to a job's log, and returns its key.
func (s *stage) print(job domain.Job) string {
	seg := domain.Segment{Start: must(s.LogSize(s.ctx, job.Log())), Size: 1, Blob: "logs/" + uuid.NewString()}
	s.ok(s.Collect(s.ctx, must(s.Allocation(s.ctx, job.AllocationID)), Harvest{Segments: map[int]domain.Segment{job.ID: seg}}))
	return seg.Blob
}

// exit ends a job, with some of its output still on the node.
func (s *stage) exit(job domain.Job, uncollected int64) {
	end := domain.JobChange{Job: job.ID, Status: domain.JobSucceeded, Time: time.Now(), LogSize: must(s.LogSize(s.ctx, job.Log())) + uncollected}
	s.ok(s.Collect(s.ctx, must(s.Allocation(s.ctx, job.AllocationID)), Harvest{Changes: []domain.JobChange{end}}))
}

// vacate ends a cluster's orders and takes its nodes.
func (s *stage) vacate(clusterID string, status domain.ClusterStatus) {
	for _, r := range must(s.OpenOrders(s.ctx, clusterID)) {
		s.ok(s.Finish(s.ctx, r.ID, nil, ErrInterrupted))
	}
	if a := must(s.Cluster(s.ctx, clusterID)).Allocation; a != nil {
		s.ok(s.Released(s.ctx, a.ID, domain.JobCancelled, "released"))
	}
	s.ok(s.Vacate(s.ctx, clusterID, status, "vacated"))
}

// conclude removes the cluster of a task's latest attempt, and gives the task a status.
func (s *stage) conclude(id, index int, status domain.TaskStatus) {
	number := s.job(id).Tasks[index].Attempt
	for _, a := range must(s.Attempts(s.ctx, id, index, number)) {
		s.vacate(a.ClusterID, domain.ClusterTerminated)
	}
	s.ok(s.Judge(s.ctx, id, index, number, Verdict{Status: status, Ran: time.Duration(id%3) * time.Second}))
}

// cancel cancels a job, and does what its workflow then would.
func (s *stage) cancel(id int) {
	must(s.CancelJobs(s.ctx, []int{id}, s.users[0]))
	for _, task := range s.job(id).Tasks {
		s.conclude(id, task.Index, domain.TaskCancelled)
	}
}

// advance takes a job's first unfinished task a step further. It returns the cluster's job if that has started one.
func (s *stage) advance(t *rapid.T, id int) *domain.Job {
	for _, task := range s.job(s.letIn(id)).Tasks {
		switch {
		case task.Status.Finished():
			continue
		case task.ClusterName == "":
			if r := s.attempt(id, task.Index); rapid.Bool().Draw(t, "gets nodes") {
				return new(s.run(r))
			}
		default:
			s.conclude(id, task.Index, pick(t, domain.TaskRecovering, domain.TaskSucceeded, domain.TaskFailed))
		}
		break
	}
	return nil
}

func pick[T any](t *rapid.T, from ...T) T {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "pick")]
}
