package main

import (
	"bytes"
	"os/exec"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// measure is something to find the figure of. Less is better.
type measure struct {
	name   string
	unit   func(float64) string
	target float64 // 0 if there is none
	// beside, if set, gives the target for the median of the floor.
	beside func(floor float64) float64
	runs   int
	figure func() float64
	// floor takes turns with figure, so that both meet the same load.
	floor     func() float64
	floorName string
}

// row is a measure with its samples, sorted.
type row struct {
	measure
	figures, floors []float64
	growth          *growth // nil if it has one size
}

func (s *session) measure(m measure) {
	r := row{measure: m}
	for range m.runs {
		r.figures, r.floors = append(r.figures, m.figure()), append(r.floors, m.floor())
	}
	slices.Sort(r.figures)
	slices.Sort(r.floors)
	if m.beside != nil {
		r.target = m.beside(median(r.floors))
	}
	s.rows = append(s.rows, r)
}

func median(sorted []float64) float64 {
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// inTurn gives out samples that have been taken already.
func inTurn(samples []float64) func() float64 {
	return func() (next float64) {
		next, samples = samples[0], samples[1:]
		return next
	}
}

// timed is the seconds that some work takes.
func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// toExit is the seconds that a command takes. It must succeed.
func toExit(w *harness.World, cmd *exec.Cmd) float64 {
	start := time.Now()
	w.Spawn(cmd).Exits(0)
	return time.Since(start).Seconds()
}

// toOutput is the seconds until a command prints the text. It must then succeed.
func toOutput(w *harness.World, cmd *exec.Cmd, text string) float64 {
	watch := &sighting{text: []byte(text)}
	cmd.Stdout = watch
	start := time.Now()
	w.Spawn(cmd).Exits(0)
	require.False(w.T, watch.at.IsZero(), "%q was not printed", text)
	return watch.at.Sub(start).Seconds()
}

// sighting notes when some text is first written to it.
type sighting struct {
	text, seen []byte
	at         time.Time
}

func (s *sighting) Write(p []byte) (int, error) {
	if s.at.IsZero() {
		if s.seen = append(s.seen, p...); bytes.Contains(s.seen, s.text) {
			s.at = time.Now()
		}
	}
	return len(p), nil
}
