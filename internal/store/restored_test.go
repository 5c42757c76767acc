package store

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func (s *stage) statuses(id int) (all []domain.TaskStatus) {
	for _, task := range s.job(id).Tasks {
		all = append(all, task.Status)
	}
	return all
}

// queue has a site accept a launch, and returns the allocation.
func (s *stage) queue(r domain.Request) domain.Allocation {
	a := must(s.Allocate(s.ctx, r, domain.Placement{Kind: "slurm", Nodes: 1}))
	s.ok(s.Observe(s.ctx, a.ID, domain.Observation{State: domain.AllocationQueued}))
	return a
}

func (s *stage) order(name domain.RequestName, cluster string) domain.Request {
	r := domain.Request{ID: uuid.NewString(), Name: name, Owner: s.users[0], Workspace: domain.DefaultWorkspace, ClusterName: cluster}
	return must(s.AdmitOrder(s.ctx, Admission{Request: r, Spec: specWith()}, anyone))
}

func (s *stage) stopped(r domain.Request) bool {
	r = must(s.Request(s.ctx, r.ID))
	return r.Interrupted || r.Status == domain.RequestCancelled
}

func pipelineOf(tasks int) domain.ManagedJob {
	return domain.ManagedJob{Tasks: make([]domain.ManagedTask, tasks)}
}

func TestARestoreEndsTheTasksThatHoldNoAllocation(t *testing.T) {
	s := newStage(t)
	running, queued, between, asking := s.letIn(s.submit(pipelineOf(2))), s.letIn(s.submit(pipelineOf(1))), s.letIn(s.submit(pipelineOf(3))), s.letIn(s.submit(pipelineOf(1)))
	waiting := s.submit(pipelineOf(1))
	s.run(s.attempt(running, 0))
	s.queue(s.attempt(queued, 0))
	s.run(s.attempt(between, 0))
	s.conclude(between, 0, domain.TaskSucceeded)
	launch := s.attempt(asking, 0)
	must(s.Allocate(s.ctx, launch, domain.Placement{Kind: "slurm", Nodes: 1}))

	done := must(s.Restored(s.ctx, false))
	require.Len(t, done.Jobs, 3)
	require.Equal(t, 2, done.Allocations)
	for id, want := range map[int][]domain.TaskStatus{
		running: {domain.TaskRunning, domain.TaskPending},
		queued:  {domain.TaskStarting},
		between: {domain.TaskSucceeded, domain.TaskFailedController, domain.TaskCancelled},
		asking:  {domain.TaskFailedController},
		waiting: {domain.TaskFailedController},
	} {
		require.Equal(t, want, s.statuses(id), id)
	}
	require.True(t, s.stopped(launch))
	require.Equal(t, domain.ScheduleDone, s.job(waiting).State)
	require.Equal(t, waiting+RestoreGap+1, s.submit(pipelineOf(1)))
}

func TestOnlyAConfirmedAllocationIsReplacedAfterARestore(t *testing.T) {
	s := newStage(t)
	var ids []int
	var runs []domain.Job
	for range 3 {
		id := s.letIn(s.submit(pipelineOf(2)))
		ids, runs = append(ids, id), append(runs, s.run(s.attempt(id, 0)))
	}
	launch := s.launch("dev")
	must(s.TakeOrder(s.ctx, launch.ClusterID))
	queued := s.queue(launch)
	must(s.Restored(s.ctx, false))
	require.False(t, s.stopped(launch))

	s.ok(s.Confirm(s.ctx, runs[0].AllocationID))
	s.print(runs[1])
	for _, id := range []string{runs[0].AllocationID, runs[1].AllocationID, runs[2].AllocationID, queued.ID} {
		s.ok(s.Released(s.ctx, id, domain.JobFailedDriver, "lost"))
	}
	require.Equal(t, domain.TaskRunning, s.statuses(ids[0])[0], "its workflow judges it as any other")
	require.Equal(t, domain.TaskRunning, s.statuses(ids[1])[0])
	require.Equal(t, []domain.TaskStatus{domain.TaskFailedController, domain.TaskCancelled}, s.statuses(ids[2]))
	require.True(t, s.stopped(launch), "it must not fail over")
}

func TestARestoreCancelsOrdersAndSkipsJobIDs(t *testing.T) {
	s := newStage(t)
	up := s.run(s.launch("up"))
	exec, unstarted := s.order(domain.RequestExec, "up"), s.launch("unstarted")
	s.run(s.launch("leaving"))
	down := s.order(domain.RequestDown, "leaving")
	launch := s.launch("queued")
	must(s.TakeOrder(s.ctx, launch.ClusterID))
	s.queue(launch)

	require.Len(t, must(s.Restored(s.ctx, false)).Requests, 2)
	require.Equal(t, []bool{true, true, false, false}, []bool{s.stopped(exec), s.stopped(unstarted), s.stopped(down), s.stopped(launch)})
	require.Equal(t, up.ID+RestoreGap+1, s.run(s.order(domain.RequestExec, "up")).ID)
	require.Equal(t, 1, s.run(launch).ID, "the old server gave it that id, so the agent runs it once")
	require.Equal(t, RestoreGap+2, s.run(s.order(domain.RequestExec, "queued")).ID)
}

func TestARestoreToRerunEndsNothing(t *testing.T) {
	s := newStage(t)
	running, waiting, launch := s.letIn(s.submit(pipelineOf(1))), s.submit(pipelineOf(1)), s.launch("dev")
	run := s.run(s.attempt(running, 0))
	require.Equal(t, Restoration{Allocations: 1}, must(s.Restored(s.ctx, true)))
	s.ok(s.Released(s.ctx, run.AllocationID, domain.JobFailedDriver, "lost"))
	require.Equal(t, []domain.TaskStatus{domain.TaskRunning, domain.TaskPending}, append(s.statuses(running), s.statuses(waiting)...))
	require.False(t, s.stopped(launch))
}
