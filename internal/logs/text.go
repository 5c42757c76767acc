package logs

import (
	"bytes"
	"context"
	"errors"
	"io"
)

// Text is some parts in a row, as they stood at one moment. Any stretch of it can be read.
type Text struct {
	reader Reader
	pieces []piece
	Size   int64
}

// piece is a part with its place: so many bytes of its log, and then text of ours.
type piece struct {
	Part
	start, stored int64
	added         string
}

// Open measures the parts.
func (r Reader) Open(ctx context.Context, parts []Part) (Text, error) {
	t := Text{reader: r}
	for i, part := range parts {
		stored, added, err := r.measure(ctx, parts, i)
		if err != nil {
			return t, err
		}
		t.pieces = append(t.pieces, piece{part, t.Size, stored, added})
		t.Size += stored + int64(len(added))
	}
	return t, nil
}

var errShrunk = errors.New("the log expired while it was read")

// Copy writes the bytes from one offset up to another.
func (t Text) Copy(ctx context.Context, w io.Writer, from, to int64) error {
	for _, p := range t.pieces {
		for end := min(to, p.start+p.stored); from < end; {
			segments, err := t.reader.Store.SegmentsFrom(ctx, p.Log, from-p.start, segmentsAtOnce)
			if err != nil {
				return err
			} else if len(segments) == 0 {
				return errShrunk
			}
			for i := 0; i < len(segments) && from < end; i++ {
				skip := from - p.start - segments[i].Start
				n, err := t.reader.copyPart(ctx, w, segments[i], skip, min(segments[i].Size-skip, end-from))
				if from += n; err != nil {
					return err
				}
			}
		}
		ours := p.start + p.stored
		if end := min(to, ours+int64(len(p.added))); from < end {
			if _, err := io.WriteString(w, p.added[from-ours:end-ours]); err != nil {
				return err
			}
			from = end
		}
	}
	return nil
}

// read is Copy into a buffer, which it empties first.
func (t Text) read(ctx context.Context, buf *bytes.Buffer, from, to int64) ([]byte, error) {
	buf.Reset()
	buf.Grow(int(to-from) + bytes.MinRead)
	err := t.Copy(ctx, buf, from, to)
	return buf.Bytes(), err
}
