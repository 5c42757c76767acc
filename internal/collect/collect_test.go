package collect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

// records are those of an agent with one job. A journal offset counts events.
type records struct {
	events []agentapi.Event
	log    []byte
	broken bool // a read fails halfway
}

func (r *records) Poll(_ context.Context, c agentapi.Cursor, _ time.Duration) (agentapi.Changes, error) {
	news := agentapi.Changes{Events: r.events[c.Journal:], Journal: int64(len(r.events)), LogSizes: map[int]int64{}}
	for job := range c.Logs {
		news.LogSizes[job] = int64(len(r.log))
	}
	return news, nil
}

func (r *records) ReadLog(_ context.Context, _ int, offset, length int64) (io.ReadCloser, error) {
	if r.broken {
		return io.NopCloser(io.MultiReader(bytes.NewReader(r.log[offset:][:length/2]), iotest.ErrReader(errors.New("cut")))), nil
	}
	return io.NopCloser(bytes.NewReader(r.log[offset:][:length])), nil
}

// addJob records a new cluster's allocation and job.
func addJob(ctx context.Context, t require.TestingT, db *store.Store) (domain.Allocation, *domain.Job) {
	user, err := db.SetLocalToken(ctx, "ada", "token")
	require.NoError(t, err)
	launch, err := db.AdmitOrder(ctx, store.Admission{Spec: new(store.Spec), Request: domain.Request{
		ID: uuid.NewString(), Name: domain.RequestLaunch, Owner: user, Workspace: domain.DefaultWorkspace, ClusterName: uuid.NewString(),
	}}, nil)
	require.NoError(t, err)
	a, err := db.Allocate(ctx, launch, domain.Placement{Nodes: 1})
	require.NoError(t, err)
	job, err := db.AddJob(ctx, launch, a.ID, "", "")
	require.NoError(t, err)
	return a, job
}

// However output is cut into segments, by collectors that race and fail, it reads back whole, from any offset or line.
func TestLogsReadBackWhole(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	db := storetest.Open(t)
	files, err := blobs.Open(filepath.Join(dir, "blobs"))
	require.NoError(t, err)
	collector, reader := Collector{db, files}, logs.Reader{Store: db, Blobs: files}

	rapid.Check(t, func(t *rapid.T) {
		a, job := addJob(ctx, t, db)
		from := &records{events: []agentapi.Event{{Kind: agentapi.EventJob, Job: job.ID, Status: domain.JobRunning}}}
		for range rapid.IntRange(0, 5).Draw(t, "bursts") {
			for range rapid.IntRange(1, 4).Draw(t, "pieces") {
				from.log = fmt.Appendf(from.log, "%*s", rapid.SampledFrom([]int{0, 3, maxInline, 3 * maxInline}).Draw(t, "width"),
					rapid.SampledFrom([]string{"\n", "x", "\n\n", "y\nz"}).Draw(t, "text"))
			}
			from.broken = rapid.Bool().Draw(t, "broken")
			var twins sync.WaitGroup
			for range 2 {
				twins.Go(func() { _ = collector.Drain(ctx, a.ID, from) })
			}
			twins.Wait()
		}
		from.broken = false
		from.events = append(from.events, agentapi.Event{Kind: agentapi.EventJob, Job: job.ID, Status: domain.JobSucceeded, LogSize: int64(len(from.log))})
		require.NoError(t, collector.Drain(ctx, a.ID, from))
		stored, err := db.Job(ctx, job.ClusterID, job.ID)
		require.NoError(t, err)
		require.True(t, stored.Settled())

		read := func(offset int64) string {
			var out bytes.Buffer
			_, err := reader.Copy(ctx, &out, job.Log(), offset)
			require.NoError(t, err)
			return out.String()
		}
		offset := rapid.Int64Range(0, int64(len(from.log))).Draw(t, "offset")
		require.True(t, read(offset) == string(from.log[offset:]))

		lines, tail := slices.Collect(bytes.Lines(from.log)), rapid.IntRange(1, 12).Draw(t, "tail")
		offset, err = reader.TailParts(ctx, []logs.Part{{Log: job.Log()}}, tail)
		require.NoError(t, err)
		require.True(t, read(offset) == string(bytes.Join(lines[max(0, len(lines)-tail):], nil)))

		// The same twice over, with a line between, as a job with two attempts has it.
		parts, open := []logs.Part{{Log: job.Log()}, {Line: "between"}, {Log: job.Log()}}, ""
		if len(from.log) > 0 && !bytes.HasSuffix(from.log, []byte("\n")) {
			open = "\n"
		}
		whole := string(from.log) + open + "between\n" + string(from.log)
		offset = rapid.Int64Range(0, int64(len(whole))).Draw(t, "offset in parts")
		var out bytes.Buffer
		end, err := reader.CopyParts(ctx, &out, parts, offset)
		require.NoError(t, err)
		require.True(t, out.String() == whole[offset:] && end == int64(len(whole)))

		segments, err := db.SegmentsFrom(ctx, job.Log(), 0, 100)
		require.NoError(t, err)
		kept, err := files.List(ctx, "logs/"+string(job.Log()))
		require.NoError(t, err)
		require.Len(t, kept, len(slices.DeleteFunc(segments, func(s domain.Segment) bool { return s.Blob == "" })), "a loser left its blob")
	})
}

func TestACommitWhoseAnswerIsLostKeepsItsBlobs(t *testing.T) {
	db, line := storetest.OpenOnLine(t)
	ctx := t.Context()
	files, err := blobs.Open(t.TempDir())
	require.NoError(t, err)
	a, job := addJob(ctx, t, db)
	collector, from := Collector{db, files}, &records{events: []agentapi.Event{{Kind: agentapi.EventJob, Job: job.ID, Status: domain.JobRunning}}}
	require.NoError(t, collector.Drain(ctx, a.ID, from))

	from.log = bytes.Repeat([]byte("ab"), maxInline)
	line.LoseNextCommit()
	err = collector.Drain(ctx, a.ID, from)
	require.True(t, store.IsUnreachable(err), "%v", err)
	require.NoError(t, collector.Drain(ctx, a.ID, from))
	var read bytes.Buffer
	_, err = logs.Reader{Store: db, Blobs: files}.Copy(ctx, &read, job.Log(), 0)
	require.NoError(t, err)
	require.Equal(t, from.log, read.Bytes())
}
