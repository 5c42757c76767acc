// Package filesync carries trees of files from client to server to node.
package filesync

import (
	"context"
	"errors"
	"io"
)

// Tree lists a folder or a single file.
type Tree struct{}

// Want names the entries whose contents a receiver lacks. It is JSON-able.
type Want struct {
	Entries []int `json:"entries,omitempty"`
	Bytes   int64 `json:"bytes"`
}

// ScanOptions adjusts Scan.
type ScanOptions struct {
	CacheDir string // "" keeps no hash cache
	Skip     string // a folder to leave out
	MaxBytes int64  // 0 is no limit
}

// Source is a scanned folder or file.
type Source struct {
	Tree     *Tree
	Warnings []string
}

// Target is a place on a node.
type Target struct{ Dest, StateDir string }

func (t *Tree) Encode(w io.Writer) error { return errors.ErrUnsupported }
func (t *Tree) ID() string               { return "" }
func (t *Tree) Size() int64              { return 0 }
func (t *Tree) IsFile() bool             { return false }

// DecodeTree reads exactly what Encode wrote. That is also the body of a plan request.
func DecodeTree(r io.Reader) (*Tree, error) { return nil, errors.ErrUnsupported }

// Encode writes the body of a plan reply.
func (w Want) Encode(out io.Writer) error { return errors.ErrUnsupported }

// DecodeWant reads exactly what Want.Encode wrote.
func DecodeWant(r io.Reader) (Want, error) { return Want{}, errors.ErrUnsupported }

// Sender is a *Source or an *uploads.Stored.
type Sender interface {
	WriteContents(w io.Writer, want Want, progress func(n int64)) error
}

// WriteTransfer writes tree, want and contents. progress (may be nil) gets the count of bytes just written.
func WriteTransfer(w io.Writer, tree *Tree, want Want, from Sender, progress func(n int64)) error {
	return errors.ErrUnsupported
}

// ReadTransfer reads tree and want, and leaves r at the contents.
func ReadTransfer(r io.Reader) (*Tree, Want, error) { return nil, Want{}, errors.ErrUnsupported }

func Scan(ctx context.Context, root string, opts ScanOptions) (*Source, error) {
	return nil, errors.ErrUnsupported
}
func (s *Source) WriteContents(w io.Writer, want Want, progress func(n int64)) error {
	return errors.ErrUnsupported
}
func (t Target) Plan(tree *Tree) (Want, error)                         { return Want{}, errors.ErrUnsupported }
func (t Target) Apply(tree *Tree, want Want, contents io.Reader) error { return errors.ErrUnsupported }
func RemoveAll(path string) error                                      { return errors.ErrUnsupported }
