// Package cgroup finds the control groups that a process is in, under cgroup v1, v2 or both,
// and makes new ones where the account may. It changes no group that it has not made.
package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The controllers that Aloft uses.
const (
	CPU    = "cpu"
	Memory = "memory"
)

// Controllers lists them.
var Controllers = []string{CPU, Memory}

// Limits are amounts of CPUs and bytes. Zero is no limit.
type Limits struct {
	CPUs   float64
	Memory int64
}

// folder is a group in one hierarchy.
type folder struct {
	dir   string
	mount string // the highest group that shows
	v2    bool
}

// Place is a folder for each controller that has one.
type Place map[string]folder

// Own returns the groups that this process is in.
func Own() Place {
	groups, _ := os.ReadFile("/proc/self/cgroup") // without them it is in none
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return locate(string(groups), string(mounts))
}

// locate reads lines of "ID:CONTROLLERS:PATH", where v2's names no controller, and has those that v1 has not.
func locate(groups, mounts string) Place {
	place := Place{}
	for _, controller := range Controllers {
		var path, option string
		for line := range strings.Lines(groups) {
			switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
			case len(fields) < 3:
			case slices.Contains(strings.Split(fields[1], ","), controller):
				path, option = fields[2], controller
			case fields[1] == "" && option == "":
				path = fields[2]
			}
		}
		if f, ok := mounted(mounts, path, option); ok {
			place[controller] = f
		}
	}
	return place
}

// mounted finds a group's folder: in the v1 hierarchy that has the option, or with none in v2.
func mounted(mounts, path, option string) (found folder, ok bool) {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path { // "/.." leads out of a cgroup namespace
		return found, false
	}
	for line := range strings.Lines(mounts) {
		// "ID PARENT DEVICE ROOT POINT … - TYPE SOURCE OPTIONS"
		before, after, _ := strings.Cut(line, " - ")
		where, what := strings.Fields(before), strings.Fields(after)
		if len(where) < 5 || len(what) < 3 {
			continue
		}
		v1, v2 := what[0] == "cgroup" && slices.Contains(strings.Split(what[2], ","), option), what[0] == "cgroup2" && option == ""
		if rel, err := filepath.Rel(where[3], path); (v1 || v2) && err == nil && filepath.IsLocal(rel) {
			found, ok = folder{dir: filepath.Join(where[4], rel), mount: filepath.Clean(where[4]), v2: v2}, true // a later mount covers an earlier
		}
	}
	return found, ok
}

func (f folder) read(name string) []string {
	data, _ := os.ReadFile(filepath.Join(f.dir, name))
	return strings.Fields(string(data))
}

// number is the first in a file, or 0.
func (f folder) number(name string) float64 { return numberAt(f.read(name), 0) }

func numberAt(fields []string, i int) float64 {
	if i >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseFloat(fields[i], 64) // "max" is none
	return n
}

func (f folder) above() (folder, bool) {
	return folder{filepath.Dir(f.dir), f.mount, f.v2}, f.dir != f.mount
}

// limit is the group's own limit for a controller, or 0.
func (f folder) limit(controller string) float64 {
	switch {
	case controller == Memory && f.v2:
		return f.number("memory.max")
	case controller == Memory:
		return f.number("memory.limit_in_bytes")
	}
	quota, period := f.number("cpu.cfs_quota_us"), f.number("cpu.cfs_period_us")
	if f.v2 {
		both := f.read("cpu.max")
		quota, period = numberAt(both, 0), numberAt(both, 1)
	}
	if quota <= 0 || period <= 0 {
		return 0
	}
	return quota / period
}

// Ceiling is the tightest limit for a controller of the group and those above it, or +Inf.
func (p Place) Ceiling(controller string) float64 {
	ceiling := math.Inf(1)
	for f, ok := p[controller]; ok; f, ok = f.above() {
		if limit := f.limit(controller); limit > 0 {
			ceiling = min(ceiling, limit)
		}
	}
	return ceiling
}

// MemoryEvents is the file that counts the group's OOM kills, or "".
func (p Place) MemoryEvents() string {
	switch f, ok := p[Memory]; {
	case !ok:
		return ""
	case f.v2:
		return filepath.Join(f.dir, "memory.events")
	default:
		return filepath.Join(f.dir, "memory.oom_control")
	}
}

// Plan returns where the account may make a group of the given name. Under v1 that is inside its
// own. A v2 group with processes can have no limited child, so there it may be beside its own.
func (p Place) Plan(name string) Place {
	plan := Place{}
	for controller, f := range p {
		candidates := []folder{f}
		if parent, ok := f.above(); ok && f.v2 {
			candidates = append(candidates, parent)
		}
		if i := slices.IndexFunc(candidates, func(c folder) bool { return c.delegated(controller) }); i >= 0 {
			plan[controller] = folder{filepath.Join(candidates[i].dir, name), f.mount, f.v2}
		}
	}
	return plan
}

func (f folder) delegated(controller string) bool {
	if unix.Access(f.dir, unix.W_OK) != nil {
		return false
	}
	// Only systemd may write in a slice, whoever else could.
	return !f.v2 || !strings.HasSuffix(f.dir, ".slice") && slices.Contains(f.read("cgroup.subtree_control"), controller) &&
		unix.Access(filepath.Join(f.dir, "cgroup.procs"), unix.W_OK) == nil
}
