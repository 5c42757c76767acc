package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// lastPairVersion is the last API version that we know to read a site's GPUs as a pair, without an error.
const lastPairVersion = 26

// capacity lists the nodes of the infrastructure that a request names. If it
// names none, one kind that fails does not hide the others.
func (a *Activities) capacity(ctx context.Context, w *work) ([]rest.Node, error) {
	in, err := task.ParseInfra(cmp.Or(w.Params.Infra, "*"))
	if err != nil {
		return nil, err
	}
	providers, err := a.Fleet.Providers(strings.Fields(in.Provider)...)
	if err != nil {
		return nil, err
	}
	nodes := []rest.Node{}
	for _, p := range providers {
		surveyor, ok := p.(infra.Surveyor)
		if refusal := w.space.CheckPlace(p.Traits().Kind, in.Region); refusal != nil && in.Provider != "" {
			return nil, refusal
		} else if !ok || refusal != nil {
			continue
		}
		found, err := survey(ctx, w, surveyor, w.space.Sites(p.Traits().Kind), in.Region)
		if err != nil && in.Provider != "" {
			return nil, err
		} else if err != nil {
			progress.Warn(ctx, "Skipping %s: %v", p.Traits().Kind, err)
		}
		for _, c := range found {
			if in.Zone == "" || slices.Contains(c.Zones, in.Zone) {
				nodes = append(nodes, nodeRow(p.Traits().Kind, c))
			}
		}
	}
	return nodes, nil
}

// survey asks the named site or else those that are allowed. It fails only if none of them answers.
func survey(ctx context.Context, w *work, surveyor infra.Surveyor, allowed domain.SiteNames, named string) (nodes []domain.Capacity, err error) {
	if named != "" || allowed == nil {
		return surveyor.Survey(ctx, w.Owner, named)
	}
	var failures []error
	for _, site := range allowed {
		found, err := surveyor.Survey(ctx, w.Owner, site)
		if nodes = append(nodes, found...); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == len(allowed) {
		return nil, errors.Join(failures...)
	}
	for _, failure := range failures {
		progress.Warn(ctx, "Skipping a site: %v", failure)
	}
	return nodes, nil
}

func nodeRow(kind string, c domain.Capacity) rest.Node {
	row := rest.Node{
		Infra: domain.Site{Kind: kind, Name: c.Site}.Infra(), Name: c.Node, Partitions: append([]string{}, c.Zones...),
		State: c.State, CPUs: c.CPUs, MemoryGB: c.MemoryGB, GPUs: []rest.GPUs{},
		Unknown: c.Unknown, IP: c.IP, Down: c.Down, FreeCPUs: c.FreeCPUs, FreeMemoryGB: c.FreeMemoryGB,
	}
	for _, g := range c.GPUs {
		row.GPUs = append(row.GPUs, rest.GPUs(g))
	}
	return row
}

func (a *Activities) slurmNodes(ctx context.Context, w *work) ([]rest.SlurmNode, error) {
	nodes, err := a.capacity(ctx, w)
	rows := []rest.SlurmNode{}
	if len(nodes) == 0 {
		return rows, err
	}
	for _, n := range rest.BySite(nodes)[0] {
		row := rest.SlurmNode{Name: n.Name, Site: n.Site(), Partition: strings.Join(n.Partitions, ","), State: n.State, CPUs: n.CPUs, MemoryGB: n.MemoryGB}
		if len(n.GPUs) > 0 {
			row.GPUType, row.TotalGPUs, row.FreeGPUs = &n.GPUs[0].Name, n.GPUs[0].Total, n.GPUs[0].Free
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (a *Activities) kubernetesNodes(ctx context.Context, w *work) (rest.KubernetesNodes, error) {
	nodes, err := a.capacity(ctx, w)
	if len(nodes) > 0 {
		nodes = rest.BySite(nodes)[0]
	}
	return rest.NewKubernetesNodes(nodes, w.Params.APIVersion), err
}

func (a *Activities) siteGPUs(ctx context.Context, w *work) ([]rest.SiteGPUs, error) {
	nodes, err := a.capacity(ctx, w)
	rows := []rest.SiteGPUs{}
	for _, group := range rest.BySite(nodes) {
		if sums := rest.SumGPUs(group, w.Params.GPU, w.Params.GPUCount); len(sums) > 0 {
			rows = append(rows, rest.SiteGPUs{Site: group[0].Region(), GPUs: sums, WithError: w.Name == domain.RequestSlurmGPUs && w.Params.APIVersion > lastPairVersion})
		}
	}
	return rows, err
}
