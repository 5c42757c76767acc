package uploads

import (
	"context"
	"io"
	"slices"

	"github.com/aloft-run/aloft/internal/blobs"
)

// blockSize is the least that is worth a call to a bucket.
const blockSize = 256 << 10

// blockCache turns many small reads of blobs, in any order, into few large ones. It is not for concurrent use.
type blockCache struct {
	ctx   context.Context
	blobs Blobs
	most  int     // blocks
	held  []block // the one used last is last

	next   blockID       // follows the block fetched last
	stream io.ReadCloser // is at next, if the blocks before that were fetched in order
}

type blockID struct {
	key   string
	start int64
}

type block struct {
	blockID
	data []byte
}

// from returns a blob's bytes from offset to the end of their block, and none past its end. They are good until the next call.
func (c *blockCache) from(key string, offset int64) ([]byte, error) {
	b := block{blockID: blockID{key, offset - offset%blockSize}}
	if i := c.find(b.blockID); i >= 0 {
		b = c.held[i]
		c.held = slices.Delete(c.held, i, i+1)
	} else {
		if len(c.held) == c.most {
			b.data = c.held[0].data
			c.held = slices.Delete(c.held, 0, 1)
		}
		if err := c.fetch(&b); err != nil {
			c.close()
			return nil, err
		}
	}
	c.held = append(c.held, b)
	return b.data[min(offset-b.start, int64(len(b.data))):], nil
}

func (c *blockCache) find(id blockID) int {
	for i, b := range slices.Backward(c.held) {
		if b.blockID == id {
			return i
		}
	}
	return -1
}

// fetch asks for one block or, of a blob that is being read in order, for all the rest.
func (c *blockCache) fetch(b *block) error {
	length := int64(-1)
	if b.blockID != c.next {
		c.close()
		length = blockSize
		defer c.close()
	}
	if c.stream == nil {
		stream, err := c.blobs.Get(c.ctx, b.key, b.start, length)
		if err != nil {
			return err
		}
		c.stream = stream
	}
	c.next = blockID{b.key, b.start + blockSize}
	b.data = slices.Grow(b.data[:0], blockSize)
	for len(b.data) < blockSize {
		n, err := c.stream.Read(b.data[len(b.data):blockSize])
		if b.data = b.data[:len(b.data)+n]; err == io.EOF {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// copy writes size bytes of a blob from offset on. If the blob ends first, the error is io.EOF.
func (c *blockCache) copy(w io.Writer, key string, offset, size int64) error {
	for end := offset + size; offset < end; {
		data, err := c.from(key, offset)
		if err != nil {
			return err
		} else if len(data) == 0 {
			return io.EOF
		}
		n, err := w.Write(data[:min(int64(len(data)), end-offset)])
		if offset += int64(n); err != nil {
			return err
		}
	}
	return nil
}

func (c *blockCache) close() {
	if c.stream != nil {
		_ = c.stream.Close()
		c.stream = nil
	}
}

// chunkReader reads chunks as one file. It is not for concurrent use.
type chunkReader struct {
	blockCache
	chunks []blobs.Info
	fault  error // the first failure of the blobs
}

func (c *chunkReader) ReadAt(p []byte, offset int64) (done int, _ error) {
	if offset < 0 {
		return 0, io.ErrUnexpectedEOF
	}
	for _, chunk := range c.chunks {
		for offset < chunk.Size && done < len(p) && c.fault == nil {
			var data []byte
			if data, c.fault = c.from(chunk.Key, offset); len(data) == 0 && c.fault == nil {
				c.fault = io.ErrUnexpectedEOF // it was sent again, and shorter
			}
			n := copy(p[done:], data[:min(int64(len(data)), chunk.Size-offset)])
			done, offset = done+n, offset+int64(n)
		}
		if done == len(p) || c.fault != nil {
			return done, c.fault
		}
		offset -= chunk.Size
	}
	return done, io.EOF
}
