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

// Listing says which clusters a summary lists. Its totals are of them all.
type Listing struct {
	Limit int
	// Latest has the last launched first, instead of those with the most hours.
	Latest bool
}

// tally is what one cluster held.
type tally struct {
	first  *domain.Holding
	spells []spell
	rest.Hours
}

// spell is a part of the period, from its start.
type spell struct{ from, to time.Duration }

// Summarize adds up what was held between since and until. A holding that lasts counts up to now.
// The rows of clusters that have not expired are then for [Label] to complete.
func Summarize(holdings []domain.Holding, since, until, now time.Time, listing Listing) rest.CostSummary {
	period := until.Sub(since)
	step := costStep(period)
	s := rest.CostSummary{
		Since: since.Unix(), Until: until.Unix(), Step: int64(step.Seconds()),
		Steps: make([]rest.Hours, ceilDiv(int64(period), int64(step))), Clusters: []rest.ClusterCost{},
	}
	users, workspaces, models := groups{}, groups{}, groups{}
	tallies, byCluster := make([]*tally, 0, len(holdings)), make(map[string]*tally, len(holdings))
	for i := range holdings {
		h := &holdings[i]
		from, to := max(h.Start.Sub(since), 0), min(cmp.Or(h.End, now).Sub(since), period)
		if from >= to {
			continue
		}
		t, known := byCluster[h.ClusterID]
		if !known {
			t = &tally{first: h}
			tallies, byCluster[h.ClusterID] = append(tallies, t), t
		} else if h.Start.Before(t.first.Start) {
			t.first = h
		}
		t.spells = append(t.spells, spell{from, to})
		add(&t.Hours, h.Placement, to-from)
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
	slices.SortFunc(tallies, listing.compare)
	for _, t := range tallies[:min(len(tallies), listing.Limit)] {
		s.Clusters = append(s.Clusters, t.row(since))
	}
	return s
}

func (l Listing) compare(a, b *tally) int {
	order := most(a.Hours, b.Hours)
	if l.Latest {
		order = b.first.Start.Compare(a.first.Start)
	}
	if order != 0 {
		return order
	}
	return cmp.Compare(a.first.ClusterID, b.first.ClusterID)
}

// Label gives rows their clusters' names, statuses and jobs.
func Label(rows []rest.ClusterCost, labels []domain.ClusterLabel) {
	byID := make(map[string]domain.ClusterLabel, len(labels))
	for _, c := range labels {
		byID[c.ID] = c
	}
	for i := range rows {
		if c, kept := byID[rows[i].ClusterHash]; kept {
			if rows[i].Name, rows[i].JobID = c.Name, c.JobID; c.Status != domain.ClusterTerminated {
				rows[i].Status = &c.Status
			}
		}
	}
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

func (t *tally) row(since time.Time) rest.ClusterCost {
	h := t.first
	row := rest.ClusterCost{
		Name: h.ExpiredName, ClusterHash: h.ClusterID, LaunchedAt: h.Start.Unix(), NumNodes: h.Placement.Nodes, ResourcesStr: h.Placement.Size(),
		UserHash: h.Owner.ID, UserName: h.Owner.Name, Workspace: h.Workspace, Infra: h.Placement.Infra(), Placement: *h.Placement, Hours: t.Hours,
	}
	slices.SortFunc(t.spells, func(a, b spell) int { return cmp.Compare(a.from, b.from) })
	var held time.Duration
	for _, s := range t.spells {
		held += s.to - s.from
		row.UsageIntervals = append(row.UsageIntervals, [2]int64{since.Add(s.from).Unix(), since.Add(s.to).Unix()})
	}
	row.Duration = int64(held.Round(time.Second).Seconds())
	return row
}

func add(sum *rest.Hours, p *domain.Placement, held time.Duration) {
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
