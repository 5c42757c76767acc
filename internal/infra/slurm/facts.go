package slurm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
)

// factsLife is how long a launch may rely on what a site last said of itself.
const factsLife = 10 * time.Minute

// facts is what a site says of itself. It is never changed, only replaced.
type facts struct {
	at         time.Time
	config     slurmtext.Config
	partitions []slurmtext.Partition
	// hidden holds the partitions that sinfo shows only to one who names them.
	hidden  []slurmtext.Partition
	runtime config.ContainerRuntime // "" until it has been looked for
	// federatedAs is the site's name in its federation, or "" if it is in none.
	federatedAs string
}

func (f *facts) partition(name string) (slurmtext.Partition, bool) {
	all := slices.Concat(f.partitions, f.hidden)
	if i := slices.IndexFunc(all, func(p slurmtext.Partition) bool { return p.Name == name }); i >= 0 {
		return all[i], true
	}
	if i := slices.IndexFunc(all, func(p slurmtext.Partition) bool { return strings.EqualFold(p.Name, name) }); i >= 0 {
		return all[i], true
	}
	return slurmtext.Partition{}, false
}

// inquiry says what the caller needs to know.
type inquiry struct {
	since      time.Time // zero accepts what is within factsLife
	partitions []string  // to look for among the hidden ones
	runtime    bool
}

// learn returns the site's facts, and asks only for those that it lacks.
func (c *session) learn(ctx context.Context, q inquiry) (*facts, error) {
	if err := c.learning.take(ctx); err != nil {
		return nil, err
	}
	defer c.learning.release()
	var f facts
	c.mu.Lock()
	if c.facts != nil {
		f = *c.facts
	}
	c.mu.Unlock()

	var err error
	if f.at.Before(q.since) || time.Since(f.at) > factsLife {
		f = facts{at: time.Now()}
		if f.partitions, err = ask(ctx, c, slurmtext.ParsePartitions, slurmtext.Sinfo...); err != nil {
			return nil, err
		}
		if f.config, err = ask(ctx, c, slurmtext.ParseConfig, slurmtext.ShowConfig...); err != nil {
			return nil, err
		}
		if f.config.HasDatabase {
			out, err := c.call(ctx, slurmtext.ShowFederation) // a site that will not say counts as in none
			if err != nil {
				return nil, err
			}
			f.federatedAs = slurmtext.FederatedAs(out.stdout)
		}
	}
	if slices.ContainsFunc(q.partitions, func(name string) bool { _, known := f.partition(name); return !known }) {
		if f.hidden, err = ask(ctx, c, slurmtext.ParsePartitions, append(slices.Clone(slurmtext.Sinfo), "--all")...); err != nil {
			return nil, err
		}
	}
	if q.runtime && f.runtime == "" {
		if f.runtime, err = c.findRuntime(ctx); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.facts = &f
	return &f, nil
}

// findRuntime looks on the login node. None of its commands calls the controller.
func (c *session) findRuntime(ctx context.Context) (config.ContainerRuntime, error) {
	for _, probe := range []struct {
		runtime config.ContainerRuntime
		argv    []string
		sign    string
	}{
		{config.Pyxis, []string{"srun", "--help"}, "--container-image"},
		{config.Apptainer, []string{"apptainer", "--version"}, "version"},
		{config.Singularity, []string{"singularity", "--version"}, "version"},
	} {
		result, err := c.relay.Run(ctx, relay.Command{Argv: probe.argv})
		if err != nil && domain.KindOf(err) != domain.ErrNotFound {
			return "", err
		}
		if strings.Contains(string(result.Stdout), probe.sign) {
			return probe.runtime, nil
		}
	}
	return config.NoRuntime, nil
}

// gpuName is what to call a partition's GPUs of one type. For untyped ones the settings may know.
func gpuName(set config.SlurmSite, partition, gpuType string) string {
	if gpuType == "" {
		for _, name := range slices.Sorted(maps.Keys(set.GPUPartitionMap)) {
			if slices.Contains(set.GPUPartitionMap[name], partition) {
				return name
			}
		}
	}
	return gpu.Name(gpuType)
}

// Survey implements [infra.Surveyor]. Of several sites it skips those that cannot answer, with a warning.
func (p *Provider) Survey(ctx context.Context, user domain.User, name string) ([]domain.Capacity, error) {
	sites, err := p.named(ctx, user, name)
	if name == "" && isNoSites(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if len(sites) > 1 {
		ctx = unattended(ctx)
	}
	found, errs := sideBySide(sites, func(s *site) ([]domain.Capacity, error) { return s.survey(ctx) })
	if !slices.Contains(errs, nil) {
		// Never a passing error: someone is waiting for a table.
		err := refusal(sites, errs)
		return nil, domain.Errorf(cmp.Or(domain.KindOf(err), domain.ErrUnavailable), "%v", err)
	}
	for i, err := range errs {
		if err != nil {
			progress.Warn(ctx, "Skipping slurm/%s: %v", sites[i].name, err)
		}
	}
	return slices.Concat(found...), nil
}

func (s *site) survey(ctx context.Context) ([]domain.Capacity, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	partitions, err := ask(ctx, c, slurmtext.ParsePartitions, slurmtext.Sinfo...)
	nodes := capacities(s.name, s.settings(""), partitions)
	if err == nil && slices.ContainsFunc(nodes, func(n domain.Capacity) bool { return n.FreeCPUs == nil && len(n.GPUs) == 0 }) {
		c.countIdleCPUs(ctx, nodes)
	}
	return nodes, err
}

// countIdleCPUs fills in the nodes that are partly in use. That takes a second call, and if it fails they stay unknown.
func (c *session) countIdleCPUs(ctx context.Context, nodes []domain.Capacity) {
	idle, _ := ask(ctx, c, slurmtext.ParseIdleCPUs, slurmtext.SinfoMixed...)
	for i, n := range nodes {
		if count, told := idle[n.Node]; told && n.FreeCPUs == nil {
			nodes[i].FreeCPUs = new(float64(count))
		}
	}
}

// capacities lists each node once, in the order of their names.
func capacities(site string, set config.SlurmSite, partitions []slurmtext.Partition) []domain.Capacity {
	nodes := map[string]*domain.Capacity{}
	for _, p := range partitions {
		for _, g := range p.Groups {
			free := g.Free()
			for _, name := range g.Names {
				n := nodes[name]
				if n == nil {
					n = &domain.Capacity{Site: site, Node: name, State: g.Brief, CPUs: float64(g.CPUs), MemoryGB: float64(g.MemoryMB) / mbPerGB}
					n.Down = !g.InService()
					if count, known := g.FreeCPUs(); known {
						n.FreeCPUs = new(float64(count))
					}
					for i, have := range g.GPUs {
						n.GPUs = append(n.GPUs, domain.GPUStock{Name: gpu.Any, Total: have.Count, Free: free[i]})
					}
					nodes[name] = n
				}
				n.Zones = append(n.Zones, p.Name)
				for i := range min(len(g.GPUs), len(n.GPUs)) {
					if n.GPUs[i].Name == gpu.Any {
						n.GPUs[i].Name = gpuName(set, p.Name, g.GPUs[i].Type)
					}
				}
			}
		}
	}
	var all []domain.Capacity
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		all = append(all, *nodes[name])
	}
	return all
}
