package api

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

func TestAnAdminFindsTheJobsOfAnothersCluster(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveCluster("bob", "dev")
	const dev = `{"cluster_name": "dev"}`
	require.Contains(t, l.ask(200, "ada", "POST /queue", dev), "train")
	l.gets(200, "ada", "POST /cancel", dev)
	last := must(l.Store.Requests(t.Context(), store.RequestFilter{Owner: l.people["ada"].ID, Limit: 1}))
	require.Equal(t, []int{1}, last[0].Params.JobIDs)
}

// wardedNodes keeps the tasks named root for admins.
type wardedNodes struct{ nodes }

func (wardedNodes) Permit(_ context.Context, _ domain.User, _ string, t *task.Task) error {
	if t.Name == "root" {
		return domain.Errorf(domain.ErrForbidden, "only admins may have that")
	}
	return nil
}

func TestADemotedAdminLosesTheClustersThatOnlyAdminsMayHave(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, func(o *Options) { o.Fleet = infra.NewFleet(o.Store.ClusterSeed, wardedNodes{}) }), t.Context()
	l.giveCluster("bob", "plain")
	r := l.newRequest("bob", domain.RequestLaunch)
	r.ClusterName = "dev"
	launch := must(l.Store.AdmitOrder(ctx, store.Admission{Request: r, Spec: &store.Spec{Task: task.Task{Name: "root", Candidates: []task.Resources{{}}}}}, nil))
	must(l.Store.Allocate(ctx, launch, domain.Placement{Kind: "batch", Site: "hpc", Nodes: 1}))

	const shell = "GET " + rest.PathSSHAccess + "?cluster_name="
	l.gets(200, "ada", "POST /users/update", `{"user_id": "id-bob", "role": "admin"}`)
	l.gets(200, "bob", shell+"dev", "")
	l.gets(200, "ada", "POST /users/update", `{"user_id": "id-bob", "role": "user"}`)
	require.Contains(t, l.gets(403, "bob", shell+"dev", ""), "only admins may have that")
	l.gets(403, "bob", "POST /exec", `{"cluster_name": "dev", "task": "run: ls"}`)
	l.gets(200, "bob", shell+"plain", "")
	l.gets(200, "bob", "POST /down", `{"cluster_name": "dev"}`)
}

func TestAVolumeDoesNotNameThePrivateClusterThatUsesIt(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveVolume("bob", "data")
	must(l.Store.MoveVolume(t.Context(), must(l.Store.Volume(t.Context(), "data")).ID, domain.VolumeCreating, domain.VolumeReady))
	l.ask(200, "ada", "POST /workspaces/create", `{"workspace_name": "vision", "config": {"private": true, "allowed_users": ["bob"]}}`)
	l.gets(200, "bob", "POST /launch", `{"cluster_name": "hush", "task": "volumes: {/data: data}"}`, rest.HeaderWorkspace, "vision")
	require.Contains(t, l.ask(200, "bob", "GET /volumes", ""), "hush")
	listed := l.ask(200, "eve", "GET /volumes", "")
	require.Contains(t, listed, "IN_USE")
	require.NotContains(t, listed, "hush")
}

func TestAWrongPasswordNamesTheCommandThatSetsOne(t *testing.T) {
	t.Parallel()
	require.Contains(t, newLab(t).gets(401, "", whoRoute, "", basic("bob", password)...), "aloft users passwd")
}
