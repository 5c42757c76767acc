package client

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/aloft-run/aloft/internal/rest"
)

// The operations on worker pools, each with its body.
const (
	ApplyWorkerPool Operation = "/jobs/pool_apply" // [rest.WorkerPoolApplyBody]
	DownWorkerPools Operation = "/jobs/pool_down"  // [rest.WorkerPoolDownBody]
)

// WorkerPools lists worker pools with their workers.
func (c *Client) WorkerPools(ctx context.Context, body rest.WorkerPoolStatusBody) ([]rest.WorkerPool, error) {
	return do[[]rest.WorkerPool](ctx, c, post("/jobs/pool_status", body))
}

// WorkerPoolLog copies the log of a pool, or of one of its workers, to w.
func (c *Client) WorkerPoolLog(ctx context.Context, body rest.WorkerPoolLogsBody, w io.Writer) error {
	return c.stream(ctx, w, func(offset *int64) call {
		body.Offset = cmp.Or(offset, body.Offset)
		return post("/jobs/pool_logs", body)
	}, func(http.Header) {})
}
