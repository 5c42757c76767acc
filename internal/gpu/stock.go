package gpu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// Warnings lists what an admin should know of a pool's host: what it said itself, and whether its GPUs are mixed.
func Warnings(stock domain.Stock) []string {
	var firsts []string // one spelling for each name
	counts := map[string]int{}
	for _, d := range stock.GPUs {
		name := Name(d.Model)
		if counts[name]++; counts[name] == 1 {
			firsts = append(firsts, d.Model)
		}
	}
	if len(firsts) < 2 {
		return stock.Warnings
	}
	var kinds []string
	for _, spelled := range firsts {
		kinds = append(kinds, fmt.Sprintf("%d %s", counts[Name(spelled)], spelled))
	}
	return append(slices.Clone(stock.Warnings), "it has mixed GPU models ("+strings.Join(kinds, ", ")+"); a node gets those of one model only")
}
