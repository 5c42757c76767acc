package sshpool

import (
	"context"
	"path"
	"strings"

	"github.com/aloft-run/aloft/internal/relay"
)

// groupFiles returns, by path, what the running tasks of a job group have published of themselves. Other jobs have none.
// The layout is that of package lasting.
func (h *host) groupFiles(ctx context.Context, client *relay.Client, jobID int) (map[string]string, error) {
	members, err := h.Store.GroupMembers(ctx, jobID)
	if len(members) == 0 {
		return nil, err
	}
	access, err := h.Store.HostAccess(ctx, h.id)
	files := map[string]string{}
	for _, m := range members {
		var ips strings.Builder
		for _, node := range m.Nodes {
			ips.WriteString(node.IP + "\n")
		}
		files[path.Join(h.lasting(access.PoolOptions, client), m.Job.Key(), "group", m.Task)] = ips.String()
	}
	return files, err
}
