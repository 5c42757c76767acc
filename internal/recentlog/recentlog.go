// Package recentlog keeps the last lines of the process's log in memory, for a debug
// dump. The log itself goes to standard error, where the process cannot read it back.
package recentlog

import (
	"bytes"
	"sync"
)

// Size is the most that is kept, in bytes.
const Size = 256 << 10

// Process is the end of this process's log.
var Process Buffer

// Buffer keeps the end of what is written to it. It is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.text = append(b.text, p...); len(b.text) > 2*Size {
		b.text = append(b.text[:0], b.end()...)
	}
	return len(p), nil
}

// String returns the last whole lines.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.end())
}

func (b *Buffer) end() []byte {
	if len(b.text) <= Size {
		return b.text
	}
	_, whole, _ := bytes.Cut(b.text[len(b.text)-Size-1:], []byte("\n"))
	return whole
}
