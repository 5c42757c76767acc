package agentapi

import (
	"context"
	"io"
	"net/http"

	"github.com/aloft-run/aloft/internal/filesync"
)

// Files is the part of a [Client] that needs only a node's disk, and no running agent.
type Files interface {
	Records
	Sync(ctx context.Context, dest string, tree *filesync.Tree, writeContents func(io.Writer, filesync.Want) error) (Sent, error)
}

// Over makes those calls through a carrier that is already authenticated, such as a relay.
func Over(carrier http.RoundTripper) Files {
	return &Client{transport: carrier}
}
