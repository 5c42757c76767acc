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
		size, line, err := r.measure(ctx, parts, i)
		if err != nil {
			return offset, err
		}
		if skip := offset - start; skip < size {
			if part.Log != "" {
				size, err = r.Copy(ctx, w, part.Log, skip)
			} else {
				_, err = io.WriteString(w, line[skip:])
			}
			if offset = start + size; err != nil {
				return offset, err
			}
		}
		start += size
	}
	return offset, nil
}

// measure returns the size of a part and, if it is a line, its text. That ends a line which the log before left open.
func (r Reader) measure(ctx context.Context, parts []Part, i int) (size int64, line string, err error) {
	if parts[i].Log != "" {
		size, err = r.Store.LogSize(ctx, parts[i].Log)
		return size, "", err
	}
	line = strings.ReplaceAll(parts[i].Line, "\n", " ") + "\n"
	if i > 0 && parts[i-1].Log != "" {
		var last bytes.Buffer
		if size, err = r.Store.LogSize(ctx, parts[i-1].Log); size > 0 {
			_, err = r.Copy(ctx, &last, parts[i-1].Log, size-1)
		}
		if last.Len() > 0 && last.String() != "\n" {
			line = "\n" + line
		}
	}
	return int64(len(line)), line, err
}

// TailParts returns the offset at which the last lines of the parts begin.
func (r Reader) TailParts(ctx context.Context, parts []Part, lines int) (int64, error) {
	starts := make([]int64, len(parts)+1)
	for i := range parts {
		size, _, err := r.measure(ctx, parts, i)
		if err != nil {
			return 0, err
		}
		starts[i+1] = starts[i] + size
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
