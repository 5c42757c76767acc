package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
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

func seconds(x float64) string {
	if x < 1 {
		return fmt.Sprintf("%.1f ms", x*1000)
	}
	return fmt.Sprintf("%.2f s", x)
}

func megabytes(x float64) string { return fmt.Sprintf("%.1f MB", x/1e6) }

func median(sorted []float64) float64 {
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func printTable(rows []row) {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer out.Flush()
	fmt.Fprintln(out, "MEASURE\tTARGET\tMEDIAN\tWORST\tRUNS\tFLOOR\tRATIO\tTHE FLOOR IS")
	for _, r := range rows {
		figure, floor := median(r.figures), median(r.floors)
		target, miss, ratio := "-", "", "-"
		if floor > 0 {
			ratio = fmt.Sprintf("%.1f", figure/floor)
		}
		if r.target > 0 {
			if target = r.unit(r.target); figure > r.target {
				miss = " MISS"
			}
		}
		fmt.Fprintf(out, "%s\t%s\t%s%s\t%s\t%d\t%s\t%s\t%s\n",
			r.name, target, r.unit(figure), miss, r.unit(slices.Max(r.figures)), r.runs, r.unit(floor), ratio, r.floorName)
	}
}

// machine describes where the figures were taken, as far as /proc tells.
func machine() string {
	field := func(file, name string) string {
		text, _ := os.ReadFile(file)
		_, rest, _ := strings.Cut(string(text), name)
		line, _, _ := strings.Cut(rest, "\n")
		return strings.Trim(line, " \t:")
	}
	text := fmt.Sprintf("%s/%s, %s, %d CPUs", runtime.GOOS, runtime.GOARCH, runtime.Version(), runtime.NumCPU())
	if model := field("/proc/cpuinfo", "model name"); model != "" {
		text += " (" + model + ")"
	}
	var kB float64
	if _, err := fmt.Sscan(field("/proc/meminfo", "MemTotal"), &kB); err == nil {
		load, _, _ := strings.Cut(field("/proc/loadavg", ""), " ")
		text += fmt.Sprintf(", %.1f GiB, load %s at the start", kB/(1<<20), load)
	}
	return text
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
