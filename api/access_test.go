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
