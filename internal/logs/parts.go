package logs

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// Part is a stretch of a text that is made of several logs: either a log, or a line of ours between two.
type Part struct {
	Log  domain.LogID
	Line string
}

// CopyParts is like [Reader.Copy] for the parts in a row. Only the last may still grow.
func (r Reader) CopyParts(ctx context.Context, w io.Writer, parts []Part, offset int64) (int64, error) {
	var start int64
	for i, part := range parts {
		stored, added, err := r.measure(ctx, parts, i)
		if err != nil {
			return offset, err
		}
		if offset < start+stored {
			stored, err = r.Copy(ctx, w, part.Log, offset-start)
			if offset = start + stored; err != nil {
				return offset, err
			}
		}
		if start += stored + int64(len(added)); offset < start {
			n, err := io.WriteString(w, added[len(added)-int(start-offset):])
			if offset += int64(n); err != nil {
				return offset, err
			}
		}
	}
	return offset, nil
}

// measure returns the size of a part's log, and the text that follows that: a line
// of ours, or the end of a line that the log has left open before another part.
func (r Reader) measure(ctx context.Context, parts []Part, i int) (stored int64, added string, err error) {
	if parts[i].Log == "" {
		return 0, strings.ReplaceAll(parts[i].Line, "\n", " ") + "\n", nil
	}
	if stored, err = r.Store.LogSize(ctx, parts[i].Log); stored == 0 || i == len(parts)-1 {
		return stored, "", err
	}
	var last bytes.Buffer
	if _, err = r.Copy(ctx, &last, parts[i].Log, stored-1); last.String() != "\n" {
		added = "\n"
	}
	return stored, added, err
}

// TailParts returns the offset at which the last lines of the parts begin.
func (r Reader) TailParts(ctx context.Context, parts []Part, lines int) (int64, error) {
	starts := make([]int64, len(parts)+1)
	for i := range parts {
		stored, added, err := r.measure(ctx, parts, i)
		if err != nil {
			return 0, err
		}
		starts[i+1] = starts[i] + stored + int64(len(added))
	}
	for i, part := range slices.Backward(parts) {
		var offset int64
		var err error
		if part.Log == "" {
			lines--
		} else if offset, lines, err = r.tail(ctx, part.Log, lines); err != nil {
			return 0, err
		}
		if lines == 0 {
			return starts[i] + offset, nil
		}
	}
	return 0, nil
}
