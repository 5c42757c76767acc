package uploads

import (
	"bufio"
	"context"
	"io"

	"github.com/aloft-run/aloft/internal/blobs"
)

// chunkReader reads chunks as one file. A zip archive is read mostly forwards
// in small steps, so it keeps one stream open. It is not for concurrent use.
type chunkReader struct {
	ctx    context.Context
	blobs  Blobs
	chunks []blobs.Info
	fault  error // the first failure of the blobs

	stream   io.ReadCloser // nil before the first read
	buffered *bufio.Reader
	at, end  int64 // where stream is in the whole, and where it ends
}

func (c *chunkReader) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, io.ErrUnexpectedEOF
	}
	done := 0
	for done < len(p) && c.fault == nil {
		if !c.seek(offset + int64(done)) {
			break
		}
		n, err := io.ReadFull(c.buffered, p[done:][:min(int64(len(p)-done), c.end-c.at)])
		done, c.at, c.fault = done+n, c.at+int64(n), err
	}
	if c.fault == nil && done < len(p) {
		return done, io.EOF
	}
	return done, c.fault
}

// seek moves the stream to offset, and reports whether there is a byte to read.
func (c *chunkReader) seek(offset int64) bool {
	if c.stream != nil && c.at <= offset && offset < c.end && offset-c.at <= bufferSize {
		_, c.fault = c.buffered.Discard(int(offset - c.at))
		c.at = offset
		return c.fault == nil
	}
	c.close()
	var start int64
	for _, chunk := range c.chunks {
		if offset >= start+chunk.Size {
			start += chunk.Size
			continue
		}
		if c.stream, c.fault = c.blobs.Get(c.ctx, chunk.Key, offset-start, -1); c.fault != nil {
			return false
		}
		c.buffered, c.at, c.end = bufio.NewReader(c.stream), offset, start+chunk.Size
		return true
	}
	return false
}

func (c *chunkReader) close() {
	if c.stream != nil {
		_ = c.stream.Close()
		c.stream = nil
	}
}
