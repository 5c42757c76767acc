package activities

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra"
)

// shortage says why a site could never hold all tasks of a job group at once, given the places
// for each. They would wait for one another for ever. It is "" unless the site's GPUs prove it.
func (a *Activities) shortage(ctx context.Context, user domain.User, site string, tasks [][]domain.Placement) string {
	var where domain.Placement
	need := map[string]float64{} // by model, and in all under gpu.Any
	for _, offers := range tasks {
		offers = slices.DeleteFunc(slices.Clone(offers), func(p domain.Placement) bool { return p.SiteInfra() != site })
		where = offers[0]
		least, model := float64(where.Nodes)*where.GPUs, where.GPU
		for _, p := range offers {
			if least = min(least, float64(p.Nodes)*p.GPUs); p.GPU != model {
				model = gpu.Any
			}
		}
		if need[model] += least; model != gpu.Any {
			need[gpu.Any] += least
		}
	}
	if need[gpu.Any] == 0 {
		return ""
	}
	have := a.gpusOf(ctx, user, where)
	for _, model := range slices.Backward(slices.Sorted(maps.Keys(need))) {
		if have[model] > 0 && need[model] > have[model] {
			return fmt.Sprintf("its tasks need %s:%s at once, and %s has %s", model, domain.Number(need[model]), site, domain.Number(have[model]))
		}
	}
	return ""
}

// gpusOf counts a site's GPUs, busy or not, by model and in all. It finds none if the site cannot say.
func (a *Activities) gpusOf(ctx context.Context, user domain.User, p domain.Placement) map[string]float64 {
	providers, _ := a.Fleet.Providers(p.Kind)
	have := map[string]float64{}
	for _, provider := range providers {
		surveyor, can := provider.(infra.Surveyor)
		if !can {
			continue
		}
		nodes, _ := surveyor.Survey(ctx, user, p.Site)
		for _, node := range nodes {
			for _, stock := range node.GPUs {
				if have[stock.Name] += float64(stock.Total); stock.Name != gpu.Any {
					have[gpu.Any] += float64(stock.Total)
				}
			}
		}
	}
	return have
}
