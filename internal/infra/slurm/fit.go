package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/task"
)

const mbPerGB = 1024

// demand is one of a task's candidates, put to one site.
type demand struct {
	site     string
	settings config.SlurmSettings
	task     *task.Task
	want     task.Resources
}

// mapped returns the entry of gpu_partition_map for the GPU asked for, if there is one.
func (d demand) mapped() (name string, partitions []string) {
	table := d.settings.Site(d.site, "").GPUPartitionMap
	if a := d.want.Accelerator; a != nil && !strings.EqualFold(a.Name, gpu.Any) {
		for _, key := range slices.Sorted(maps.Keys(table)) {
			if gpu.Same(key, a.Name) || name == "" && gpu.Matches(*a, key) {
				name = key
			}
		}
	}
	return name, table[name]
}

// namedPartitions returns those to which the task or the settings confine the demand.
func (d demand) namedPartitions() []string {
	cpuPartition := cmp.Or(d.task.Config.Slurm.CPUPartition, d.settings.Site(d.site, "").CPUPartition)
	switch {
	case d.want.Infra.Zone != "":
		return []string{d.want.Infra.Zone}
	case d.want.Accelerator == nil && cpuPartition != "":
		return []string{cpuPartition}
	}
	_, partitions := d.mapped()
	return partitions
}

// place returns the places on a site that could ever take the demand, or says what there is.
func (d demand) place(f *facts) ([]domain.Placement, error) {
	if _, err := runtimeFor(d.want, d.site, d.settings.Site(d.site, ""), f); err != nil {
		return nil, err
	}
	partitions, err := d.partitions(f)
	if err != nil {
		return nil, err
	}
	var offers []domain.Placement
	var has []string
	for _, p := range partitions {
		options, _, err := userOptions(d.settings.Site(d.site, p.Name), d.task)
		if err != nil {
			return nil, err
		}
		if why := d.barred(p, options); why != "" {
			has = append(has, p.Name+" "+why)
			continue
		}
		has = append(has, p.Name+" has "+describe(d.settings.Site(d.site, ""), p))
		for _, choice := range d.gpuChoices(p) {
			if offer, fits := d.size(p, choice); fits {
				offers = append(offers, offer)
			}
		}
	}
	if len(offers) > 0 {
		return offers, nil
	}
	return nil, domain.Errorf(domain.ErrUnavailable, "no partition of %s fits %s:\n    %s\n    %s",
		d.site, count(d.task.NumNodes, "such node"), cmp.Or(strings.Join(has, "\n    "), "it shows you none"), d.wayOut(partitions))
}

func (d demand) partitions(f *facts) ([]slurmtext.Partition, error) {
	names := d.namedPartitions()
	if len(names) == 0 {
		return f.partitions, nil
	}
	var named []slurmtext.Partition
	for _, name := range names {
		p, known := f.partition(name)
		if !known {
			return nil, domain.Errorf(domain.ErrInvalid, "%s has no partition %.80q; it has: %s", d.site, name, partitionNames(f.partitions))
		}
		named = append(named, p)
	}
	return named, nil
}

func partitionNames(partitions []slurmtext.Partition) string {
	names := make([]string, len(partitions))
	for i, p := range partitions {
		if names[i] = p.Name; p.Default {
			names[i] += " (default)"
		}
	}
	return strings.Join(names, ", ")
}

// barred says why a partition would not run the job, whatever its nodes, or returns "".
func (d demand) barred(p slurmtext.Partition, options []slurmtext.Option) string {
	limit, _ := slurmtext.ParseLimit(optionValue(options, "time")) // with none given, it is 0
	switch n := d.task.NumNodes; {
	case p.State != "up" && (p.State != "down" || d.want.Infra.Zone == ""): // one that is down still queues jobs
		return "is in state " + p.State
	case optionValue(options, "qos") != "": // which may lift the limits below
		return ""
	case n < p.MinNodes:
		return "takes no job of under " + count(p.MinNodes, "node")
	case n > p.MaxNodes && p.MaxNodes > 0:
		return "takes no job of over " + count(p.MaxNodes, "node")
	case limit > p.MaxTime && p.MaxTime > 0:
		return "takes no job longer than " + p.MaxTime.String() + " (`time` in slurm.sbatch_options)"
	}
	return ""
}

// gpuChoice is a way to get the GPUs that were asked for.
type gpuChoice struct {
	name    string // for the placement; [gresFor] undoes it
	gpuType string // empty takes any
}

func gpuTypes(p slurmtext.Partition) []string {
	var types []string
	for _, g := range p.Groups {
		for _, have := range g.GPUs {
			if have.Type != "" && !slices.Contains(types, have.Type) {
				types = append(types, have.Type)
			}
		}
	}
	slices.Sort(types)
	return types
}

// gpuChoices returns the ways that a partition has, the closest spelling first.
func (d demand) gpuChoices(p slurmtext.Partition) []gpuChoice {
	a := d.want.Accelerator
	if a == nil {
		return []gpuChoice{{}}
	} else if strings.EqualFold(a.Name, gpu.Any) {
		return []gpuChoice{{name: gpu.Any}}
	}
	types := gpuTypes(p)
	var closest, others []gpuChoice
	for _, spelled := range types {
		choice := gpuChoice{name: gpu.Name(spelled), gpuType: spelled}
		if resolveGPU(types, choice.name) != spelled || !gpu.Matches(*a, choice.name) {
			choice.name = spelled
		}
		switch {
		case spelled == a.Name:
			closest = slices.Insert(closest, 0, choice)
		case gpu.Same(a.Name, spelled):
			closest = append(closest, choice)
		case gpu.Matches(*a, spelled):
			others = append(others, choice)
		}
	}
	if name, partitions := d.mapped(); len(closest)+len(others) == 0 && slices.Contains(partitions, p.Name) {
		return []gpuChoice{{name: name}}
	}
	return append(closest, others...)
}

// resolveGPU returns the type that a placement's name for a GPU means, or "".
func resolveGPU(types []string, name string) string {
	if slices.Contains(types, name) {
		return name
	}
	if i := slices.IndexFunc(types, func(t string) bool { return gpu.Name(t) == name }); i >= 0 {
		return types[i]
	}
	return ""
}

// gresFor returns a placement's GPUs in the site's spelling.
func gresFor(place domain.Placement, p slurmtext.Partition, set config.SlurmSite) (slurmtext.GPUs, error) {
	gres := slurmtext.GPUs{Count: int(place.GPUs)}
	if place.GPUs == 0 || place.GPU == gpu.Any {
		return gres, nil
	}
	if gres.Type = resolveGPU(gpuTypes(p), place.GPU); gres.Type == "" && !slices.Contains(set.GPUPartitionMap[place.GPU], p.Name) {
		return gres, domain.Errorf(domain.ErrUnavailable, "%s no longer has %s, but %s; launch a new cluster", place.Infra(), place.GPU, describe(set, p))
	}
	return gres, nil
}

// memoryGB is what a node may be asked for. One whose RealMemory was never set says 1 MB, and so sets no bound.
func memoryGB(g slurmtext.NodeGroup) float64 {
	if g.MemoryMB <= 1 {
		return math.Inf(1)
	}
	return float64(g.MemoryMB) / mbPerGB
}

// size returns the largest of the sizes that the task leaves open for which a partition has enough nodes.
func (d demand) size(p slurmtext.Partition, choice gpuChoice) (best domain.Placement, fits bool) {
	for _, model := range p.Groups {
		offer := domain.Placement{Kind: task.Slurm, Site: d.site, Zone: p.Name, Nodes: d.task.NumNodes, GPU: choice.name}
		offer.CPUs, offer.MemoryGB, offer.GPUs = infra.Size(d.want, float64(model.CPUs), memoryGB(model))
		offer.CPUs, offer.MemoryGB = math.Ceil(offer.CPUs), cmp.Or(offer.MemoryGB, memoryGB(model))
		if fits && cmp.Or(cmp.Compare(offer.CPUs, best.CPUs), cmp.Compare(offer.MemoryGB, best.MemoryGB)) <= 0 {
			continue
		}
		nodes := 0
		for _, g := range p.Groups {
			if float64(g.CPUs) >= offer.CPUs && memoryGB(g) >= offer.MemoryGB && float64(slurmtext.Count(g.GPUs, choice.gpuType)) >= offer.GPUs {
				nodes += len(g.Names)
			}
		}
		if nodes >= offer.Nodes && offer.CPUs > 0 {
			best, fits = offer, true
		}
	}
	return best, fits
}

// describe reads like "2 nodes (32 CPUs, 64 GB, H100:4), 1 node (8 CPUs, 16 GB)".
func describe(set config.SlurmSite, p slurmtext.Partition) string {
	var shapes []string
	nodes := map[string]int{}
	for _, g := range p.Groups {
		shape := count(g.CPUs, "CPU")
		if gb := memoryGB(g); !math.IsInf(gb, 1) {
			shape += ", " + domain.Number(math.Floor(gb*10)/10) + " GB"
		}
		for _, have := range g.GPUs {
			shape += fmt.Sprintf(", %s:%d", gpuName(set, p.Name, have.Type), have.Count)
		}
		if nodes[shape] == 0 {
			shapes = append(shapes, shape)
		}
		nodes[shape] += len(g.Names)
	}
	for i, shape := range shapes {
		shapes[i] = fmt.Sprintf("%s (%s)", count(nodes[shape], "node"), shape)
	}
	return cmp.Or(strings.Join(shapes, ", "), "no nodes")
}

func hasUntypedGPUs(set config.SlurmSite, p slurmtext.Partition) bool {
	return gpuName(set, p.Name, "") == gpu.Any && slices.ContainsFunc(p.Groups, func(g slurmtext.NodeGroup) bool {
		return slices.ContainsFunc(g.GPUs, func(have slurmtext.GPUs) bool { return have.Type == "" })
	})
}

func (d demand) wayOut(partitions []slurmtext.Partition) string {
	set, way := d.settings.Site(d.site, ""), "Change --gpus, --cpus, --memory, --num-nodes or --infra to fit"
	if d.want.Accelerator != nil && slices.ContainsFunc(partitions, func(p slurmtext.Partition) bool { return hasUntypedGPUs(set, p) }) {
		way += "; where the model is not known, ask by count with `--gpus GPU:N`, or name it in slurm.gpu_partition_map"
	}
	return way
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
