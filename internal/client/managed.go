package client

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/rest"
)

// ManagedQueue returns a page of the tasks of managed jobs.
func (c *Client) ManagedQueue(ctx context.Context, body rest.JobsQueueBody) (rest.JobsPage[rest.ManagedTask], error) {
	return do[rest.JobsPage[rest.ManagedTask]](ctx, c, post("/jobs/queue/v2", body))
}

// ManagedEvents lists what happened to a managed job, newest first.
func (c *Client) ManagedEvents(ctx context.Context, body rest.JobsEventsBody) ([]rest.JobEvent, error) {
	return do[[]rest.JobEvent](ctx, c, post("/jobs/events", body))
}

// CancelManaged tells managed jobs to stop, and returns the ids of those that had not ended.
func (c *Client) CancelManaged(ctx context.Context, body rest.JobsCancelBody) ([]int, error) {
	return do[[]int](ctx, c, call{method: http.MethodPost, path: "/jobs/cancel", body: body, key: uuid.NewString()})
}

// ManagedJob says how a managed job stands now.
func (c *Client) ManagedJob(ctx context.Context, job rest.ManagedRef) (rest.JobOutcome, error) {
	return do[rest.JobOutcome](ctx, c, post("/jobs/wait", rest.JobsWaitBody{ManagedRef: job, Timeout: new(0.0)}))
}

// AwaitManaged says how a managed job stands once it has ended, or at the deadline unless that is zero.
func (c *Client) AwaitManaged(ctx context.Context, id int, deadline time.Time) (outcome rest.JobOutcome, err error) {
	err = c.retry(ctx, func(target Target) (err error) {
		body := rest.JobsWaitBody{ManagedRef: rest.ManagedRef{JobID: &id}}
		if !deadline.IsZero() { // anew each time, so that a restart does not prolong the wait
			body.Timeout = new(max(time.Until(deadline), 0).Seconds())
		}
		outcome, err = exchange[rest.JobOutcome](ctx, c, target, post("/jobs/wait", body))
		return err
	})
	return outcome, err
}

// ManagedLog copies a managed job's output, or its own log, to w.
func (c *Client) ManagedLog(ctx context.Context, body rest.JobsLogsBody, w io.Writer) error {
	return c.stream(ctx, w, func(offset *int64) call {
		body.Offset = cmp.Or(offset, body.Offset)
		return post("/jobs/logs", body)
	}, func(header http.Header) {
		// By the time that we resume, another job may be the latest.
		if id, err := strconv.Atoi(header.Get(rest.HeaderJobID)); err == nil {
			body.ManagedRef = rest.ManagedRef{JobID: &id}
		}
	})
}
