package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestTheFirstTraceStands(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	traces := []domain.Trace{
		{Scope: "a", Subject: "1", Name: "base", Value: "/x"}, {Scope: "a", Subject: "2", Name: "base"}, {Scope: "b", Subject: "1", Name: "base"},
	}
	for _, trace := range traces {
		require.True(t, must(f.AddTrace(ctx, trace)))
		trace.Value = "later"
		require.False(t, must(f.AddTrace(ctx, trace)))
	}
	require.Equal(t, traces[:1], must(f.Traces(ctx, "a", "1")))
	require.NoError(t, f.DropTraces(ctx, "a", "1"))
	require.Equal(t, traces[1:2], must(f.Traces(ctx, "a", "")))
	require.Equal(t, traces[2:], must(f.Traces(ctx, "b", "")))
}

func TestTheFirstHostKeyAndMarkerStand(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	require.Empty(t, must(f.BlobMarker(ctx)))
	for _, value := range []string{"first", "second"} {
		require.Equal(t, "first", must(f.RecordHostKey(ctx, "hpc", value)))
		require.Equal(t, "first", must(f.SetBlobMarker(ctx, value)))
	}
	require.Equal(t, "first", must(f.BlobMarker(ctx)))
	must(f.RecordHostKey(ctx, "git", "other"))
	require.Len(t, must(f.HostKeys(ctx)), 2)
	require.NoError(t, f.ForgetHostKey(ctx, "hpc"))
	require.Empty(t, must(f.HostKeys(ctx, "hpc", "none")))
}

func TestPasses(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	require.NoError(t, f.AddPass(ctx, "old", []byte("x"), time.Now().Add(-time.Hour)))
	require.Nil(t, must(f.Pass(ctx, "old")))
	require.NoError(t, f.AddPass(ctx, "new", []byte("who"), time.Now().Add(time.Hour)))
	require.False(t, must(f.SpendPass(ctx, "old")), "it was dropped")
	require.Equal(t, []byte("who"), must(f.Pass(ctx, "new")))
	require.True(t, must(f.SpendPass(ctx, "new")))
	require.False(t, must(f.SpendPass(ctx, "new")))
}
