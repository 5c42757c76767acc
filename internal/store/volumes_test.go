package store

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

func TestAVolumeIsEitherMountedOrDeleted(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	add := func() domain.Volume {
		v, err := f.AddVolume(ctx, domain.Volume{ID: uuid.NewString(), Name: "data", Owner: f.user, Workspace: domain.DefaultWorkspace})
		require.NoError(t, err)
		return v
	}
	mounting := func() Admission {
		a := f.admission(domain.RequestLaunch, "dev")
		a.Spec.Task.Volumes = []task.Volume{{Path: "/a", Name: "data"}, {Path: "/b", Name: "data"}, {Path: "/scratch"}}
		return a
	}
	launch := func() (domain.Request, error) { return f.AdmitOrder(ctx, mounting(), anyone) }
	failed := domain.Errorf(domain.ErrInvalid, "failed")

	_, err := launch()
	require.ErrorContains(t, err, "there is no volume")
	v := add()
	require.Equal(t, v, add(), "the first to record a name has it")
	_, err = launch()
	require.ErrorContains(t, err, "not made yet")
	_, err = f.LiveCluster(ctx, "dev")
	require.Equal(t, domain.ErrNoCluster, domain.KindOf(err))
	ready, err := f.MoveVolume(ctx, v.ID, domain.VolumeCreating, domain.VolumeReady)
	require.NoError(t, err)
	require.True(t, ready)

	r, err := launch()
	require.NoError(t, err)
	require.ErrorContains(t, f.CondemnVolume(ctx, v), "in use by cluster dev", "before the launch has a place")
	require.NoError(t, f.Finish(ctx, r.ID, nil, failed))

	a := mounting()
	spec := a.Spec
	a.Request.Name, a.Request.ClusterName, a.Spec = domain.RequestJobsLaunch, "", nil
	r, err = f.AdmitJob(ctx, a, domain.ManagedJob{Name: "j", Tasks: []domain.ManagedTask{{Name: "j"}}}, []*Spec{spec})
	require.NoError(t, err)
	listed, err := f.Volumes(ctx, f.user.ID)
	require.NoError(t, err)
	require.Equal(t, []int{1}, listed[0].Jobs)
	require.Empty(t, listed[0].Clusters)
	require.ErrorContains(t, f.CondemnVolume(ctx, v), "in use by managed job 1")
	require.NoError(t, f.Finish(ctx, r.ID, nil, failed))

	_, err = f.Admit(ctx, mounting()) // a dry run holds nothing
	require.NoError(t, err)
	require.NoError(t, f.CondemnVolume(ctx, v))
	_, err = launch()
	require.ErrorContains(t, err, "being deleted")
	ready, err = f.MoveVolume(ctx, v.ID, domain.VolumeCreating, domain.VolumeReady)
	require.NoError(t, err)
	require.False(t, ready, "a late twin of the apply")
	require.NoError(t, f.RemoveVolume(ctx, v.ID, domain.VolumeDeleting))
	require.NotEqual(t, v.ID, add().ID)
}
