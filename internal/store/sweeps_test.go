package store

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

func (s *stage) sweepAdmission(owner domain.User, sweep domain.Sweep) Admission {
	return Admission{Sweep: &sweep, Request: domain.Request{ID: uuid.NewString(), Name: domain.RequestJobsLaunch, Owner: owner, Workspace: domain.DefaultWorkspace}}
}

func sweptJob(tasks int) (job domain.ManagedJob, specs []*Spec) {
	job.Name = "grid"
	for range tasks {
		job.Tasks, specs = append(job.Tasks, domain.ManagedTask{Name: "t", Primary: true}), append(specs, specWith())
	}
	return job, specs
}

// submitSweep records a sweep that has passed its check.
func (s *stage) submitSweep(owner domain.User, size, maxParallel, tasks int) (id int) {
	job, specs := sweptJob(tasks)
	grid := domain.Grid{Axes: []domain.Axis{{Name: "seed", Spans: []domain.Span{{First: 100, Step: 1, Count: size}}}}}
	r := must(s.AdmitSweep(s.ctx, s.sweepAdmission(owner, domain.Sweep{Grid: grid, MaxParallel: maxParallel}), job, specs))
	s.ok(s.Checked(s.ctx, r.Params.JobIDs[0], []string{"a"}, ""))
	s.ok(s.Finish(s.ctx, r.ID, nil, nil))
	return r.Params.Sweep
}

func (s *stage) members(id int) []domain.ManagedJob {
	return must(s.Members(s.ctx, MemberQuery{Sweep: id, Limit: 1 << 20}))
}

func TestASweepKeepsItsOrderLimitAndCounts(t *testing.T) {
	onStages(t, func(t *rapid.T, s *stage) {
		size, limit, tasks := pick(t, 1, 3, 6), pick(t, 0, 1, 2), pick(t, 1, 2)
		alone := s.submit(domain.ManagedJob{})
		id := s.submitSweep(s.users[0], size, limit, tasks)
		in := func(states ...domain.ScheduleState) []domain.ManagedJob {
			return slices.DeleteFunc(s.members(id), func(j domain.ManagedJob) bool { return !slices.Contains(states, j.State) })
		}
		step := func(t *rapid.T) {
			s.advance(t, pick(t, in(domain.ScheduleLaunching, domain.ScheduleAlive)...).ID)
		}
		s.cancel(alone)
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(*rapid.T) { must(s.AdmitJobs(s.ctx, noLimits)) },
			"step":  step, "step again": step,
			"cancel one": func(t *rapid.T) { s.cancel(pick(t, s.members(id)...).ID) },
			"cancel all": func(t *rapid.T) {
				told, _, err := s.CancelSweep(s.ctx, id, s.users[0])
				s.ok(err)
				for _, job := range told {
					s.cancel(job)
				}
				require.Len(t, in(domain.ScheduleDone), size)
			},
			"retry": func(t *rapid.T) {
				before, cancelled := s.members(id), rapid.Bool().Draw(t, "cancelled")
				job, specs := sweptJob(tasks)
				r, err := s.RetrySweep(s.ctx, s.sweepAdmission(s.users[0], domain.Sweep{ID: id}), cancelled, job, specs)
				for rank, now := range s.members(id) {
					was := before[rank]
					again := was.Status().ExitCode() == domain.ExitFailed || cancelled && was.Status() == domain.TaskCancelled
					require.Equal(t, again, now.Member.RetryOf == was.ID, "rank %d was %s: %v", rank, was.Status(), err)
				}
				if err != nil {
					require.ErrorContains(t, err, "has no failed")
				} else if must(s.AdmitJobs(s.ctx, noLimits)); rapid.Bool().Draw(t, "passes") {
					require.Equal(t, domain.ScheduleHeld, s.job(r.Params.JobIDs[0]).State, "it is not checked yet")
					s.ok(s.Checked(s.ctx, r.Params.JobIDs[0], nil, ""))
				} else {
					s.ok(s.Reject(s.ctx, r.Params.JobIDs[0], 0, "too large"))
				}
			},
			"": func(t *rapid.T) {
				sweep, members, counts := must(s.Sweep(s.ctx, id)), s.members(id), map[domain.TaskStatus]int{}
				require.Len(t, members, size)
				for rank, m := range members {
					counts[m.Status()]++
					require.Equal(t, rank, m.Member.Rank)
				}
				require.Equal(t, counts, sweep.Counts)
				require.Equal(t, sweep.Status().Finished(), !sweep.EndedAt.IsZero())
				active := in(domain.ScheduleWaiting, domain.ScheduleLaunching, domain.ScheduleAlive)
				require.True(t, limit == 0 || len(active) <= limit)
				require.LessOrEqual(t, len(in(domain.ScheduleWaiting, domain.ScheduleLaunching)), 1)
				for _, held := range in(domain.ScheduleHeld) {
					require.False(t, slices.ContainsFunc(active, func(j domain.ManagedJob) bool { return j.ID > held.ID }))
				}
				counts[domain.TaskCancelled]++
				folded, plain := must(s.Tasks(s.ctx, TaskQuery{Fold: true, Limit: 10})), must(s.Tasks(s.ctx, TaskQuery{Limit: 1000}))
				require.Equal(t, counts, folded.Counts)
				require.Len(t, folded.Rows, 2)
				clear(counts)
				for _, row := range plain.Rows {
					counts[row.Task.Status]++
				}
				require.Equal(t, counts, plain.Counts)
				require.Equal(t, s.rows("managed_tasks"), plain.Total)
			},
		})
	})
}

func TestALargeSweepHasOneTaskAndHoldsUpNobody(t *testing.T) {
	s := newStage(t)
	const size = 2000
	id, other := s.submitSweep(s.users[0], size, 0, 1), s.submitSweep(s.users[1], 2, 0, 1)
	require.Equal(t, 2, s.rows("tasks"))
	last := s.job(id + size)
	require.Equal(t, map[string]string{"seed": "2099", "SKYPILOT_JOB_RANK": "1999", "SKYPILOT_NUM_JOBS": strconv.Itoa(size)},
		must(s.TaskOf(s.ctx, last, last.Tasks[0])).Task.Envs)

	// The site has room for one job.
	next := func() int {
		must(s.AdmitJobs(s.ctx, Limits{Launching: 9, PerUser: 9, PerSite: func(string) int { return 1 }}))
		busy := must(s.BusyJobs(s.ctx))
		require.Len(t, busy, 1)
		s.run(s.attempt(busy[0].ID, 0))
		s.conclude(busy[0].ID, 0, domain.TaskSucceeded)
		return busy[0].ID
	}
	require.Equal(t, id+1, next())
	late := s.submit(domain.ManagedJob{})
	s.ok(s.Checked(s.ctx, late, []string{"a"}, ""))
	require.Equal(t, []int{late, other + 1, id + 2, other + 2, id + 3}, []int{next(), next(), next(), next(), next()})

	require.Equal(t, size-3, must(s.Tasks(s.ctx, TaskQuery{Owner: s.users[0].ID, SkipFinished: true})).Total)
	ended, stop := s.Watch(LogTopic(last.Log()))
	defer stop()
	_, _, err := s.CancelSweep(s.ctx, id, s.users[0])
	s.ok(err)
	require.Len(t, ended, 1, "whoever follows a held member hears of it")
	require.Equal(t, map[domain.TaskStatus]int{domain.TaskSucceeded: 3, domain.TaskCancelled: size - 3}, must(s.Sweep(s.ctx, id)).Counts)
}

func TestMembersWaitBehindOneThatASiteRefuses(t *testing.T) {
	s := newStage(t)
	id := s.submitSweep(s.users[0], maxQueued+5, 0, 1)
	admitted := func() int {
		must(s.AdmitJobs(s.ctx, noLimits))
		return len(must(s.BusyJobs(s.ctx)))
	}
	for n := 1; n <= maxQueued; n++ {
		require.Equal(t, n, admitted())
		r := s.attempt(id+n, 0)
		if n == 2 {
			s.ok(s.NoteWait(s.ctx, r.ClusterID, "The site is full.", true))
			require.Equal(t, n, admitted())
			require.Equal(t, "The site is full.", must(s.Sweep(s.ctx, id)).Details)
		}
		a := must(s.Allocate(s.ctx, r, domain.Placement{Kind: "batch", Nodes: 1}))
		s.ok(s.Observe(s.ctx, a.ID, domain.Observation{State: domain.AllocationQueued}))
	}
	require.Equal(t, maxQueued, admitted(), "the site's queue has enough of them")
}

func TestAFoldedQueueFiltersSortsAndPages(t *testing.T) {
	s := newStage(t)
	a := s.submit(domain.ManagedJob{Name: "z"})
	open, ended := s.submitSweep(s.users[0], 3, 0, 2), s.submitSweep(s.users[1], 3, 0, 1)
	b := s.submit(domain.ManagedJob{Name: "a"})
	s.cancel(a)
	s.cancel(open + 2)
	_, _, err := s.CancelSweep(s.ctx, ended, s.users[0])
	s.ok(err)
	list := func(q TaskQuery) (ids []int) {
		q.Fold, q.Limit, q.Now = true, 1, time.Now()
		for total := 1; q.Offset < total; q.Offset++ {
			page := must(s.Tasks(s.ctx, q))
			total, ids = page.Total, append(ids, max(page.Rows[0].Job.ID-min(page.Rows[0].Job.Member.Sweep, 1), 0))
		}
		return ids
	}
	require.Equal(t, []int{b, ended, open, a}, list(TaskQuery{}))
	require.Equal(t, []int{b, open}, list(TaskQuery{SkipFinished: true}))
	require.Equal(t, []int{ended}, list(TaskQuery{Owner: s.users[1].ID}))
	require.Equal(t, []int{ended, open}, list(TaskQuery{Name: "ri"}))
	require.Equal(t, []int{open, a}, list(TaskQuery{Owner: s.users[0].ID, Statuses: []domain.TaskStatus{domain.TaskCancelled}}))
	require.Equal(t, []int{b, open, ended, a}, list(TaskQuery{SortBy: "name", Ascending: true}))
	for _, key := range TaskSortKeys() {
		require.ElementsMatch(t, []int{a, b, open, ended}, list(TaskQuery{SortBy: key}), key)
	}
}

func TestASweepsTaskLastsAsLongAsAMemberNeedsIt(t *testing.T) {
	s := newStage(t)
	id := s.submitSweep(s.users[0], 2, 0, 1)
	lasting := func() string {
		s.expire(time.Hour, config.Ages{})
		return must(s.Task(s.ctx, must(s.LastingTasks(s.ctx, id))[0].SpecID)).Task.Run
	}
	s.cancel(id + 1)
	require.Equal(t, "train", lasting(), "for the one that is held")
	s.cancel(id + 2)
	job, specs := sweptJob(1)
	must(s.RetrySweep(s.ctx, s.sweepAdmission(s.users[0], domain.Sweep{ID: id}), true, job, specs))
	require.Equal(t, "train", lasting(), "for the retries")
	_, _, err := s.CancelSweep(s.ctx, id, s.users[0])
	s.ok(err)
	require.Empty(t, lasting())
}

func TestASiteThatRefusesMembersIsSparedTheRest(t *testing.T) {
	s := newStage(t)
	id := s.submitSweep(s.users[0], 10, 0, 1)
	const refused, ran = domain.TaskFailedPrechecks, domain.TaskSucceeded
	for i, status := range []domain.TaskStatus{refused, refused, ran, refused, refused, refused} {
		must(s.AdmitJobs(s.ctx, noLimits))
		s.attempt(id+1+i, 0)
		s.conclude(id+1+i, 0, status)
	}
	require.Equal(t, map[domain.TaskStatus]int{refused: 9, ran: 1}, must(s.Sweep(s.ctx, id)).Counts)
	require.Equal(t, map[domain.TaskStatus]int{refused: 9, ran: 1}, must(s.Tasks(s.ctx, TaskQuery{})).Counts)
	require.Contains(t, s.job(id + 7).Tasks[0].Failure, "aloft jobs events 7")
}

func TestASweepIsVacatedWithItsLastCluster(t *testing.T) {
	s := newStage(t)
	id := s.submitSweep(s.users[0], 1, 0, 1)
	must(s.AdmitJobs(s.ctx, noLimits))
	r := s.attempt(id+1, 0)
	s.exit(s.run(r), 0)
	s.ok(s.Judge(s.ctx, id+1, 0, 1, Verdict{Status: domain.TaskSucceeded}))
	require.Equal(t, domain.TaskSucceeded, must(s.Sweep(s.ctx, id)).Status())
	require.False(t, must(s.SweepVacated(s.ctx, id)))

	changed, stop := s.Watch(SweepTopic(id))
	defer stop()
	s.vacate(r.ClusterID, domain.ClusterTerminated)
	<-changed
	require.True(t, must(s.SweepVacated(s.ctx, id)))
}
