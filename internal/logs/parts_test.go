package logs

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

// shelf is a reader with some logs, and the text of each.
func shelf(t *testing.T) (Reader, []domain.LogID, map[domain.LogID]string) {
	ctx, dir := t.Context(), t.TempDir()
	r := Reader{Store: storetest.Open(t)}
	var err error
	r.Blobs, err = blobs.Open(filepath.Join(dir, "blobs"))
	require.NoError(t, err)
	user, err := r.Store.SetLocalToken(ctx, "ada", "token")
	require.NoError(t, err)

	ids, texts := []domain.LogID{}, map[domain.LogID]string{}
	for _, segments := range [][]string{
		nil, {"\n"}, {"a"}, {"a\n"}, {"\n", "\n", "b"}, {"on", "e\ntw", "o\n", "\nthree"},
		{strings.Repeat("x", scanBlock+9) + "\ny\n", strings.Repeat("z", scanBlock) + "\n"},
		strings.SplitAfter(strings.Repeat("s\n.", segmentsAtOnce+3)+"\n", "."),
	} {
		launch, err := r.Store.AdmitOrder(ctx, store.Admission{Spec: new(store.Spec), Request: domain.Request{
			ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: user, Workspace: domain.DefaultWorkspace, ClusterName: fmt.Sprint("c", len(ids)),
		}}, nil)
		require.NoError(t, err)
		a, err := r.Store.Allocate(ctx, launch, domain.Placement{})
		require.NoError(t, err)
		job, err := r.Store.AddJob(ctx, launch, a.ID, "", "")
		require.NoError(t, err)
		for i, text := range segments {
			seg := domain.Segment{Start: int64(len(texts[job.Log()])), Size: int64(len(text)), Data: []byte(text)}
			if i%3 == 1 {
				seg.Data, seg.Blob = nil, uuid.NewString()
				_, err = r.Blobs.Put(ctx, seg.Blob, strings.NewReader(text))
				require.NoError(t, err)
			}
			require.NoError(t, r.Store.Collect(ctx, a, store.Harvest{Segments: map[int]domain.Segment{job.ID: seg}}))
			texts[job.Log()] += text
		}
		ids = append(ids, job.Log())
	}
	return r, ids, texts
}

func TestPartsReadAsOneText(t *testing.T) {
	r, ids, texts := shelf(t)
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		var parts []Part
		var whole string
		for range rapid.IntRange(0, 6).Draw(t, "parts") {
			if whole != "" && !strings.HasSuffix(whole, "\n") {
				whole += "\n"
			}
			if rapid.IntRange(0, 2).Draw(t, "kind") > 0 {
				id := rapid.SampledFrom(ids).Draw(t, "log")
				parts, whole = append(parts, Part{Log: id}), whole+texts[id]
				continue
			}
			parts, whole = append(parts, Part{Line: "Attempt\n2"}), whole+"Attempt 2\n"
		}

		offset := rapid.OneOf(rapid.IntRange(0, len(whole)), rapid.Just(len(whole)+3)).Draw(t, "offset")
		var copied strings.Builder
		end, err := r.CopyParts(ctx, &copied, parts, int64(offset))
		require.NoError(t, err)
		require.True(t, whole[min(offset, len(whole)):] == copied.String(), "got %.200q", copied.String())
		require.EqualValues(t, max(offset, len(whole)), end)

		n, lines := rapid.IntRange(1, 50).Draw(t, "lines"), strings.SplitAfter(strings.TrimSuffix(whole, "\n"), "\n")
		start, err := r.TailParts(ctx, parts, n)
		require.NoError(t, err)
		require.EqualValues(t, len(strings.Join(lines[:max(0, len(lines)-n)], "")), start)
	})
}
