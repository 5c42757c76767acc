package client

import (
	"context"

	"github.com/aloft-run/aloft/internal/rest"
)

// DeleteStorage takes a [rest.DeleteStorageBody].
const DeleteStorage Operation = "/storage/delete"

// Storage lists the user's named buckets.
func (c *Client) Storage(ctx context.Context) ([]rest.Storage, error) {
	return do[[]rest.Storage](ctx, c, get("/storage/ls", nil))
}
