package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

func seconds(x float64) string {
	if x < 1 {
		return fmt.Sprintf("%.1f ms", x*1000)
	}
	return fmt.Sprintf("%.2f s", x)
}

func megabytes(x float64) string { return fmt.Sprintf("%.1f MB", x/1e6) }

func kilobytes(x float64) string { return fmt.Sprintf("%.1f kB", x/1e3) }

func percent(share float64) string { return fmt.Sprintf("%.1f%% of a core", 100*share) }

func number(x float64) string { return fmt.Sprintf("%.1f", x) }

func (r row) missed() bool { return r.target > 0 && median(r.figures) > r.target }

func (r *report) print(out io.Writer) {
	printRows(out, r.rows)
	targets, misses := 0, 0
	for _, row := range r.rows {
		if row.target > 0 {
			targets++
		}
		if row.missed() {
			misses++
		}
	}
	fmt.Fprintf(out, "\n%d of %d targets met. GROWTH is the median over that AT 1/10 of the size; RSS is the server's peak at both.\n", targets-misses, targets)
	for _, gap := range slices.Concat(r.skips, r.failures) {
		fmt.Fprintln(out, gap)
	}
}

func printRows(out io.Writer, rows []row) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "MEASURE\tTARGET\tMEDIAN\tWORST\tRUNS\tFLOOR\tRATIO\tAT 1/10\tGROWTH\tRSS\tTHE FLOOR IS")
	for _, r := range rows {
		figure, floor := median(r.figures), median(r.floors)
		target, miss, growth := "-", "", "-\t-\t-"
		if r.target > 0 {
			target = r.unit(r.target)
		}
		if r.missed() {
			miss = " MISS"
		}
		if g := r.growth; g != nil {
			growth = fmt.Sprintf("%s\t%s\t%.0f, %.0f MB", r.unit(g.atTenth), ratio(figure, g.atTenth), g.memory[0]/1e6, g.memory[1]/1e6)
		}
		fmt.Fprintf(table, "%s\t%s\t%s%s\t%s\t%d\t%s\t%s\t%s\t%s\n",
			r.name, target, r.unit(figure), miss, r.unit(slices.Max(r.figures)), r.runs, r.unit(floor), ratio(figure, floor), growth, r.floorName)
	}
}

func ratio(a, b float64) string {
	if b <= 0 {
		return "-"
	}
	return number(a / b)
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
