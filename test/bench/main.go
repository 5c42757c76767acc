// Command bench measures the built binaries against their targets, each beside a
// floor: what the bare work costs on this machine in the same run. It exits with 0
// whatever the figures are, and with 1 if a measure cannot be taken.
//
//	go run ./test/bench [NAME...]
//
// Names pick the benchmarks whose own names contain them, and a name after a "-" leaves
// those out. To add some, write a file with a list of [benchmark] and put the list in [suites].
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/test/harness"
)

// benchmark takes one or more measures that share their set-up.
type benchmark struct {
	name string
	run  func(*session)
}

// suite is the benchmarks that need the same test site, or none.
type suite struct {
	site       string
	benchmarks []benchmark
}

var suites = []suite{
	{"", slices.Concat(local, team, jobs, workerPools, dashboard, production)},
	{"slurm-site", slices.Concat(slurm, pool)},
	{"kube-site", kube},
	{"", scale},
}

func main() {
	playRole(os.Args[1:])
	os.Exit(run(os.Args[1:]))
}

func run(filters []string) (exit int) {
	defer harness.RemoveBuilt()
	fmt.Printf("%s\n\n", machine())
	var all report
	var names []string
	for _, suite := range suites {
		var chosen []benchmark
		for _, b := range suite.benchmarks {
			if names = append(names, b.name); picked(b.name, filters) {
				chosen = append(chosen, b)
			}
		}
		if len(chosen) == 0 {
			continue
		}
		if err := withSite(suite.site, func() { all.take(chosen) }); err != nil {
			all.failures = append(all.failures, err.Error())
		}
	}
	if len(all.rows)+len(all.skips)+len(all.failures) == 0 {
		fmt.Fprintf(os.Stderr, "bench: no benchmark has such a name; there are %s\n", strings.Join(names, ", "))
		return 2
	}
	all.print(os.Stdout)
	return min(len(all.failures), 1)
}

// report is what a run has measured, and what it has not.
type report struct {
	rows            []row
	skips, failures []string
}

func (r *report) take(benchmarks []benchmark) {
	for _, b := range benchmarks {
		fmt.Fprintf(os.Stderr, "%s Measuring %s\n", time.Now().Format(time.TimeOnly), b.name)
		s := new(session)
		s.try(func() { b.run(s) })
		r.rows = append(r.rows, s.rows...)
		switch {
		case s.failed:
			r.failures = append(r.failures, b.name+" FAILED; the cause is above")
		case s.needs != "":
			r.skips = append(r.skips, b.name+" was skipped: it needs "+s.needs)
		default:
			printRows(os.Stderr, s.rows) // so that a run that is cut short has shown something
		}
	}
}

func picked(name string, filters []string) bool {
	all, wanted := true, false
	for _, f := range filters {
		part, out := strings.CutPrefix(f, "-")
		if out && strings.Contains(name, part) {
			return false
		}
		all, wanted = all && out, wanted || strings.Contains(name, part)
	}
	return all || wanted
}
