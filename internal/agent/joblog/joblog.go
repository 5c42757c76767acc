// Package joblog merges the output of a job's ranks into one file of prefixed
// lines. It keeps no line in memory, and never fails: what the disk refuses is
// dropped and counted.
package joblog

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// flushBytes bounds the prefixed text that is gathered for one write.
const flushBytes = 256 << 10

type file interface {
	io.WriteCloser
	Sync() error
}

// Log is one job's log. It is safe for concurrent use.
type Log struct {
	open func() (file, error)
	grew func()

	mu      sync.Mutex
	file    file // nil until there is something to write
	size    int64
	midLine bool    // the file does not end in a newline
	owner   *Stream // who may continue that line; nil for nobody
	buf     []byte
	dropped int64 // since the last note of it
	cause   error // of the drop
	closed  bool
}

// New returns a log that will be written at path, and that calls grew after each write.
func New(path string, grew func()) *Log {
	return &Log{grew: grew, open: func() (file, error) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}}
}

// NewAside returns a log that nobody follows. Its folder is made when there is something to write.
func NewAside(path string) *Log {
	l := New(path, func() {})
	open := l.open
	l.open = func() (file, error) {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		return open()
	}
	return l
}

// Stream is one rank's way into the log.
type Stream struct {
	log     *Log
	prefix  string
	midLine bool // its last byte was no newline; guarded by log.mu
}

// Stream returns a stream whose lines start with prefix.
func (l *Log) Stream(prefix string) *Stream { return &Stream{log: l, prefix: prefix} }

// Note adds a line from the agent itself.
func (l *Log) Note(format string, args ...any) {
	l.Stream("aloft: ").Add(fmt.Appendf(nil, format+"\n", args...))
}

// Add writes p at once. A line left unfinished goes on with the stream's next
// bytes, or on a new line with a new prefix if another stream has come between.
// It reports false if the log has been closed.
func (s *Stream) Add(p []byte) bool {
	l := s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(p) == 0 {
		return !l.closed
	}
	if s.midLine && l.owner != s && p[0] == '\n' {
		p = p[1:] // whoever came between has ended that line
		s.midLine = false
	}
	for len(p) > 0 {
		if !l.noteDropped() {
			l.dropped += int64(len(p))
			return true
		}
		buf := l.buf[:0]
		continues := l.midLine && l.owner == s
		if l.midLine && !continues {
			buf = append(buf, '\n')
		}
		taken := 0
		for line := range bytes.Lines(p) {
			if !continues {
				buf = append(buf, s.prefix...)
			}
			continues = false
			buf = append(buf, line...)
			if taken += len(line); len(buf) >= flushBytes {
				break
			}
		}
		l.buf, l.owner = buf, s
		if lost := l.write(buf); len(lost) > 0 {
			// What the rank printed, without our prefixes.
			l.dropped += int64(max(1, min(taken, len(lost)-bytes.Count(lost, []byte(s.prefix))*len(s.prefix))))
		}
		s.midLine = p[taken-1] != '\n'
		p = p[taken:]
	}
	return true
}

// write appends p to the file, and returns the end of p that the disk refused.
func (l *Log) write(p []byte) []byte {
	if l.file == nil {
		f, err := l.open()
		if err != nil {
			l.cause = err
			return p
		}
		l.file = f
	}
	n, err := l.file.Write(p)
	if err != nil {
		l.cause = err
	}
	if n > 0 {
		l.size += int64(n)
		l.midLine = p[n-1] != '\n'
		l.grew()
	}
	return p[n:]
}

// noteDropped writes the note that is owed, if one is, and reports whether none is owed now.
func (l *Log) noteDropped() bool {
	if l.dropped == 0 {
		return true
	}
	l.owner = nil
	note := "aloft: " + l.loss() + "\n"
	if l.midLine {
		note = "\n" + note
	}
	if len(l.write([]byte(note))) > 0 {
		return false
	}
	l.dropped = 0
	return true
}

func (l *Log) loss() string {
	return fmt.Sprintf("%d bytes of output were dropped (%v)", l.dropped, l.cause)
}

// Close ends the last line and makes the log durable; it never grows again. It
// returns the final size, and a sentence on any loss that the log itself could not tell of.
func (l *Log) Close() (size int64, loss string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if !l.noteDropped() {
		loss = l.loss()
	} else if l.midLine {
		l.write([]byte{'\n'})
	}
	if l.file != nil {
		if err := l.file.Sync(); err != nil && loss == "" {
			loss = fmt.Sprintf("the log may be incomplete (%v)", err)
		}
		l.file.Close()
	}
	l.buf = nil
	return l.size, loss
}
