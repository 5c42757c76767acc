package main

import (
	"os"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// growth is how a measure changes with ten times the work.
type growth struct {
	atTenth float64
	// The peak RSS of the benchmark's server, at a tenth of the size and at all of it.
	memory [2]float64
}

// atTwoSizes runs a benchmark at a tenth of its size, and then whole. It takes that size from [session.size].
func atTwoSizes(run func(*session)) func(*session) {
	return func(s *session) {
		small := &session{tenth: true}
		if small.try(func() { run(small) }); small.failed {
			s.FailNow()
		}
		s.do(func() { run(s) })
		require.Len(s, small.rows, len(s.rows))
		for i, r := range small.rows {
			s.rows[i].growth = &growth{atTenth: median(r.figures), memory: [2]float64{small.peak, s.peak}}
		}
	}
}

func (s *session) size(whole int) int {
	if s.tenth {
		return whole / 10
	}
	return whole
}

// setting returns a number from the environment.
func setting(variable string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		return n
	}
	return otherwise
}

// world returns a new one, and notes at its end how much memory its server has had.
func (s *session) world() *harness.World {
	w := harness.New(s)
	s.Cleanup(func() {
		if w.ServerRunning() {
			s.peak = max(s.peak, float64(harness.Memory(w.Server().PID, "status", "VmHWM")))
		}
	})
	return w
}
