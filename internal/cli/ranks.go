package cli

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
)

// maxPrefix is the length past which a line's opening parenthesis is not taken for a log prefix.
const maxPrefix = 320

// logPrefix matches (NAME, pid=N), (NAME, rank=R, pid=N[, ip=IP]) and (setup pid=N[, ip=IP]).
var logPrefix = regexp.MustCompile(`^\((?:setup |[^,]+, (?:rank=(\d{1,9}), )?)pid=\d+(?:, ip=[^,]+)?\)$`)

// rankColors leaves out red, which would read as an error.
var rankColors = []color{cyan, "35", yellow, green, "34", "96", "95", "93", "92", "94"}

// rankWriter passes a job's log to a terminal, with each rank's prefix in its own colour.
type rankWriter struct {
	console *console
	held    []byte // what may be a prefix, up to its closing parenthesis
	inLine  bool   // past the place for a prefix
	out     []byte
}

// jobOutput returns the writer for a job's log, and what to call when the log
// ends. Unless stdout is a terminal, that is stdout itself.
func (c *console) jobOutput() (w io.Writer, flush func() error) {
	if !c.outs.live {
		return c.stdout, func() error { return nil }
	}
	r := &rankWriter{console: c}
	return r, func() error { return r.emit(r.held) }
}

func (r *rankWriter) Write(data []byte) (int, error) {
	r.out = r.out[:0]
	for _, b := range data {
		endsLine := b == '\n' || b == '\r'
		switch {
		case len(r.held) > 0:
			if r.held = append(r.held, b); b == ')' || endsLine || len(r.held) >= maxPrefix {
				r.out = append(r.out, r.painted()...)
				r.held = r.held[:0]
			}
		case b == '(' && !r.inLine:
			r.held = append(r.held, b)
		default:
			r.out = append(r.out, b)
		}
		r.inLine = !endsLine
	}
	return len(data), r.emit(r.out)
}

func (r *rankWriter) painted() string {
	match := logPrefix.FindSubmatch(r.held)
	if match == nil {
		return string(r.held)
	}
	rank, _ := strconv.Atoi(string(match[1])) // none is the head
	return r.console.outs.paint(rankColors[rank%len(rankColors)], string(r.held))
}

func (r *rankWriter) emit(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	c := r.console
	c.mu.Lock()
	defer c.mu.Unlock()
	c.midLine = c.errs.live && !bytes.HasSuffix(data, []byte{'\n'})
	_, err := c.stdout.Write(data)
	return err
}
