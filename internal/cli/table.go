package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"
)

// table is rows of text under a header.
type table struct {
	header []string
	rows   [][]string
}

// statusColumn is the header of the column whose cells are coloured by their meaning.
const statusColumn = "STATUS"

func newTable(header ...string) *table { return &table{header: header} }

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		if cells[i] = printable(cell); cell == "" {
			cells[i] = "-"
		}
	}
	t.rows = append(t.rows, cells)
}

// drop removes the named columns.
func (t *table) drop(names ...string) {
	for _, name := range names {
		i := slices.Index(t.header, name)
		t.header = slices.Delete(t.header, i, i+1)
		for r, row := range t.rows {
			t.rows[r] = slices.Delete(row, i, i+1)
		}
	}
}

// render lays the table out, without a final newline. A row's cells past the header's are left out.
func (t *table) render(s screen) string {
	rows := append([][]string{t.header}, t.rows...)
	widths := make([]int, len(t.header))
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], textWidth(row[i]))
		}
	}
	var out strings.Builder
	for r, row := range rows {
		if r > 0 {
			out.WriteByte('\n')
		}
		for i, cell := range row[:len(widths)] {
			c := plain
			if r == 0 {
				c = bold
			} else if t.header[i] == statusColumn {
				c = statusColor(cell)
			}
			out.WriteString(s.paint(c, cell))
			if i < len(widths)-1 {
				out.WriteString(strings.Repeat(" ", widths[i]-textWidth(cell)+2))
			}
		}
	}
	return out.String()
}

// statusColor covers clusters, jobs and requests, whose statuses share their words.
func statusColor[S ~string](status S) color {
	switch {
	case status == "UP" || status == "READY" || status == "SUCCEEDED":
		return green
	case strings.HasPrefix(string(status), "FAILED"):
		return red
	case status == "STOPPED" || status == "CANCELLED" || status == "TERMINATED":
		return yellow
	}
	return cyan
}

// printable keeps someone's text on one line, and from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func runeWidth(r rune) int {
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// textWidth is the number of columns that text takes on a terminal.
func textWidth(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

func truncate(text string, columns int) string {
	if textWidth(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		if used += runeWidth(r); used >= columns {
			return text[:i] + "…"
		}
	}
	return text
}

func formatDuration(d time.Duration) string {
	switch seconds := int(d.Seconds()); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", seconds)
	case d < time.Hour:
		return fmt.Sprintf("%dm %ds", seconds/60, seconds%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh %dm", seconds/3600, seconds/60%60)
	default:
		return fmt.Sprintf("%dd %dh", seconds/86400, seconds/3600%24)
	}
}

func timeOf(seconds float64) time.Time { return time.UnixMicro(int64(seconds * 1e6)) }

// ago says how long ago an API time was; "" for none.
func ago(seconds *float64) string {
	if seconds == nil || *seconds == 0 {
		return ""
	}
	d := time.Since(timeOf(*seconds))
	if d < 10*time.Second {
		return "just now"
	}
	largestUnit, _, _ := strings.Cut(formatDuration(d), " ")
	return largestUnit + " ago"
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
