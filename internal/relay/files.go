package relay

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

// awaitTurn is how long one call of [Client.AwaitAny] stays at the relay.
const awaitTurn = time.Minute

// WriteFile replaces a file atomically. It makes missing parents, for the user alone.
func (c *Client) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	_, err := call[struct{}](ctx, c, protocol.PathWrite, protocol.File{Path: path, Data: data, Mode: mode})
	return err
}

// ReadFiles returns small files by path, leaving out those that do not exist. It
// sees what other machines have just written to a shared file system.
func (c *Client) ReadFiles(ctx context.Context, paths ...string) (map[string][]byte, error) {
	return call[map[string][]byte](ctx, c, protocol.PathRead, paths)
}

// AwaitAny waits until one of the paths exists, or ctx ends, and returns those that do.
func (c *Client) AwaitAny(ctx context.Context, paths ...string) ([]string, error) {
	for {
		found, err := call[[]string](ctx, c, protocol.PathAwait, protocol.Await{Paths: paths, Wait: awaitTurn})
		if err != nil || len(found) > 0 {
			return found, err
		}
	}
}

// RemoveAll removes path and all beneath it, if it exists. It refuses the home and what holds the home.
func (c *Client) RemoveAll(ctx context.Context, path string) error {
	_, err := call[struct{}](ctx, c, protocol.PathRemove, path)
	return err
}

// InstallAgent makes sure that dir holds a sound copy of the running agent, named by its hash, and returns its path.
func (c *Client) InstallAgent(ctx context.Context, dir string) (string, error) {
	return call[string](ctx, c, protocol.PathInstall, dir)
}

// Records reads the state directory of an agent, dead or alive. Its Poll never waits.
func (c *Client) Records(stateDir string) agentapi.Records {
	return agentapi.Over(place{c, url.Values{protocol.QueryStateDir: {stateDir}}})
}

// Disk takes a cluster's files, as the agent on a node would.
type Disk interface {
	Sync(ctx context.Context, dest string, tree *filesync.Tree, write func(io.Writer, filesync.Want) error) (agentapi.Sent, error)
}

// Disk returns the disk of the cluster whose agents have this Home and LoginHome in their agentapi.Config.
func (c *Client) Disk(home, loginHome string) Disk {
	return agentapi.Over(place{c, url.Values{protocol.QueryHome: {home}, protocol.QueryLoginHome: {loginHome}}})
}

// place carries agentapi's calls, and tells the relay which folders they are about.
type place struct {
	client *Client
	query  url.Values
}

func (p place) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.RawQuery = p.query.Encode()
	resp, err := p.client.transport.RoundTrip(req)
	if err != nil {
		return nil, p.client.interrupted(req.Context(), err)
	}
	return resp, nil
}
