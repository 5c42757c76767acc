package client

import (
	"context"
	"io"

	"github.com/aloft-run/aloft/internal/rest"
)

// DebugDump returns the archive for a bug report.
func (c *Client) DebugDump(ctx context.Context, body rest.DebugDumpBody) (archive []byte, err error) {
	err = c.retry(ctx, func(target Target) error {
		resp, err := c.send(ctx, target, post(rest.PathDebugDump, body))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		archive, err = io.ReadAll(outageReader{resp.Body})
		return err
	})
	return archive, err
}
