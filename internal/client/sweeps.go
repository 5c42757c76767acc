package client

import (
	"context"

	"github.com/aloft-run/aloft/internal/rest"
)

// RetrySweep takes a [rest.RetryBody].
const RetrySweep Operation = "/jobs/retry"

// Sweep returns a sweep and a page of its members.
func (c *Client) Sweep(ctx context.Context, body rest.SweepBody) (rest.SweepPage, error) {
	return do[rest.SweepPage](ctx, c, post("/jobs/sweep", body))
}
