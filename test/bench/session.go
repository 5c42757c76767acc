package main

import (
	"fmt"
	"os"
	"slices"
)

// session is one benchmark's run. It is a [harness.T].
type session struct {
	rows     []row
	cleanups []func()
	failed   bool
	needs    string  // what it was skipped for want of
	tenth    bool    // it runs at a tenth of its size
	peak     float64 // the most memory that its servers have had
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
