package activities

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// standing is the rows of a managed task, and of its latest attempt if it has had one.
type standing struct {
	job     domain.ManagedJob
	task    domain.ManagedTask
	spec    *store.Spec
	attempt domain.Attempt
	cluster domain.Cluster
	launch  domain.Request
	run     *domain.Job // nil until the launch has recorded it
}

func (a *Activities) standing(ctx context.Context, ref TaskRef) (s standing, err error) {
	if s.job, err = a.Store.ManagedJob(ctx, ref.Job); err != nil {
		return s, err
	}
	s.task = s.job.Tasks[ref.Task]
	if s.over() {
		return s, nil
	}
	if s.spec, err = a.Store.TaskOf(ctx, s.job, s.task); err != nil || s.task.Attempt == 0 {
		return s, err
	}
	attempts, err := a.Store.Attempts(ctx, ref.Job, ref.Task, s.task.Attempt)
	if err != nil {
		return s, err
	}
	s.attempt = attempts[0]
	// In this order, since the later rows are final by the time that the earlier ones say so.
	if s.launch, err = a.Store.Request(ctx, s.attempt.RequestID); err != nil {
		return s, err
	}
	if s.cluster, err = a.Store.Cluster(ctx, s.attempt.ClusterID); err != nil {
		return s, err
	}
	s.run, err = a.Store.JobOfRequest(ctx, s.launch.ID)
	return s, err
}

// over reports whether the task has ended and holds nothing.
func (s standing) over() bool { return s.task.Status.Finished() && s.task.ClusterName == "" }

func (s standing) hasNodes() bool {
	return s.cluster.Allocation != nil && s.cluster.Allocation.State.Live()
}

func (s standing) recovery() task.JobRecovery {
	if r := s.spec.Task.Candidates[0].JobRecovery; r != nil { // it is the same in every candidate
		return *r
	}
	return task.JobRecovery{}
}

func (s standing) policy() domain.RecoveryPolicy {
	return domain.RecoveryPolicy{RestartsLeft: s.recovery().MaxRestartsOnErrors - s.task.Restarts, RecoverOn: s.recovery().RecoverOnExitCodes}
}

// poolStanding reads a task of a pool's job; given a negative index, the first that has not ended.
func (a *Activities) poolStanding(ctx context.Context, job, index int) (s standing, err error) {
	if s.job, err = a.Store.ManagedJob(ctx, job); err != nil {
		return s, err
	}
	if index < 0 {
		index = max(0, slices.IndexFunc(s.job.Tasks, func(t domain.ManagedTask) bool { return !t.Status.Finished() }))
	}
	s.task = s.job.Tasks[index]
	s.spec, err = a.Store.TaskOf(ctx, s.job, s.task)
	return s, err
}
