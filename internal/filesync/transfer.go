package filesync

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
)

// bufferSize is the unit in which contents are read and written.
const bufferSize = 256 << 10

// Want names the files of a tree whose contents a receiver lacks.
type Want struct {
	Entries []int `json:"entries,omitempty"` // ascending indexes into Tree.Entries
	Bytes   int64 `json:"bytes"`             // their sizes together
}

// Add wants the tree's i'th entry, which must come after those wanted so far.
func (w *Want) Add(tree *Tree, i int) {
	w.Entries = append(w.Entries, i)
	w.Bytes += tree.entries[i].Size
}

// Check refuses a want that does not fit tree.
func (w Want) Check(tree *Tree) error {
	previous, bytes := -1, int64(0)
	for _, i := range w.Entries {
		if i <= previous || i >= len(tree.entries) || tree.entries[i].Kind != File {
			return malformed("entry %d cannot be wanted", i)
		}
		previous, bytes = i, bytes+tree.entries[i].Size
	}
	if bytes != w.Bytes {
		return malformed("the wanted files have %d bytes, not %d", bytes, w.Bytes)
	}
	return nil
}

// Sender has the contents of a tree.
type Sender interface {
	// WriteContents writes the wanted contents. progress, unless nil, is told
	// the size of each piece that has been written.
	WriteContents(w io.Writer, want Want, progress func(n int64)) error
}

// WriteTransfer writes the body of a transfer: tree, want and contents.
func WriteTransfer(w io.Writer, tree *Tree, want Want, from Sender, progress func(n int64)) error {
	if err := tree.Encode(w); err != nil {
		return err
	}
	if err := want.Encode(w); err != nil {
		return err
	}
	return from.WriteContents(w, want, progress)
}

// ReadTransfer reads the tree and the want that [WriteTransfer] wrote, and
// leaves r at the start of the contents.
func ReadTransfer(r io.Reader) (*Tree, Want, error) {
	tree, err := DecodeTree(r)
	if err != nil {
		return nil, Want{}, err
	}
	want, err := DecodeWant(r)
	if err != nil {
		return nil, Want{}, err
	}
	return tree, want, want.Check(tree)
}

// NewContentsWriter is what a [Sender] writes through. It gathers small files
// into large writes, and reports each to progress unless that is nil.
func NewContentsWriter(w io.Writer, progress func(n int64)) *bufio.Writer {
	return bufio.NewWriterSize(progressWriter{w, progress}, bufferSize)
}

type progressWriter struct {
	w        io.Writer
	progress func(n int64)
}

func (p progressWriter) Write(b []byte) (int, error) {
	n, err := p.w.Write(b)
	if p.progress != nil {
		p.progress(int64(n))
	}
	return n, err
}

// Content reads the file e from the front of r. It fails, withholding the last
// bytes, if they do not have e's hash, and with [io.ErrUnexpectedEOF] if r ends
// too soon.
func (e *Entry) Content(r io.Reader) io.Reader {
	return &contentReader{entry: e, r: r, left: e.Size, sum: sha256.New()}
}

type contentReader struct {
	entry *Entry
	r     io.Reader
	left  int64
	sum   hash.Hash
	end   error // set once the hash has proved wrong
}

func (c *contentReader) Read(p []byte) (int, error) {
	if c.end != nil {
		return 0, c.end
	}
	if c.left == 0 {
		return 0, io.EOF
	}
	n, err := c.r.Read(p[:min(int64(len(p)), c.left)])
	c.sum.Write(p[:n])
	c.left -= int64(n)
	switch {
	case c.left == 0 && Hash(c.sum.Sum(nil)) != c.entry.Hash:
		c.end = changed(c.entry)
		return 0, c.end
	case c.left == 0:
		return n, nil
	case errors.Is(err, io.EOF):
		return n, cutShort(err)
	}
	return n, err
}

// copyWith is io.CopyBuffer that does use buf. An *os.File on either side would
// take the copy over and allocate anew for each of many small files.
func copyWith(w io.Writer, r io.Reader, buf []byte) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buf)
}

// hashContent hashes the first size bytes of r, or as many as there are.
func hashContent(r io.Reader, size int64, buf []byte) (Hash, int64, error) {
	sum := sha256.New()
	n, err := copyWith(sum, io.LimitReader(r, size), buf)
	return Hash(sum.Sum(nil)), n, err
}
