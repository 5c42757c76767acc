// Package redact hides secret values in text and in streams.
package redact

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// Marker stands in for a secret.
const Marker = "<redacted>"

// MinLength is the size in bytes of the shortest value that is hidden. Hiding
// shorter ones would garble a log, and so give them away.
const MinLength = 4

// Redactor replaces a fixed set of values by [Marker]. Occurrences that overlap
// become one marker. It is safe for concurrent use.
type Redactor struct {
	secrets [][]byte
}

// New returns a Redactor that hides each value, and each line of a value that has several.
func New(values []string) *Redactor {
	var all []string
	for _, v := range values {
		// A final newline is left alone, so that the next line stays a line of its own.
		if trimmed := strings.TrimRight(v, "\r\n"); len(trimmed) >= MinLength {
			v = trimmed
		}
		all = append(all, v)
		if strings.Contains(v, "\n") {
			for line := range strings.Lines(v) {
				all = append(all, strings.TrimSpace(line))
			}
		}
	}
	slices.Sort(all)
	r := &Redactor{}
	for _, v := range slices.Compact(all) {
		if len(v) >= MinLength {
			r.secrets = append(r.secrets, []byte(v))
		}
	}
	return r
}

// String returns s with the secrets hidden.
func (r *Redactor) String(s string) string {
	w := Writer{secrets: r.secrets, held: []byte(s)}
	return string(w.release(len(s)))
}

// Writer returns a writer that passes its input on to dst with the secrets hidden.
func (r *Redactor) Writer(dst io.Writer) *Writer {
	return &Writer{secrets: r.secrets, dst: dst}
}

// Writer hides secrets however they are split across writes. It holds back
// only an ending that could still become a secret, until [Writer.Close].
type Writer struct {
	secrets [][]byte
	dst     io.Writer
	held    []byte
	covered int    // how much of held lies under a marker that is already out
	out     []byte // scratch
}

func (w *Writer) Write(p []byte) (int, error) {
	if len(w.secrets) == 0 {
		return w.dst.Write(p)
	}
	w.held = append(w.held, p...)
	if err := w.emit(w.undecided()); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close writes what was held back. It does not close the destination.
func (w *Writer) Close() error { return w.emit(len(w.held)) }

func (w *Writer) emit(n int) error {
	out := w.release(n)
	if len(out) == 0 {
		return nil
	}
	_, err := w.dst.Write(out)
	return err
}

// undecided returns where the longest ending of held that is the start of a secret begins.
func (w *Writer) undecided() int {
	first := len(w.held)
	for _, s := range w.secrets {
		for i := max(0, len(w.held)-len(s)+1); i < first; i++ {
			if w.held[i] == s[0] && bytes.HasPrefix(s, w.held[i:]) {
				first = i
			}
		}
	}
	return first
}

// release drops the first n held bytes and returns their redacted form.
func (w *Writer) release(n int) []byte {
	find := func(secret []byte, from int) int {
		if i := bytes.Index(w.held[from:], secret); i >= 0 {
			return from + i
		}
		return n
	}
	next := make([]int, len(w.secrets)) // where each secret occurs next
	for i, s := range w.secrets {
		next[i] = find(s, 0)
	}
	out := w.out[:0]
	for len(next) > 0 {
		start := slices.Min(next)
		if start >= n {
			break
		}
		i := slices.Index(next, start)
		if start >= w.covered {
			out = append(append(out, w.held[w.covered:start]...), Marker...)
		}
		w.covered = max(w.covered, start+len(w.secrets[i]))
		next[i] = find(w.secrets[i], start+1)
	}
	if w.covered < n {
		out = append(out, w.held[w.covered:n]...)
	}
	w.covered = max(0, w.covered-n)
	w.held = append(w.held[:0], w.held[n:]...)
	w.out = out
	return out
}
