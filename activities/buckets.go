package activities

import (
	"context"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/stores"
)

// readyBuckets checks a task's buckets and provides its named stores. clusterID is empty for a managed job.
func (a *Activities) readyBuckets(ctx context.Context, w *work, taskID, clusterID string, spec *store.Spec) error {
	use := stores.Use{Owner: w.Owner, Workspace: w.Workspace, Command: w.Params.Command, TaskID: taskID, ClusterID: clusterID, Spec: spec}
	err := a.Buckets.Check(ctx, use)
	if err == nil {
		err = a.Buckets.Provide(ctx, use)
	}
	if kind := domain.KindOf(err); kind != "" { // secrets are substituted into URLs
		return domain.Errorf(kind, "%s", redact.New(spec.Secrets()).String(err.Error()))
	}
	return err
}

// precheckBuckets readies the buckets of all a managed job's tasks, or rejects the job.
func (a *Activities) precheckBuckets(ctx context.Context, w *work, job domain.ManagedJob) (rejected bool, err error) {
	for _, t := range job.Tasks {
		spec, err := a.Store.TaskOf(ctx, job, t)
		if err != nil {
			return false, err
		}
		if err := a.readyBuckets(ctx, w, t.SpecID, "", spec); domain.KindOf(err) != "" && !store.Faltered(ctx) {
			return true, a.Store.Reject(ctx, job.ID, t.Index, err.Error())
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}

// planBuckets comes before a launch asks for nodes. A managed job's buckets were seen to when it
// was checked, but a store may have gone since, if the job is a sweep's and is being retried.
func (a *Activities) planBuckets(ctx context.Context, w *work) error {
	switch {
	case w.spec == nil || w.Name != domain.RequestLaunch || len(w.spec.Task.StoreKinds()) == 0:
		return nil
	case w.managed == nil:
		return a.readyBuckets(ctx, w, w.TaskID, w.ClusterID, w.spec)
	}
	if done, err := a.Buckets.Provided(ctx, stores.Use{TaskID: w.TaskID, Spec: w.spec}); done || err != nil {
		return err
	}
	return a.readyBuckets(ctx, w, w.TaskID, "", w.spec)
}

// bucketsOf divides a task's buckets into those that the server syncs like any folder, and those for the agents, if any.
func bucketsOf(w *work, brief bool) (synced []mount, b *agentapi.Buckets, err error) {
	t, b := &w.spec.Task, new(agentapi.Buckets)
	for _, m := range t.Mounts {
		if m.Bucket == nil || brief {
			continue
		}
		p, err := m.Bucket.Path()
		if err != nil {
			return nil, nil, err
		}
		if access := w.spec.Access(p); m.Bucket.Mode == domain.ModeCopy && t.CopiesViaServer() {
			synced = append(synced, mount{dest: m.Dest, bucket: &access})
		} else {
			b.Mounts = append(b.Mounts, agentapi.BucketMount{BucketAccess: access, Dest: m.Dest, Mode: m.Bucket.Mode, ReadOnly: m.Bucket.ReadOnly()})
		}
	}
	p, every, err := t.Checkpoints()
	if s := w.managed; p != nil && s != nil {
		if b.Checkpoints = (&agentapi.CheckpointBucket{BucketAccess: w.spec.Access(*p), Every: every}); !s.job.Parallel {
			b.Checkpoints.Earlier = s.task.Index
		}
	}
	if b.Mounts == nil && b.Checkpoints == nil {
		b = nil
	}
	return synced, b, err
}
