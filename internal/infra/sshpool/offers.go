package sshpool

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

// errNoPools is the answer to any question when nothing is deployed.
var errNoPools = domain.Errorf(domain.ErrUnavailable, "no SSH pool is deployed; list its hosts in ~/.sky/ssh_node_pools.yaml, and run `aloft ssh up`")

// byPool splits hosts that are in order of their pool.
func byPool(hosts []domain.Host) (pools [][]domain.Host) {
	for _, h := range hosts {
		if len(pools) == 0 || pools[len(pools)-1][0].Pool != h.Pool {
			pools = append(pools, nil)
		}
		pools[len(pools)-1] = append(pools[len(pools)-1], h)
	}
	return pools
}

// named returns the hosts of the named pool or, given "", of every allowed one, and then those of all pools.
func (p *Provider) named(ctx context.Context, name string) (pools [][]domain.Host, all []domain.Host, err error) {
	if all, err = p.Store.Hosts(ctx, ""); err != nil {
		return nil, nil, err
	} else if len(all) == 0 {
		return nil, nil, errNoPools
	}
	settings, err := p.settings()
	if err != nil {
		return nil, nil, err
	}
	var deployed []string
	for _, hosts := range byPool(all) {
		if deployed = append(deployed, hosts[0].Pool); settings.Allows(hosts[0].Pool) && (name == "" || name == hosts[0].Pool) {
			pools = append(pools, hosts)
		}
	}
	switch {
	case len(pools) > 0:
		return pools, all, nil
	case name == "":
		return nil, nil, domain.Errorf(domain.ErrUnavailable, "the setting ssh.allowed_node_pools names no pool that is deployed; add one there")
	case slices.Contains(deployed, name):
		return nil, nil, domain.Errorf(domain.ErrUnavailable, "the setting ssh.allowed_node_pools leaves out %s; add it there", name)
	}
	return nil, nil, domain.Errorf(domain.ErrUnavailable, "no pool %.80q is deployed; run `aloft ssh up`, or use one of: %s", name, domain.Some(deployed, ", "))
}

// Offers implements [infra.Provider]. It asks no host.
func (p *Provider) Offers(ctx context.Context, _ domain.User, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	pools, _, err := p.named(ctx, want.Infra.Region)
	if err != nil {
		return nil, err
	}
	var offers []domain.Placement
	var misses []string
	for _, hosts := range pools {
		found := offersOn(hosts, t.NumNodes, want)
		if offers = append(offers, found...); len(found) == 0 {
			misses = append(misses, whatItHas(hosts, want))
		}
	}
	if len(offers) == 0 {
		return nil, domain.Errorf(domain.ErrUnavailable, "%s; ask for what fits with --cpus, --memory, --gpus and --num-nodes", strings.Join(misses, "; "))
	}
	return offers, nil
}

// offersOn lists the sizes, one for each GPU model, in which enough of a pool's machines could hold a task.
func offersOn(hosts []domain.Host, nodes int, want task.Resources) (offers []domain.Placement) {
	machines := map[string][]string{} // by model, as Stock.Boot
	for _, h := range hosts {
		if h.Stock == nil || h.Leaving {
			continue
		}
		if image := infra.ImageOn(h.Pool, want); image != "" && runtimeFor(image, *h.Stock) == "" {
			continue
		}
		for _, size := range sizesOn(*h.Stock, want) {
			i := slices.IndexFunc(offers, func(p domain.Placement) bool { return p.GPU == size.GPU })
			if i < 0 {
				size.Kind, size.Site, size.Nodes = task.SSH, h.Pool, nodes
				i, offers = len(offers), append(offers, size)
			}
			// What the task leaves open is set by the smallest host, so that any will do.
			offers[i].CPUs, offers[i].MemoryGB = min(offers[i].CPUs, size.CPUs), min(offers[i].MemoryGB, size.MemoryGB)
			if !slices.Contains(machines[size.GPU], h.Stock.Boot) {
				machines[size.GPU] = append(machines[size.GPU], h.Stock.Boot)
			}
		}
	}
	return slices.DeleteFunc(offers, func(p domain.Placement) bool { return len(machines[p.GPU]) < nodes })
}

// sizesOn lists the nodes that an empty host could give. By default GPUs take no more than their share of the rest.
func sizesOn(stock domain.Stock, want task.Resources) (sizes []domain.Placement) {
	add := func(name string, share float64) {
		size := domain.Placement{GPU: name}
		const hundredths = 100
		size.CPUs, size.MemoryGB, size.GPUs = infra.Size(want, math.Floor(stock.CPUs*share*hundredths)/hundredths, max(stock.MemoryGB*share, 1))
		if want.Memory.GB == 0 {
			size.MemoryGB = min(size.MemoryGB, stock.MemoryGB)
		}
		if size.CPUs <= stock.CPUs+slack && size.MemoryGB <= stock.MemoryGB+slack {
			sizes = append(sizes, size)
		}
	}
	if want.Accelerator == nil {
		add("", 1)
		return sizes
	}
	for _, m := range infra.Tally(stock.GPUs) {
		if count := math.Ceil(want.Accelerator.Count); gpu.Matches(*want.Accelerator, m.Model) && float64(m.Count) >= count {
			add(m.Name, count/float64(len(stock.GPUs)))
		}
	}
	return sizes
}

// whatItHas says what a pool could give, to someone who asked for something else.
func whatItHas(hosts []domain.Host, want task.Resources) string {
	var kinds []string
	counts, runsImage, image := map[string]int{}, false, infra.ImageOn(hosts[0].Pool, want)
	for _, h := range hosts {
		if h.Stock == nil || h.Leaving {
			continue
		}
		kind := describe(*h.Stock)
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
		runsImage = runsImage || runtimeFor(image, *h.Stock) != ""
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%s with %s", english.Plural(counts[kind], "host", ""), kind)
	}
	switch name := task.SSH + "/" + hosts[0].Pool; {
	case len(kinds) == 0:
		return name + " has no host that is enrolled (`aloft ssh status` says why)"
	case image != "" && !runsImage:
		return "no host of " + name + " has a Docker, Podman or Apptainer that can run the image (install one and run `aloft ssh up`, or pass --image-id none)"
	default:
		return name + " has " + domain.Some(kinds, ", and ")
	}
}

// describe reads like "32 CPUs, 125.6 GB, H100:4".
func describe(stock domain.Stock) string {
	text := fmt.Sprintf("%s CPUs, %s GB", amount(stock.CPUs), amount(stock.MemoryGB))
	for _, m := range infra.Tally(stock.GPUs) {
		text += fmt.Sprintf(", %s:%d", m.Name, m.Count)
	}
	return text
}
