package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestAdmissionFollowsAModel(t *testing.T) {
	type job struct {
		id, priority int
		owner, site  string
		sites        []string
		state        domain.ScheduleState
	}
	onStages(t, func(t *rapid.T, s *stage) {
		perSite := map[string]int{"a": pick(t, 1, 2), "b": pick(t, 1, 3)}
		limits := Limits{Launching: pick(t, 1, 3, 100), PerUser: pick(t, 1, 2, 100), PerSite: func(site string) int { return perSite[site] }}
		var jobs []*job
		in := func(states ...domain.ScheduleState) []*job {
			return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !slices.Contains(states, j.state) })
		}
		holding := func(match func(*job) bool) int {
			return len(slices.DeleteFunc(in(domain.ScheduleLaunching, domain.ScheduleAlive), func(j *job) bool { return !match(j) }))
		}
		siteFull := func(site string) bool { return holding(func(j *job) bool { return j.site == site }) >= perSite[site] }
		check := func(t *rapid.T, j *job) {
			j.state, j.sites = domain.ScheduleWaiting, pick(t, []string{"a"}, []string{"b"}, []string{"b", "a"}, nil)
			s.ok(s.Checked(s.ctx, j.id, j.sites, ""))
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				for range pick(t, 1, 3) {
					owner, priority := pick(t, s.users...), pick(t, 0, 5, -5)
					id := s.submit(domain.ManagedJob{Owner: owner, Workspace: "lab", Priority: priority})
					jobs = append(jobs, &job{id: id, priority: priority, owner: owner.ID, state: domain.ScheduleInactive})
					if pick(t, true, true, true, false) {
						check(t, jobs[len(jobs)-1])
					}
				}
			},
			"check": func(t *rapid.T) { check(t, pick(t, in(domain.ScheduleInactive)...)) },
			"run": func(t *rapid.T) {
				j, site := pick(t, in(domain.ScheduleLaunching)...), pick(t, "a", "b")
				if err := s.TakeSlot(s.ctx, j.id, site, limits); site != j.site && siteFull(site) {
					require.Equal(t, domain.ErrUnavailable, domain.KindOf(err))
				} else {
					s.ok(err)
					s.run(s.attempt(j.id, 0))
					j.state, j.site = domain.ScheduleAlive, site
				}
			},
			"cancel": func(t *rapid.T) {
				j := pick(t, jobs...)
				s.cancel(j.id)
				j.state = domain.ScheduleDone
			},
			"admit": func(t *rapid.T) {
				// However slow this machine is, no job has taken long.
				s.sql(`UPDATE managed_jobs SET submitted_at = $1, admitted_at = CASE admitted_at WHEN 0 THEN admitted_at ELSE $1 END`, 1<<60)
				waiting := must(s.AdmitJobs(s.ctx, limits))
				queue := in(domain.ScheduleInactive, domain.ScheduleWaiting)
				slices.SortStableFunc(queue, func(a, b *job) int { return b.priority - a.priority })
				for _, j := range queue {
					if j.state == domain.ScheduleInactive || len(in(domain.ScheduleLaunching)) >= limits.Launching {
						break
					}
					free := append(slices.DeleteFunc(slices.Clone(j.sites), siteFull), "")
					if holding(func(other *job) bool { return other.owner == j.owner }) < limits.PerUser && (j.sites == nil || free[0] != "") {
						j.state, j.site = domain.ScheduleLaunching, free[0]
					}
				}
				for _, j := range jobs {
					got := s.job(j.id)
					require.Equal(t, fmt.Sprint(j.state, " ", j.site), fmt.Sprint(got.State, " ", got.Site), "job %d", j.id)
				}
				require.True(t, waiting || len(in(domain.ScheduleWaiting)) == 0, "or nobody would look again")
			},
		})
	})
}

func TestAdmissionLooksPastAFullSiteAndASlowJob(t *testing.T) {
	s := newStage(t)
	limits := Limits{Launching: 2, PerUser: 1000, PerSite: func(string) int { return 1 }}
	s.submit(domain.ManagedJob{}) // its check never ends
	for range admitPage + 5 {
		s.ok(s.Checked(s.ctx, s.submit(domain.ManagedJob{}), []string{"a"}, ""))
	}
	second, third := s.submit(domain.ManagedJob{}), s.submit(domain.ManagedJob{})
	s.ok(s.Checked(s.ctx, second, []string{"b"}, ""))
	s.ok(s.Checked(s.ctx, third, []string{"c"}, ""))
	admit := func() (ids []int) {
		must(s.AdmitJobs(s.ctx, limits))
		for _, j := range must(s.BusyJobs(s.ctx)) {
			ids = append(ids, j.ID)
		}
		return ids
	}
	s.sql(`UPDATE managed_jobs SET submitted_at = 1`)
	require.Equal(t, []int{2, second}, admit())
	s.sql(`UPDATE managed_jobs SET admitted_at = 1 WHERE admitted_at > 0`)
	require.Equal(t, []int{2, second, third}, admit())
}

// Twins of old steps come at any time, and change nothing.
func TestAttemptsAreComparedAndSet(t *testing.T) {
	onStages(t, func(t *rapid.T, s *stage) {
		id := s.letIn(s.submit(domain.ManagedJob{}))
		var launches []string
		var judged, held, over, cancelled bool // the first two, of the latest attempt
		var recoveries, restarts int
		number := func(t *rapid.T) int { return max(0, len(launches)-pick(t, 0, 0, 1, 2)) }
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) {
				after := number(t)
				if after == len(launches) && after > 0 && !judged {
					t.Skip("a workflow judges first")
				}
				got := must(s.OpenAttempt(s.ctx, id, 0, after, domain.Params{}))
				switch {
				case after == len(launches)-1 && !judged:
					require.Equal(t, launches[after], got)
				case after < len(launches) || held || over || cancelled:
					require.Empty(t, got)
				default:
					require.NotEmpty(t, got)
					launches, judged, held = append(launches, got), false, true
				}
			},
			"judge": func(t *rapid.T) {
				n := number(t)
				v := Verdict{Status: pick(t, domain.TaskRecovering, domain.TaskRecovering, domain.TaskRecovering, domain.TaskFailed), Spends: pick(t, true, false)}
				if n == 0 {
					t.Skip("no attempt")
				}
				s.ok(s.Judge(s.ctx, id, 0, n, v))
				if n < len(launches) || over {
					return
				}
				if over = v.Status.Finished(); !over && !judged && !cancelled {
					if recoveries++; v.Spends {
						restarts++
					}
				}
				judged = true
			},
			"vacate": func(t *rapid.T) {
				a := pick(t, must(s.Attempts(s.ctx, id, 0, number(t)))...)
				s.vacate(a.ClusterID, domain.ClusterTerminated)
				held = held && a.Number < len(launches)
			},
			"cancel": func(t *rapid.T) {
				if len(launches) < 2 {
					t.Skip("too soon to be of interest")
				}
				must(s.CancelJobs(s.ctx, []int{id}, s.users[0]))
				cancelled = true
			},
			"": func(t *rapid.T) {
				job := s.job(id)
				task := job.Tasks[0]
				require.Equal(t, []int{len(launches), recoveries, restarts}, []int{task.Attempt, task.Recoveries, task.Restarts})
				require.Equal(t, []bool{over, cancelled && !over, held, over && !held},
					[]bool{task.Status.Finished(), task.Status == domain.TaskCancelling, task.ClusterName != "", job.State == domain.ScheduleDone})
				require.LessOrEqual(t, s.rows("clusters c WHERE "+live), 1)
			},
		})
	})
}

func TestTwinsOpenOneAttempt(t *testing.T) {
	s := newStage(t)
	id := s.letIn(s.submit(domain.ManagedJob{}))
	var twins errgroup.Group
	launches := make([]string, 8)
	for i := range launches {
		twins.Go(func() (err error) {
			launches[i], err = s.OpenAttempt(s.ctx, id, 0, 0, domain.Params{})
			return err
		})
	}
	s.ok(twins.Wait())
	require.Equal(t, []string{must(s.Attempts(s.ctx, id, 0, 0))[0].RequestID}, slices.Compact(launches))
	require.Equal(t, 1, s.rows("clusters"))
}

func TestCancelInEachState(t *testing.T) {
	const cancelled, cancelling = domain.TaskCancelled, domain.TaskCancelling
	var launch domain.Request
	life := []struct {
		name   string
		reach  func(s *stage, id int)
		atOnce domain.TaskStatus
	}{
		{"being checked", func(*stage, int) {}, cancelled},
		{"waiting", func(s *stage, id int) { s.ok(s.Checked(s.ctx, id, nil, "")) }, cancelled},
		{"admitted", func(s *stage, id int) { s.letIn(id) }, cancelled},
		{"starting", func(s *stage, id int) { launch = s.attempt(id, 0) }, cancelling},
		{"backing off", func(s *stage, _ int) { s.ok(s.NoteWait(s.ctx, launch.ClusterID, "busy", true)) }, cancelling},
		{"queued", func(s *stage, _ int) {
			a := must(s.Allocate(s.ctx, launch, domain.Placement{Kind: "local", Nodes: 1}))
			s.ok(s.Observe(s.ctx, a.ID, domain.Observation{State: domain.AllocationQueued}))
		}, cancelling},
		{"running", func(s *stage, _ int) { s.run(launch) }, cancelling},
		{"between attempts", func(s *stage, id int) { s.conclude(id, 0, domain.TaskRecovering) }, cancelling},
		{"recovering", func(s *stage, id int) { launch = s.attempt(id, 0) }, cancelling},
		{"between tasks", func(s *stage, id int) { s.conclude(id, 0, domain.TaskSucceeded) }, domain.TaskSucceeded},
	}
	s := newStage(t)
	for n, state := range life {
		id := s.submit(domain.ManagedJob{Tasks: make([]domain.ManagedTask, 2)})
		for _, step := range life[:n+1] {
			step.reach(s, id)
		}
		require.Equal(t, []int{id}, must(s.CancelJobs(s.ctx, []int{id}, s.users[1])), state.name)
		job := s.job(s.letIn(id))
		require.Equal(t, []domain.TaskStatus{state.atOnce, cancelled}, []domain.TaskStatus{job.Tasks[0].Status, job.Tasks[1].Status}, state.name)
		require.Equal(t, "Cancelled by bob_a.", job.Tasks[1].Details)
		require.Equal(t, state.atOnce == cancelling, len(must(s.BusyJobs(s.ctx))) == 1, "%s: whether its workflow has work", state.name)
		require.Zero(t, s.rows("requests WHERE finished_at = 0 AND NOT interrupted"), state.name)
		require.Empty(t, must(s.OpenAttempt(s.ctx, id, 0, job.Tasks[0].Attempt, domain.Params{})), state.name)

		s.cancel(id)
		require.Equal(t, domain.ScheduleDone, s.job(id).State, state.name)
		require.Equal(t, cancelled, s.job(id).Status(), state.name)
		require.Empty(t, must(s.CancelJobs(s.ctx, []int{id}, s.users[1])), state.name)
		require.Zero(t, s.rows("clusters c WHERE "+live)+s.rows("allocations WHERE held")+len(must(s.BusyJobs(s.ctx))), state.name)
	}
	id := s.submit(domain.ManagedJob{})
	_, err := s.CancelJobs(s.ctx, []int{id, 999}, s.users[0])
	require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
	require.Equal(t, domain.TaskPending, s.job(id).Status(), "a mistyped id cancels nothing")
}

func compareBy(key string, a, b TaskRow) int {
	switch key {
	case "", "job_id", "id", "submitted_at":
		return 0
	case "job_name", "name":
		return cmp.Compare(a.Job.Name, b.Job.Name)
	case "status":
		return cmp.Compare(a.Task.Status, b.Task.Status)
	case "job_duration", "duration":
		return cmp.Compare(a.Task.Ran, b.Task.Ran)
	case "recovery_count", "recoveries":
		return cmp.Compare(a.Task.Recoveries, b.Task.Recoveries)
	case "start_at":
		return a.Task.StartedAt.Compare(b.Task.StartedAt)
	case "end_at":
		return a.Task.EndedAt.Compare(b.Task.EndedAt)
	case "workspace":
		return cmp.Compare(a.Job.Workspace, b.Job.Workspace)
	case "user_name", "user":
		return cmp.Compare(a.Job.Owner.Name, b.Job.Owner.Name)
	case "priority":
		return cmp.Compare(a.Job.Priority, b.Job.Priority)
	}
	panic("the model cannot sort by " + key)
}

// modelPage answers a query from all rows, which are in the order of their jobs and tasks.
func modelPage(rows []TaskRow, q TaskQuery) TaskPage {
	page := TaskPage{Counts: map[domain.TaskStatus]int{}}
	var found []TaskRow
	for _, r := range rows {
		if q.Owner != "" && r.Job.Owner.ID != q.Owner {
			continue
		}
		page.Unfiltered++
		if q.SkipFinished && r.Job.State == domain.ScheduleDone || len(q.JobIDs) > 0 && !slices.Contains(q.JobIDs, r.Job.ID) ||
			!strings.Contains(r.Job.Name, q.Name) || !strings.Contains(r.Job.Workspace, q.Workspace) || !strings.Contains(r.Job.Owner.Name, q.User) {
			continue
		}
		if page.Counts[r.Task.Status]++; len(q.Statuses) == 0 || slices.Contains(q.Statuses, r.Task.Status) {
			found = append(found, r)
		}
	}
	slices.SortStableFunc(found, func(a, b TaskRow) int {
		if !q.Ascending {
			a, b = b, a
		}
		return cmp.Or(compareBy(q.SortBy, a, b), a.Job.ID-b.Job.ID)
	})
	page.Total = len(found)
	page.Rows = append(page.Rows, found[min(q.Offset, len(found)):min(q.Offset+q.Limit, len(found))]...)
	return page
}

func TestQueuePagesFollowAModel(t *testing.T) {
	onStages(t, func(t *rapid.T, s *stage) {
		var rows []TaskRow
		for range pick(t, 8, 5, 1, 0) {
			id := s.submit(domain.ManagedJob{
				Name: pick(t, "train", "Train", "re_train", "100%", "é'?"), Owner: pick(t, s.users...), Workspace: pick(t, "default", "lab"),
				Priority: pick(t, 0, 1), Tasks: make([]domain.ManagedTask, pick(t, 1, 2, 3)),
			})
			for range pick(t, 0, 1, 2, 3) {
				s.advance(t, id)
			}
			if pick(t, false, false, true) {
				must(s.CancelJobs(s.ctx, []int{id}, s.users[0]))
			}
			job := s.job(id)
			tasks := job.Tasks
			job.Tasks = nil
			for _, task := range tasks {
				rows = append(rows, TaskRow{job, task})
			}
		}
		for range 20 {
			var q TaskQuery
			filters := []func(){
				func() { q.Owner = pick(t, s.users...).ID },
				func() { q.SkipFinished = true },
				func() { q.JobIDs = rapid.SliceOfN(rapid.IntRange(0, 9), 1, 4).Draw(t, "ids") },
				func() { q.Statuses = rapid.SliceOfN(rapid.SampledFrom(domain.TaskStatuses), 1, 4).Draw(t, "statuses") },
				func() { q.Name = pick(t, "rain", "train", "T", "_", "%", "'?", "none") },
				func() { q.Workspace = pick(t, "la", "a", "LAB", "_") },
				func() { q.User = pick(t, "ad", "a", "_", "%") },
			}
			for range pick(t, 0, 1, 2, 3) {
				pick(t, filters...)()
			}
			q.SortBy, q.Ascending = pick(t, append(TaskSortKeys(), "")...), pick(t, false, true)
			q.Limit, q.Offset = pick(t, 100, 1, 3), pick(t, 0, 0, 1, 3, 50)
			require.Equal(t, modelPage(rows, q), must(s.Tasks(s.ctx, q)), "%+v", q)
		}
	})
}
