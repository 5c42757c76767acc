// Package collect copies a head agent's journal and logs into the store. It goes
// by the offsets that the store holds, so it can stop anywhere, start again, and
// run twice at once without losing or repeating a byte.
package collect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	maxInline  = 32 << 10 // a larger segment goes into a blob
	maxSegment = 16 << 20
	longPoll   = time.Minute

	// Each segment costs a row and a flush to disk. So output is gathered for a while:
	// briefly if someone reads along or may be about to, and longer otherwise.
	livelyPause  = 50 * time.Millisecond
	leisurePause = 2 * time.Second
	youngJob     = 5 * time.Second
	// So are the changes of a flood of brief jobs: one job has no more than a few.
	fewChanges = 4
	gatherEach = 8 * time.Millisecond
)

// Collector copies records.
type Collector struct {
	Store *store.Store
	Blobs blobs.Store
}

// Follow keeps the store in step with a live agent, until that fails or the context ends.
func (c Collector) Follow(ctx context.Context, allocationID string, from agentapi.Records) error {
	for {
		r, err := c.round(ctx, allocationID, from, longPoll, true)
		if err == nil && r.changes > fewChanges && !r.more {
			time.Sleep(min(time.Duration(r.changes-fewChanges)*gatherEach, livelyPause))
		} else if err == nil && r.output && !r.more {
			_, err = c.round(ctx, allocationID, from, r.pause, false) // a job's end cuts the pause short
		}
		if err != nil {
			return err
		}
	}
}

// CatchUp stores the journal as it is now, without the logs.
func (c Collector) CatchUp(ctx context.Context, allocationID string, from agentapi.Records) error {
	for {
		if r, err := c.round(ctx, allocationID, from, 0, false); err != nil || !r.more {
			return err
		}
	}
}

// Drain stores all the records of an agent that has ended.
func (c Collector) Drain(ctx context.Context, allocationID string, from agentapi.Records) error {
	for {
		if r, err := c.round(ctx, allocationID, from, 0, true); err != nil || !r.more && !r.events {
			return err
		}
	}
}

// result is how a round went.
type result struct {
	events, output bool          // were stored
	changes        int           // of jobs
	more           bool          // is known to be waiting
	pause          time.Duration // is how long to gather output before the next
}

// round waits for news and stores it in one transaction.
func (c Collector) round(ctx context.Context, allocationID string, from agentapi.Records, wait time.Duration, withLogs bool) (result, error) {
	r := result{pause: leisurePause}
	a, err := c.Store.Allocation(ctx, allocationID)
	if err != nil {
		return r, err
	}
	if a.State == domain.AllocationReleased {
		return r, domain.Errorf(domain.ErrNotUp, "cluster %q has given its nodes back", a.ClusterName)
	}
	cursor := agentapi.Cursor{Journal: a.JournalOffset, Logs: map[int]int64{}}
	var jobs []domain.Job
	if withLogs {
		if jobs, err = c.Store.UnsettledJobs(ctx, a.ID); err != nil {
			return r, err
		}
	}
	for _, job := range jobs {
		if job.Status != domain.JobInit && job.Status != domain.JobPending {
			cursor.Logs[job.ID] = job.LogStored
		}
	}
	news, err := from.Poll(ctx, cursor, wait)
	if err != nil {
		return r, err
	}

	h := harvest(a, news)
	r.events, r.changes, r.more = h.To > h.From, len(h.Changes), news.More
	for _, job := range jobs {
		if managed := max(a.JobID, job.ManagedJob); time.Since(job.SubmittedAt) < youngJob || c.Store.Watched(store.LogTopic(job.Log())) ||
			managed != 0 && c.Store.Watched(store.LogTopic(domain.ManagedLog(managed))) {
			r.pause = livelyPause
		}
		if waiting := news.LogSizes[job.ID] - job.LogStored; waiting > 0 {
			seg, err := c.segment(ctx, from, job, min(waiting, maxSegment))
			if err != nil {
				c.discard(ctx, h)
				return r, err
			}
			h.Segments[job.ID] = seg
			r.output, r.more = true, r.more || waiting > maxSegment
		}
	}
	if !r.events && !r.output {
		return r, nil
	}
	if err = c.Store.Collect(ctx, a, h); err != nil && !store.IsUnreachable(err) { // which may have been committed
		c.discard(ctx, h)
	}
	if errors.Is(err, store.ErrStale) {
		return result{more: true}, nil
	}
	return r, err
}

func harvest(a domain.Allocation, news agentapi.Changes) store.Harvest {
	h := store.Harvest{From: a.JournalOffset, To: max(news.Journal, a.JournalOffset), Segments: map[int]domain.Segment{}}
	for _, e := range news.Events {
		switch {
		case e.Kind == agentapi.EventJob:
			h.Changes = append(h.Changes, domain.JobChange{
				Job: e.Job, Time: e.Time, Status: e.Status, ExitCode: e.ExitCode, ExitCodes: e.ExitCodes, Reason: e.Reason, Cause: e.Cause, LogSize: e.LogSize,
			})
		case e.Kind == agentapi.EventReleased && e.Down:
			h.SelfRelease, h.ReleasedAt = domain.ReleaseDown, e.Time
		case e.Kind == agentapi.EventReleased:
			h.SelfRelease, h.ReleasedAt = domain.ReleaseStop, e.Time
		}
	}
	return h
}

// segment fetches the next size bytes of a job's log.
func (c Collector) segment(ctx context.Context, from agentapi.Records, job domain.Job, size int64) (domain.Segment, error) {
	seg := domain.Segment{Start: job.LogStored}
	body, err := from.ReadLog(ctx, job.ID, seg.Start, size)
	if err != nil {
		return seg, err
	}
	defer body.Close()
	if size <= maxInline {
		seg.Data, seg.Size = make([]byte, size), size
		_, err = io.ReadFull(body, seg.Data)
		return seg, err
	}
	// The key is unique, so that a collector which loses a race can delete what it wrote.
	seg.Blob = fmt.Sprintf("logs/%s/%016x-%s", job.Log(), seg.Start, uuid.NewString()[:8])
	if seg.Size, err = c.Blobs.Put(ctx, seg.Blob, io.LimitReader(body, size)); err == nil && seg.Size < size {
		_ = c.Blobs.Delete(ctx, seg.Blob)
		err = io.ErrUnexpectedEOF
	}
	return seg, err
}

// discard deletes the blobs of a harvest that was not stored. One that stays only takes space.
func (c Collector) discard(ctx context.Context, h store.Harvest) {
	for _, seg := range h.Segments {
		if seg.Blob != "" {
			_ = c.Blobs.Delete(context.WithoutCancel(ctx), seg.Blob)
		}
	}
}
