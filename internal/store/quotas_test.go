package store

import (
	"fmt"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

// hire gives the second user a service account.
func (s *stage) hire(name string) domain.User {
	u := domain.User{ID: "sa-" + name, Name: name, Role: domain.RoleUser}
	s.sql(`INSERT INTO users (id, name, role, created_at, creator) VALUES ($1, $2, $3, 0, $4)`, u.ID, u.Name, u.Role, s.users[1].ID)
	return u
}

func (s *stage) launchAs(owner domain.User, managed bool) domain.Request {
	if managed {
		return s.attempt(s.letIn(s.submit(domain.ManagedJob{Owner: owner, Workspace: "lab"})), 0)
	}
	r := domain.Request{ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: owner, Workspace: "lab", ClusterName: uuid.NewString()}
	return must(s.AdmitOrder(s.ctx, Admission{Request: r, Spec: specWith()}, nil))
}

func TestConcurrentLaunchesKeepToTheLimits(t *testing.T) {
	onStages(t, func(t *rapid.T, s *stage) {
		limit := domain.Quota{GPUs: pick(t, -1, 0, 2.5, 8), Jobs: pick(t, -1, 1, 3)}
		s.SetQuotas(func(domain.User) domain.Quota { return limit })
		owners := []domain.User{s.users[0], s.users[1], s.hire("ci")}
		type try struct {
			person int
			launch domain.Request
			place  domain.Placement
			got    domain.Allocation
			err    error
		}
		var held []*try
		for range 3 {
			tries := make([]*try, rapid.IntRange(1, 6).Draw(t, "launches"))
			for i := range tries {
				who := pick(t, 0, 1, 2)
				tries[i] = &try{
					person: min(who, 1), launch: s.launchAs(owners[who], pick(t, true, false)),
					place: domain.Placement{Kind: pick(t, "slurm", "ssh"), Nodes: pick(t, 1, 2), GPUs: pick(t, 0, 0.5, 1, 4)},
				}
			}
			var racing sync.WaitGroup
			for _, x := range tries {
				racing.Go(func() { x.got, x.err = s.Allocate(s.ctx, x.launch, x.place) })
			}
			racing.Wait()
			var used [2]domain.Quota
			for _, x := range tries {
				if x.err == nil {
					held = append(held, x)
				}
			}
			for _, x := range held {
				used[x.person].GPUs += float64(x.place.Nodes) * x.place.GPUs
				used[x.person].Jobs++
			}
			over := func(q domain.Quota) bool {
				return limit.GPUs >= 0 && q.GPUs > limit.GPUs || limit.Jobs >= 0 && q.Jobs > limit.Jobs
			}
			for i, owner := range owners {
				require.False(t, over(used[min(i, 1)]))
				require.Equal(t, used[min(i, 1)], must(s.Usage(s.ctx, owner.ID)).Used)
			}
			for _, x := range tries {
				if x.err != nil {
					require.Equal(t, domain.ErrUnavailable, domain.KindOf(x.err))
					require.True(t, over(domain.Quota{GPUs: used[x.person].GPUs + x.place.TotalGPUs(), Jobs: used[x.person].Jobs + 1}), "it had room")
				}
			}
			leaving := rapid.IntRange(0, len(held)).Draw(t, "released")
			for _, x := range held[:leaving] {
				s.ok(s.Released(s.ctx, x.got.ID, domain.JobCancelled, ""))
			}
			held = held[leaving:]
		}
	})
}

func TestAJobOverTheLimitGetsATurnWhenThereIsRoom(t *testing.T) {
	s := newStage(t)
	s.SetQuotas(func(domain.User) domain.Quota { return domain.Quota{GPUs: 4, Jobs: -1} })
	place := domain.Placement{Kind: "ssh", Nodes: 1, GPUs: 3}
	hog := must(s.Allocate(s.ctx, s.launchAs(s.users[1], false), place))
	launch := s.launchAs(s.hire("ci"), true)
	_, err := s.Allocate(s.ctx, launch, place)
	require.ErrorContains(t, err, "bob_a has a limit of 4 GPUs and holds 3")
	s.ok(s.NoteWait(s.ctx, launch.ClusterID, "No nodes.", true))
	require.Equal(t, fmt.Sprint("Waiting: ", err), s.job(launch.JobID).Tasks[0].Details)
	require.False(t, must(s.TakeTurn(s.ctx, launch.JobID)))
	s.ok(s.Released(s.ctx, hog.ID, domain.JobCancelled, ""))
	require.True(t, must(s.TakeTurn(s.ctx, launch.JobID)))
}

func TestJobGroupsGatherTheirGPUsInTurn(t *testing.T) {
	s := newStage(t)
	s.SetQuotas(func(domain.User) domain.Quota { return domain.Quota{GPUs: 2, Jobs: 2} })
	group, place := domain.ManagedJob{Parallel: true, Tasks: make([]domain.ManagedTask, 2)}, domain.Placement{Kind: "ssh", Nodes: 1, GPUs: 1}
	first, second := s.letIn(s.submit(group)), s.letIn(s.submit(group))
	must(s.Allocate(s.ctx, s.attempt(first, 0), place))
	_, err := s.Allocate(s.ctx, s.attempt(second, 0), place)
	require.ErrorContains(t, err, "gets the rest first")
	must(s.Allocate(s.ctx, s.attempt(first, 1), place))
	require.Equal(t, domain.Quota{GPUs: 2, Jobs: 1}, must(s.Usage(s.ctx, s.users[0].ID)).Used)
}

func TestAServiceAccountStandsForItsCreator(t *testing.T) {
	s := newStage(t)
	robot := s.hire("carol")
	s.ok(s.DeclareWorkspaces(s.ctx, Definitions{
		"by-creator": {Private: true, AllowedUsers: []string{"bob_a"}},
		"by-id":      {Private: true, AllowedUsers: []string{robot.ID}},
		"by-name":    {Private: true, AllowedUsers: []string{"carol"}},
	}))
	require.Equal(t, []string{"by-name"}, must(s.HiddenFrom(s.ctx, robot)))

	var ids []int
	for _, owner := range []domain.User{s.users[1], robot} {
		ids = append(ids, s.submit(domain.ManagedJob{Owner: owner, Workspace: "lab"}))
		s.ok(s.Checked(s.ctx, ids[len(ids)-1], nil, ""))
		must(s.AdmitJobs(s.ctx, Limits{Launching: 9, PerUser: 1, PerSite: noLimits.PerSite}))
	}
	require.Equal(t, domain.ScheduleWaiting, s.job(ids[1]).State, "jobs.max_per_user counts both")
}
