package infra

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/task"
)

// SkyPilot's sizes for a node of which the task says nothing.
const (
	defaultCPUs        = 2
	defaultGBPerCPU    = 1
	defaultCPUsPerGPU  = 4
	defaultGBPerGPUCPU = 4
)

// Size returns the CPUs, memory and whole GPUs to ask for on each node. What the
// task leaves open gets its default, but no more than the node has.
func Size(want task.Resources, nodeCPUs, nodeGB float64) (cpus, memoryGB, gpus float64) {
	cpus, perCPU := float64(defaultCPUs), float64(defaultGBPerCPU)
	if want.Accelerator != nil {
		gpus = math.Ceil(want.Accelerator.Count)
		cpus, perCPU = defaultCPUsPerGPU*gpus, defaultGBPerGPUCPU
	}
	cpus = min(cpus, nodeCPUs)
	if want.CPUs.Value > 0 {
		cpus = want.CPUs.Value
	}
	if memoryGB = askedGB(want.Memory, cpus); memoryGB == 0 {
		memoryGB = min(cpus*perCPU, math.Floor(nodeGB))
	}
	return cpus, memoryGB, gpus
}

// ImageOn returns the image that a candidate wants on a site, or "".
func ImageOn(site string, want task.Resources) string {
	return cmp.Or(want.ImageByRegion[site], want.ImageByRegion[""], want.ImageID)
}

func askedGB(m task.Memory, cpus float64) float64 {
	if m.PerCPU {
		return m.GB * cpus
	}
	return m.GB
}

// Misfit says why a cluster with the given placement cannot run a task as one of
// its candidates asks, or returns "". An exec asks only for nodes and GPUs.
func Misfit(p domain.Placement, nodes int, want task.Resources, exec bool) string {
	in := want.Infra
	switch {
	case in.Provider != "" && in.Provider != p.Kind, in.Region != "" && in.Region != p.Site,
		in.Zone != "" && !strings.EqualFold(in.Zone, p.Zone):
		return "it asks for " + in.String()
	case nodes > p.Nodes:
		return fmt.Sprintf("it asks for %d nodes", nodes)
	case want.Accelerator != nil && (want.Accelerator.Count > p.GPUs || !gpu.Matches(*want.Accelerator, p.GPU)):
		return "it asks for " + want.Accelerator.String()
	case ImageOn(p.Site, want) != "" && ImageOn(p.Site, want) != p.Image:
		return "it asks for the image " + ImageOn(p.Site, want)
	case exec:
		return ""
	case want.CPUs.Value > p.CPUs:
		return "it asks for " + want.CPUs.String() + " CPUs"
	case askedGB(want.Memory, p.CPUs) > p.MemoryGB:
		return "it asks for " + want.Memory.String() + " of memory"
	}
	return ""
}

// GPUModel is those of a machine's GPUs that go by one name.
type GPUModel struct {
	Name  string
	Model string // of the first, as its driver names it
	Count int
}

// Tally groups a machine's GPUs by name, in their order.
func Tally(gpus []domain.Device) (models []GPUModel) {
	for _, d := range gpus {
		name := gpu.Name(d.Model)
		if i := slices.IndexFunc(models, func(m GPUModel) bool { return m.Name == name }); i >= 0 {
			models[i].Count++
		} else {
			models = append(models, GPUModel{name, d.Model, 1})
		}
	}
	return models
}
