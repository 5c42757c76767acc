package sshpool

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

const h100, a100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB"

func machine(name string, cpus, memoryGB float64, models ...string) domain.Host {
	stock := &domain.Stock{Boot: name, CPUs: cpus, MemoryGB: memoryGB}
	for i, model := range models {
		stock.GPUs = append(stock.GPUs, domain.Device{Index: strconv.Itoa(i), Model: model})
	}
	return domain.Host{ID: name, Pool: "lab", Name: name, Stock: stock}
}

func claimFor(cluster string, p domain.Placement) claim {
	p.Site = "lab"
	return claim{
		Allocation: domain.Allocation{ID: "now-" + cluster, ClusterID: cluster, Placement: p},
		seat:       domain.Seat{AllocationID: "now-" + cluster, ClusterID: cluster, CPUs: p.CPUs, MemoryGB: p.MemoryGB, Held: true},
		hindrance:  func(domain.Host) string { return "" },
	}
}

func hostsOf(seats []domain.Seat) (names []string) {
	for _, s := range seats {
		names = append(names, s.HostID)
	}
	return names
}

// usage is what is taken of one machine, counted without the code under test.
type usage struct {
	cpus, memoryGB float64
	gpus           []string
}

func usageOf(hosts []domain.Host, boot string) (u usage) {
	for _, h := range hosts {
		for _, s := range h.Seats {
			if h.Stock.Boot == boot {
				u = usage{u.cpus + s.CPUs, u.memoryGB + s.MemoryGB, append(u.gpus, s.GPUs...)}
			}
		}
	}
	return u
}

func TestClaimsNeverOversubscribeAndFailOnlyWithoutRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var hosts []domain.Host
		for i := range rapid.IntRange(1, 5).Draw(t, "hosts") {
			h := machine(fmt.Sprint("h", i), float64(rapid.IntRange(1, 8).Draw(t, "cpus")), float64(rapid.IntRange(1, 16).Draw(t, "memory")),
				rapid.SliceOfN(rapid.SampledFrom([]string{h100, a100}), 0, 4).Draw(t, "gpus")...)
			if i > 0 && rapid.IntRange(0, 4).Draw(t, "alias") == 0 {
				h.Stock = hosts[i-1].Stock
			}
			h.Drained = rapid.IntRange(0, 9).Draw(t, "drained") == 0
			hosts = append(hosts, h)
		}
		clusters := 0
		t.Repeat(map[string]func(*rapid.T){
			"claim": func(t *rapid.T) {
				p := domain.Placement{
					Nodes: rapid.IntRange(1, 3).Draw(t, "nodes"), CPUs: float64(rapid.IntRange(1, 30).Draw(t, "cpus")) / 10,
					MemoryGB: float64(rapid.IntRange(1, 4).Draw(t, "memory")),
					GPU:      rapid.SampledFrom([]string{"H100", "A100"}).Draw(t, "model"), GPUs: float64(rapid.IntRange(0, 2).Draw(t, "gpus")),
				}
				roomy := map[string]bool{}
				for _, h := range hosts {
					u := usageOf(hosts, h.Stock.Boot)
					free := slices.DeleteFunc(slices.Clone(h.Stock.GPUs), func(d domain.Device) bool { return gpu.Name(d.Model) != p.GPU || slices.Contains(u.gpus, d.Index) })
					if !h.Drained && u.cpus+p.CPUs <= h.Stock.CPUs+slack && u.memoryGB+p.MemoryGB <= h.Stock.MemoryGB && len(free) >= int(p.GPUs) {
						roomy[h.Stock.Boot] = true
					}
				}
				clusters++
				c := claimFor(strconv.Itoa(clusters), p)
				seats, err := c.choose(store.Seating{Hosts: hosts})
				if len(roomy) < p.Nodes {
					require.Equal(t, domain.ErrUnavailable, domain.KindOf(err))
					require.Empty(t, seats)
					return
				}
				require.NoError(t, err)
				require.Len(t, seats, p.Nodes)
				for rank, seat := range seats {
					h := &hosts[slices.IndexFunc(hosts, func(h domain.Host) bool { return h.ID == seat.HostID })]
					require.True(t, roomy[h.Stock.Boot] && !h.Drained)
					require.Equal(t, rank, seat.Rank)
					require.Len(t, seat.GPUs, int(p.GPUs))
					delete(roomy, h.Stock.Boot)
					h.Seats = append(h.Seats, seat)
				}
				again, err := c.choose(store.Seating{Hosts: hosts})
				require.NoError(t, err)
				require.Equal(t, seats, again, "a step may run twice")
			},
			"release": func(t *rapid.T) {
				id := strconv.Itoa(rapid.IntRange(0, clusters).Draw(t, "cluster"))
				for i := range hosts {
					hosts[i].Seats = slices.DeleteFunc(hosts[i].Seats, func(s domain.Seat) bool { return s.ClusterID == id })
				}
			},
			"": func(t *rapid.T) {
				for _, h := range hosts {
					u := usageOf(hosts, h.Stock.Boot)
					require.LessOrEqual(t, u.cpus, h.Stock.CPUs+slack)
					require.LessOrEqual(t, u.memoryGB, h.Stock.MemoryGB)
					require.Len(t, slices.Compact(slices.Sorted(slices.Values(u.gpus))), len(u.gpus))
				}
			},
		})
	})
}

func TestWhereAClusterGoes(t *testing.T) {
	hosts := func() []domain.Host {
		return []domain.Host{machine("gpu", 8, 8, h100), machine("large", 8, 8), machine("small", 2, 8)}
	}
	one, two := domain.Placement{Nodes: 1, CPUs: 2, MemoryGB: 1}, domain.Placement{Nodes: 2, CPUs: 2, MemoryGB: 1}

	seats, err := claimFor("c", two).choose(store.Seating{Hosts: hosts()})
	require.NoError(t, err)
	require.Equal(t, []string{"small", "large"}, hostsOf(seats), "the fullest first, and GPUs last")

	seats, err = claimFor("c", two).choose(store.Seating{Hosts: hosts(), Last: []domain.Node{{Name: "gone"}, {Name: "gpu"}}})
	require.NoError(t, err)
	require.Equal(t, []string{"small", "gpu"}, hostsOf(seats), "a rank returns to its checkpoints")

	stopped := hosts()
	stopped[1].Seats = []domain.Seat{{HostID: "large", ClusterID: "c", AllocationID: "before", CPUs: 2}}
	seats, err = claimFor("c", one).choose(store.Seating{Hosts: stopped, Settled: true})
	require.NoError(t, err)
	require.Equal(t, []string{"large"}, hostsOf(seats))
	stopped[1].Seats = append(stopped[1].Seats, domain.Seat{ClusterID: "other", CPUs: 7, Held: true})
	_, err = claimFor("c", one).choose(store.Seating{Hosts: stopped, Settled: true})
	require.EqualError(t, err, "the cluster's files are on large, which has 1 of 8 CPUs free")
}

func TestOffers(t *testing.T) {
	hosts := []domain.Host{machine("a", 8, 62.7, h100, h100, h100, a100), machine("b", 64, 500, h100, h100), machine("c", 1, 0.9)}
	hosts[1].Stock.Runtimes = []string{"docker"}
	gpus := func(name string, n float64) task.Resources {
		return task.Resources{Accelerator: &task.Accelerator{Name: name, Count: n}}
	}
	var whole, image, sif task.Resources
	whole.CPUs.Value, whole.Memory.GB, image.ImageID, sif.ImageID = 64, 500, "docker:ubuntu", "/images/x.sif"
	for name, c := range map[string]struct {
		nodes int
		want  task.Resources
		sizes []string
	}{
		"GPUs take their share":   {2, gpus("H100", 1), []string{"2x(gpus=H100:1, cpus=2, mem=8)"}},
		"one size a model":        {1, gpus("GPU", 1), []string{"1x(gpus=H100:1, cpus=2, mem=8)", "1x(gpus=A100:1, cpus=2, mem=8)"}},
		"models are not mixed":    {1, gpus("GPU", 4), nil},
		"too few hosts":           {2, gpus("A100", 1), nil},
		"a whole machine":         {1, whole, []string{"1x(cpus=64, mem=500)"}},
		"the default fits all":    {3, task.Resources{}, []string{"3x(cpus=1, mem=0.9)"}},
		"an image":                {1, image, []string{"1x(cpus=2, mem=2)"}},
		"an image needs a host":   {2, image, nil},
		"Docker runs no sif file": {1, sif, nil},
	} {
		var sizes []string
		for _, p := range offersOn(hosts, c.nodes, c.want) {
			sizes = append(sizes, p.Size())
		}
		require.Equal(t, c.sizes, sizes, name)
	}
}
