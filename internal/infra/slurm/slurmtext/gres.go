// Package slurmtext reads and writes the text that Slurm's commands print and
// take, from version 22.05 on. It does no I/O. Its readers pass over whatever a
// site's wrappers print around the answer.
package slurmtext

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// GPUs is a number of GPUs of one type.
type GPUs struct {
	Type  string // in the site's spelling; empty if the site gives none
	Count int
}

// String is the value of --gres that asks for them.
func (g GPUs) String() string {
	if g.Type == "" {
		return "gpu:" + strconv.Itoa(g.Count)
	}
	return "gpu:" + g.Type + ":" + strconv.Itoa(g.Count)
}

// bracketed matches "(S:0-1)", "(IDX:0,2)" and the "(null)" that stands for no type.
var bracketed = regexp.MustCompile(`\([^()]*\)`)

// gresCount matches a count, which Slurm writes with a K if it is a multiple of 1024.
var gresCount = regexp.MustCompile(`^(\d{1,6}|\d{1,2}K)$`)

// ParseGRES returns the GPUs in a node's Gres or GresUsed, each type once, in order.
func ParseGRES(gres string) []GPUs {
	var all []GPUs
	for item := range strings.SplitSeq(bracketed.ReplaceAllString(gres, ""), ",") {
		parts := strings.Split(strings.TrimSpace(item), ":")
		if parts[0] != "gpu" {
			continue
		}
		parts = slices.DeleteFunc(parts[1:], func(p string) bool { return p == "" || p == "no_consume" })
		g := GPUs{Count: 1}
		if last := len(parts) - 1; last >= 0 {
			if gresCount.MatchString(parts[last]) {
				g.Count, parts = number(parts[last]), parts[:last]
			}
		}
		g.Type = strings.Join(parts, ":")
		if i := slices.IndexFunc(all, func(o GPUs) bool { return o.Type == g.Type }); i >= 0 {
			all[i].Count += g.Count
		} else {
			all = append(all, g)
		}
	}
	return all
}

var (
	// shares matches the use of shards or MPS, with the type and each GPU's part, as in "shard:a100:3(3/4,0/4)".
	shares = regexp.MustCompile(`(?:^|,)(?:shard|mps)(:[^:,]+)?:\d+\(([\d/,-]+)\)`)
	// takenShare matches the part of a GPU of which a job has a share.
	takenShare = regexp.MustCompile(`[1-9]\d*/`)
)

// parseUsed returns the GPUs in a node's GresUsed. One of which a job has a share cannot be had whole, and so counts too.
func parseUsed(gres string) []GPUs {
	for _, m := range shares.FindAllStringSubmatch(gres, -1) {
		gres += ",gpu" + m[1] + ":" + strconv.Itoa(len(takenShare.FindAllString(m[2], -1)))
	}
	return ParseGRES(gres)
}

// Count returns how many GPUs have the given type, or how many there are if it is empty.
func Count(all []GPUs, gpuType string) int {
	n := 0
	for _, g := range all {
		if gpuType == "" || g.Type == gpuType {
			n += g.Count
		}
	}
	return n
}
