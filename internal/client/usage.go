package client

import (
	"context"

	"github.com/aloft-run/aloft/internal/rest"
)

// CostSummary adds up the hours that clusters held in a period.
func (c *Client) CostSummary(ctx context.Context, body rest.CostBody) (rest.CostSummary, error) {
	return do[rest.CostSummary](ctx, c, post(rest.PathCostSummary, body))
}
