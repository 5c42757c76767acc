package filesync

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/aloft-run/aloft/internal/domain"
)

// A frame is a four-byte tag, a version byte, the body's length as a big-endian
// uint32, and the body. Trees are stored for good: a change of format needs a
// new version, and readers for the old ones.
//
// A tree's body is a count and then, for each entry: how many bytes its path
// shares with the one before, the rest of the path, kind, mode and time, then a
// file's size and hash or a link's target. A want's body is its bytes, a count,
// and each index less the one before. Numbers are varints, of which only the
// time is signed; a string follows its length.
const (
	treeTag       = "ALTR"
	wantTag       = "ALWA"
	formatVersion = 1
	headerSize    = 9

	maxTreeBody = maxNameBytes + 64*MaxEntries
	maxWantBody = 32 + 3*MaxEntries
)

func frame(tag string, body []byte) []byte {
	b := make([]byte, 0, headerSize+len(body))
	b = append(append(b, tag...), formatVersion)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(body))), body...)
}

// readFrame reads one frame and not a byte more.
func readFrame(r io.Reader, tag string, limit int64) (*decoder, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, cutShort(err)
	}
	size := int64(binary.BigEndian.Uint32(header[5:]))
	switch {
	case string(header[:4]) != tag:
		return nil, malformed("it is not in Aloft's format")
	case header[4] != formatVersion:
		return nil, domain.Errorf(domain.ErrInvalid, "the list of files is in format %d, and this program reads format %d; "+
			"use the same version of Aloft on both sides", header[4], formatVersion)
	case size > limit:
		return nil, TooManyEntries()
	}
	// Memory follows what arrives, not what the header claims.
	body, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil || int64(len(body)) < size {
		return nil, cutShort(err)
	}
	return &decoder{rest: body}, nil
}

// cutShort is a passing fault: a stream ends early when its connection breaks.
func cutShort(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("receiving files: %w", err)
}

// decoder takes values from a buffer. Once one is bad, all the rest are zero.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

// done reports whether all values were good and none is left.
func (d *decoder) done() bool { return !d.bad && len(d.rest) == 0 }

func (d *decoder) number(most int64) int64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > uint64(most) {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return int64(v)
}

func (d *decoder) signed() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) bytes(n int64) []byte {
	if n > int64(len(d.rest)) {
		d.fail()
		return nil
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) text() string { return string(d.bytes(d.number(MaxPath))) }

func (d *decoder) hash() (h Hash) {
	copy(h[:], d.bytes(int64(len(h))))
	return h
}

func appendNumber[N int | int64 | Kind | fs.FileMode](b []byte, n N) []byte {
	return binary.AppendUvarint(b, uint64(n))
}

func appendText(b []byte, s string) []byte { return append(appendNumber(b, len(s)), s...) }

// Encode writes the tree. This is also the body of a plan request.
func (t *Tree) Encode(w io.Writer) error {
	_, err := w.Write(t.marshal())
	return err
}

func (t *Tree) marshal() []byte {
	b := appendNumber(make([]byte, 0, 64*len(t.entries)), len(t.entries))
	previous := ""
	for i := range t.entries {
		e := &t.entries[i]
		shared := sharedPrefix(previous, e.Path)
		b = appendText(appendNumber(b, shared), e.Path[shared:])
		b = appendNumber(appendNumber(b, e.Kind), e.Mode)
		b = binary.AppendVarint(b, e.ModTime)
		switch e.Kind {
		case File:
			b = append(appendNumber(b, e.Size), e.Hash[:]...)
		case Symlink:
			b = appendText(b, e.Link)
		}
		previous = e.Path
	}
	return frame(treeTag, b)
}

// DecodeTree reads and checks what [Tree.Encode] wrote, and not a byte more.
func DecodeTree(r io.Reader) (*Tree, error) {
	d, err := readFrame(r, treeTag, maxTreeBody)
	if err != nil {
		return nil, err
	}
	count := d.number(math.MaxInt64)
	if count > MaxEntries {
		return nil, TooManyEntries()
	}
	entries := make([]Entry, 0, min(count, int64(len(d.rest)/32)))
	previous, nameBytes := "", 0
	for ; count > 0 && !d.bad; count-- {
		var e Entry
		shared := d.number(int64(len(previous)))
		e.Path = previous[:shared] + d.text()
		e.Kind = Kind(d.number(int64(Symlink)))
		e.Mode = fs.FileMode(d.number(int64(fs.ModePerm)))
		e.ModTime = d.signed()
		switch e.Kind {
		case File:
			e.Size, e.Hash = d.number(math.MaxInt64), d.hash()
		case Symlink:
			e.Link = d.text()
		}
		// Shared prefixes let a small body spell out a great deal.
		if nameBytes += len(e.Path) + len(e.Link); nameBytes > maxNameBytes {
			return nil, TooManyEntries()
		}
		entries, previous = append(entries, e), e.Path
	}
	if !d.done() {
		return nil, malformed("an entry cannot be read")
	}
	return checkedTree(entries)
}

// Encode writes the want. This is also the body of a plan reply.
func (w Want) Encode(out io.Writer) error {
	b := appendNumber(appendNumber(nil, w.Bytes), len(w.Entries))
	previous := 0
	for _, i := range w.Entries {
		b, previous = appendNumber(b, i-previous), i
	}
	_, err := out.Write(frame(wantTag, b))
	return err
}

// DecodeWant reads what [Want.Encode] wrote, and not a byte more.
func DecodeWant(r io.Reader) (Want, error) {
	d, err := readFrame(r, wantTag, maxWantBody)
	if err != nil {
		return Want{}, err
	}
	want, index := Want{Bytes: d.number(math.MaxInt64)}, 0
	for count := d.number(MaxEntries); count > 0 && !d.bad; count-- {
		index += int(d.number(MaxEntries))
		want.Entries = append(want.Entries, index)
	}
	if !d.done() {
		return Want{}, malformed("the choice of files cannot be read")
	}
	return want, nil
}
