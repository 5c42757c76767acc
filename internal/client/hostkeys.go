package client

import (
	"context"

	"github.com/aloft-run/aloft/internal/rest"
)

// HostKeys lists the SSH host keys that the server has recorded.
func (c *Client) HostKeys(ctx context.Context) ([]rest.HostKey, error) {
	return do[[]rest.HostKey](ctx, c, get(rest.PathHostKeys, nil))
}

// ForgetHostKey has the server record the next key that a host shows.
func (c *Client) ForgetHostKey(ctx context.Context, host string) (rest.ForgetHostKeyBody, error) {
	return do[rest.ForgetHostKeyBody](ctx, c, post(rest.PathForgetHostKey, rest.ForgetHostKeyBody{Host: host}))
}
