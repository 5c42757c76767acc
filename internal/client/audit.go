package client

import (
	"context"
	"net/url"

	"github.com/aloft-run/aloft/internal/rest"
)

// Audit lists the entries of the audit log that the query selects, the newest first.
func (c *Client) Audit(ctx context.Context, query url.Values) ([]rest.AuditEntry, error) {
	return do[[]rest.AuditEntry](ctx, c, get(rest.PathAudit, query))
}
