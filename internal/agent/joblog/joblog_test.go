package joblog

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// disk is a file with room for so many bytes.
type disk struct {
	strings.Builder
	room int
}

func (d *disk) Write(p []byte) (int, error) {
	n, _ := d.Builder.Write(p[:min(len(p), d.room-d.Len())])
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}
func (*disk) Sync() error  { return nil }
func (*disk) Close() error { return nil }

func logOn(d *disk) *Log {
	return &Log{grew: func() {}, open: func() (file, error) { return d, nil }}
}

func TestInterruptedLine(t *testing.T) {
	d := &disk{room: 1000}
	l := logOn(d)
	a, b := l.Stream("(a) "), l.Stream("(b) ")
	a.Add([]byte("one "))
	a.Add([]byte("line"))
	b.Add([]byte("between\n\n"))
	a.Add([]byte("\nlast"))
	size, loss := l.Close()
	a.Add([]byte("too late\n"))
	require.Equal(t, "(a) one line\n(b) between\n(b) \n(a) last\n", d.String())
	require.EqualValues(t, d.Len(), size)
	require.Empty(t, loss)
}

func TestFullDisk(t *testing.T) {
	d := &disk{room: 6}
	s := logOn(d).Stream("(a) ")
	s.Add([]byte("1234\n567\n"))
	s.Add([]byte("89\n"))
	d.room = 1000
	s.Add([]byte("again\n"))
	require.Equal(t, "(a) 12\naloft: 10 bytes of output were dropped (no space left on device)\n(a) again\n", d.String())
}

func TestEachLineHoldsOneStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := &disk{room: 1 << 30}
		l := logOn(d)
		streams := map[string]*Stream{"a": l.Stream("a:"), "b": l.Stream("b:")}
		sent, got := map[string]string{"a": "", "b": ""}, map[string]string{"a": "", "b": ""}
		for range rapid.IntRange(0, 30).Draw(t, "writes") {
			name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "stream")
			text := rapid.StringMatching(`[0-2\n]{0,6}`).Draw(t, "text")
			streams[name].Add([]byte(text))
			sent[name] += strings.ReplaceAll(text, "\n", "")
		}
		l.Close()
		for line := range strings.Lines(d.String()) {
			require.Regexp(t, `^[ab]:\d*\n$`, line)
			got[line[:1]] += line[2 : len(line)-1]
		}
		require.Equal(t, sent, got)
	})
}
