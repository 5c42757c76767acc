// Package logs reads logs that are stored as immutable segments, in memory that
// does not grow with the log.
package logs

import (
	"bytes"
	"context"
	"io"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	segmentsAtOnce = 32
	scanBlock      = 64 << 10
)

// Reader reads the logs of requests and jobs.
type Reader struct {
	Store *store.Store
	Blobs blobs.Store
}

// Copy writes what the log holds from offset on, and returns the offset after it.
func (r Reader) Copy(ctx context.Context, w io.Writer, id domain.LogID, offset int64) (int64, error) {
	for {
		segments, err := r.Store.SegmentsFrom(ctx, id, offset, segmentsAtOnce)
		if len(segments) == 0 {
			return offset, err
		}
		for _, seg := range segments {
			n, err := r.copyPart(ctx, w, seg, offset-seg.Start, seg.Start+seg.Size-offset)
			if offset += n; err != nil {
				return offset, err
			}
		}
	}
}

// copyPart writes length bytes of a segment, from its byte skip on.
func (r Reader) copyPart(ctx context.Context, w io.Writer, seg domain.Segment, skip, length int64) (int64, error) {
	if seg.Blob == "" {
		n, err := w.Write(seg.Data[skip : skip+length])
		return int64(n), err
	}
	blob, err := r.Blobs.Get(ctx, seg.Blob, skip, length)
	if err != nil {
		return 0, err
	}
	defer blob.Close()
	return io.CopyN(w, blob, length)
}

// tail returns the offset at which the log's last lines begin, and how many of them it lacks. It reads no more than those.
func (r Reader) tail(ctx context.Context, id domain.LogID, lines int) (offset int64, lacking int, err error) {
	size, err := r.Store.LogSize(ctx, id)
	if size == 0 {
		return 0, lines, err
	}
	var block bytes.Buffer
	for end := size - 1; end > 0; { // the last byte ends the last line, whatever it is
		segments, err := r.Store.SegmentsBefore(ctx, id, end, segmentsAtOnce)
		if len(segments) == 0 {
			return 0, lines, err
		}
		for _, seg := range segments {
			for end > seg.Start {
				start := max(seg.Start, end-scanBlock)
				block.Reset()
				if _, err := r.copyPart(ctx, &block, seg, start-seg.Start, end-start); err != nil {
					return 0, lines, err
				}
				for text := block.Bytes(); ; {
					i := bytes.LastIndexByte(text, '\n')
					if i < 0 {
						break
					}
					if lines--; lines == 0 {
						return start + int64(i) + 1, 0, nil
					}
					text = text[:i]
				}
				end = start
			}
		}
	}
	return 0, lines - 1, nil
}
