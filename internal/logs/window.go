package logs

import (
	"bytes"
	"context"
	"slices"
)

// These bound the work and the size of one [Window].
const (
	maxLine    = 1 << 20 // a longer line counts as several
	maxShown   = 8 << 10 // of one line
	maxText    = 1 << 20 // of all lines
	maxScanned = 32 << 20
)

// Line is a line as a terminal would leave it, without its newline.
type Line struct {
	Offset  int64
	Text    string
	Omitted int // bytes, at its end
}

// Window is the lines that a [Sieve] keeps of the bytes from Start up to End.
// If the text's last line is unfinished, it is among the lines but End is where it begins, so that it is read again.
type Window struct {
	Lines      []Line
	Start, End int64
	// AtEnd says that it reaches the end of the text.
	AtEnd bool
}

// gatherer fills a window.
type gatherer struct {
	Window
	sieve      *Sieve
	room, text int
}

func (g *gatherer) full() bool { return len(g.Lines) >= g.room || g.text >= maxText }

func (g *gatherer) offer(offset int64, raw []byte) {
	if line, kept := g.sieve.sift(raw); kept {
		shown := line[:min(len(line), maxShown)]
		g.Lines, g.text = append(g.Lines, Line{offset, string(shown), len(line) - len(shown)}), g.text+len(shown)
	}
}

// After returns the first lines from an offset on. It gives up after a while, so there may be fewer although the text goes on.
func (t Text) After(ctx context.Context, from int64, lines int, sieve *Sieve) (Window, error) {
	from = min(from, t.Size)
	g := gatherer{Window: Window{Start: from, End: from}, sieve: sieve, room: lines}
	var buf bytes.Buffer
	for size := int64(scanBlock); g.End < t.Size && !g.full() && g.End-from < maxScanned; size = min(4*size, maxLine) {
		to := min(g.End+size, t.Size)
		block, err := t.read(ctx, &buf, g.End, to)
		if err != nil {
			return g.Window, err
		}
		for line := range bytes.Lines(block) {
			finished := line[len(line)-1] == '\n' || len(line) == maxLine
			if g.full() || !finished && to < t.Size {
				break
			}
			if g.offer(g.End, line); !finished {
				g.AtEnd = true
				return g.Window, nil
			}
			g.End += int64(len(line))
		}
	}
	g.AtEnd = g.End == t.Size
	return g.Window, nil
}

// Before is like [Text.After] for the last lines before an offset.
func (t Text) Before(ctx context.Context, before int64, lines int, sieve *Sieve) (Window, error) {
	before = min(before, t.Size)
	g := gatherer{Window: Window{Start: before, End: before, AtEnd: before == t.Size}, sieve: sieve, room: lines}
	var buf bytes.Buffer
	for size := int64(scanBlock); g.Start > 0 && !g.full() && before-g.Start < maxScanned; size = min(4*size, maxLine) {
		from := max(g.Start-size, 0)
		block, err := t.read(ctx, &buf, from, g.Start)
		if err != nil {
			return g.Window, err
		}
		for len(block) > 0 && !g.full() {
			begins := bytes.LastIndexByte(block[:len(block)-1], '\n') + 1
			if begins == 0 && from > 0 && len(block) < maxLine {
				break // it may begin earlier
			}
			if g.Start == t.Size && block[len(block)-1] != '\n' {
				g.End = from + int64(begins)
			}
			g.Start = from + int64(begins)
			g.offer(g.Start, block[begins:])
			block = block[:begins]
		}
	}
	slices.Reverse(g.Lines)
	return g.Window, nil
}
