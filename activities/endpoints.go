package activities

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// endpoints says where the ports of a cluster's task are reached.
func (a *Activities) endpoints(ctx context.Context, w *work) (rest.Endpoints, error) {
	c, err := a.Store.Cluster(ctx, w.Params.Names[0])
	if err != nil {
		return nil, err
	}
	held, err := running(c)
	if err != nil {
		return nil, err
	}
	spec, err := a.Store.Task(ctx, c.TaskID)
	if err != nil {
		return nil, err
	}
	ports := spec.Task.Candidates[c.Placement.Candidate].Ports
	if port := w.Params.Port; port != 0 {
		if !covers(ports, task.PortRange{From: port, To: port}) {
			return nil, domain.Errorf(domain.ErrNotFound, "port %d is not in the resources.ports of cluster %s; reach it with `aloft port-forward %[2]s %[1]d`", port, c.Name)
		}
		ports = []task.PortRange{{From: port, To: port}}
	}
	site, err := a.Fleet.Site(held.Owner, held.Placement)
	if err != nil {
		return nil, err
	}
	host := held.Nodes[0].IP
	if exposer, ok := site.(infra.Exposer); ok && len(ports) > 0 {
		if host, err = exposer.Host(ctx, held); err != nil {
			return nil, err
		}
	}
	found := rest.Endpoints{}
	for _, r := range ports {
		for port := r.From; port <= r.To; port++ {
			found[port] = net.JoinHostPort(host, strconv.Itoa(port))
		}
	}
	return found, nil
}

// covers reports whether merged ranges hold all of another.
func covers(ports []task.PortRange, want task.PortRange) bool {
	return slices.ContainsFunc(ports, func(r task.PortRange) bool { return r.From <= want.From && want.To <= r.To })
}
