// Command bench measures the built binaries against their targets, each beside a
// floor: what the bare work costs on this machine in the same run. It exits with 0
// whatever the figures are, and with 1 if a measure cannot be taken.
//
//	go run ./test/bench [NAME...]
//
// Names pick the benchmarks whose own names contain them. Those that begin with
// "scale-" take long, and run only when picked. To add some, write a
// file with a list of [benchmark] and put the list in [suites].
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/test/harness"
)

// benchmark takes one or more measures that share their set-up.
type benchmark struct {
	name string
	run  func(*session)
}

var suites = [][]benchmark{local, team, jobs, workerPools, slurm, kube, pool, production, dashboard}

func main() {
	playRole(os.Args[1:])
	os.Exit(run(os.Args[1:]))
}

func run(filters []string) (exit int) {
	defer harness.RemoveBuilt()
	var names []string
	var chosen []benchmark
	for _, b := range slices.Concat(suites...) {
		names = append(names, b.name)
		if len(filters) == 0 && !strings.HasPrefix(b.name, "scale-") || slices.ContainsFunc(filters, func(f string) bool { return strings.Contains(b.name, f) }) {
			chosen = append(chosen, b)
		}
	}
	if len(chosen) == 0 {
		fmt.Fprintf(os.Stderr, "bench: no benchmark has such a name; there are %s\n", strings.Join(names, ", "))
		return 2
	}
	fmt.Printf("%s\n\n", machine())
	var rows []row
	for _, b := range chosen {
		fmt.Fprintf(os.Stderr, "Measuring %s\n", b.name)
		s := new(session)
		s.try(func() { b.run(s) })
		if rows = append(rows, s.rows...); s.failed {
			exit = 1
		}
	}
	printTable(rows)
	return exit
}

// session is one benchmark's run. It is a [harness.T].
type session struct {
	rows     []row
	cleanups []func()
	failed   bool
}

// aborted is the panic by which FailNow unwinds.
type aborted struct{}

func (s *session) Helper()          {}
func (s *session) Failed() bool     { return s.failed }
func (s *session) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *session) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *session) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

func (s *session) FailNow() {
	s.failed = true
	panic(aborted{})
}

// do runs f and then the clean-ups that it registered, last first, however it ends.
func (s *session) do(f func()) {
	outer := len(s.cleanups)
	defer func() {
		mine := slices.Clone(s.cleanups[outer:])
		s.cleanups = s.cleanups[:outer]
		for _, cleanup := range slices.Backward(mine) {
			s.try(cleanup)
		}
	}()
	f()
}

// try is do, and is as far as FailNow unwinds.
func (s *session) try(f func()) {
	defer func() {
		if p := recover(); p != nil && p != (aborted{}) {
			panic(p)
		}
	}()
	s.do(f)
}
