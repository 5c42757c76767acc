package protocol

import (
	"strings"
	"sync"
)

const tailSize = 2 << 10

// Tail keeps the end of what a program printed, to explain its failure. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(0, len(p)-tailSize):]...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(p), nil
}

// Suffix is the text after ": ", or nothing if there is none.
func (t *Tail) Suffix() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := strings.TrimSpace(strings.ToValidUTF8(string(t.text), "")); text != "" {
		return ": " + text
	}
	return ""
}
