package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const day = 24 * time.Hour

// Summarize adds up what was held between since and until. A holding that lasts counts up to now.
func Summarize(holdings []domain.Holding, since, until, now time.Time) rest.CostSummary {
	step := costStep(until.Sub(since))
	s := rest.CostSummary{
		Since: since.Unix(), Until: until.Unix(), Step: int64(step.Seconds()),
		Steps: make([]rest.Hours, ceilDiv(int64(until.Sub(since)), int64(step))), Clusters: []rest.ClusterCost{},
	}
	users, workspaces, models := groups{}, groups{}, groups{}
	rows, held := map[string]int{}, map[string]time.Duration{} // by cluster
	slices.SortFunc(holdings, func(a, b domain.Holding) int { return a.Start.Compare(b.Start) })
	for _, h := range holdings {
		from, to := max(h.Start.Sub(since), 0), min(cmp.Or(h.End, now).Sub(since), until.Sub(since))
		if from >= to {
			continue
		}
		i, known := rows[h.ClusterID]
		if !known {
			i, rows[h.ClusterID] = len(s.Clusters), len(s.Clusters)
			s.Clusters = append(s.Clusters, costRow(h))
		}
		held[h.ClusterID] += to - from
		row := &s.Clusters[i]
		row.Duration = int64(held[h.ClusterID].Round(time.Second).Seconds())
		row.UsageIntervals = append(row.UsageIntervals, [2]int64{since.Add(from).Unix(), since.Add(to).Unix()})
		add(&row.Hours, h.Placement, to-from)
		sums := []*rest.CostGroup{&s.Total, users.of(h.Owner.Name), workspaces.of(h.Workspace)}
		if h.Placement.GPUs > 0 {
			sums = append(sums, models.of(h.Placement.GPU))
		}
		for _, g := range sums {
			if add(&g.Hours, h.Placement, to-from); !known {
				g.Clusters++
			}
		}
		divide(int64(from), int64(to), int64(step), func(i, length int64) { add(&s.Steps[i], h.Placement, time.Duration(length)) })
	}
	s.Users, s.Workspaces, s.GPUs = users.sorted(), workspaces.sorted(), models.sorted()
	slices.SortFunc(s.Clusters, func(a, b rest.ClusterCost) int {
		return cmp.Or(most(a.Hours, b.Hours), cmp.Compare(a.ClusterHash, b.ClusterHash))
	})
	return s
}

func costStep(period time.Duration) time.Duration {
	switch {
	case period <= 2*day:
		return time.Hour
	case period <= 120*day:
		return day
	default:
		return 7 * day
	}
}

func costRow(h domain.Holding) rest.ClusterCost {
	row := rest.ClusterCost{
		Name: h.ClusterName, ClusterHash: h.ClusterID, LaunchedAt: h.Start.Unix(), NumNodes: h.Placement.Nodes, ResourcesStr: h.Placement.Size(),
		UserHash: h.Owner.ID, UserName: h.Owner.Name, Workspace: h.Workspace, Infra: h.Placement.Infra(), JobID: h.JobID, Placement: h.Placement,
	}
	if h.Status != domain.ClusterTerminated {
		row.Status = &h.Status
	}
	return row
}

func add(sum *rest.Hours, p domain.Placement, held time.Duration) {
	nodeHours := float64(p.Nodes) * held.Hours()
	sum.GPUHours += p.GPUs * nodeHours
	sum.CPUHours += p.CPUs * nodeHours
}

func most(a, b rest.Hours) int {
	return cmp.Or(cmp.Compare(b.GPUHours, a.GPUHours), cmp.Compare(b.CPUHours, a.CPUHours))
}

// groups are sums by name.
type groups map[string]*rest.CostGroup

func (g groups) of(name string) *rest.CostGroup {
	if g[name] == nil {
		g[name] = &rest.CostGroup{Name: name}
	}
	return g[name]
}

func (g groups) sorted() []rest.CostGroup {
	list := []rest.CostGroup{}
	for _, name := range slices.Sorted(maps.Keys(g)) {
		list = append(list, *g[name])
	}
	slices.SortStableFunc(list, func(a, b rest.CostGroup) int { return most(a.Hours, b.Hours) })
	return list
}
