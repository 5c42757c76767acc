// Package uploads keeps the files that users send to the server.
package uploads

import (
	"context"
	"errors"
	"io"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/filesync"
)

type Limits struct{ MaxBytes int64 }
type Store struct{}
type Stored struct{ Tree *filesync.Tree }

func New(b *blobs.Dir, index Index, limits Limits) *Store { return &Store{} }
func (s *Store) Plan(ctx context.Context, owner string, tree *filesync.Tree) (filesync.Want, error) {
	return filesync.Want{}, errors.ErrUnsupported
}
func (s *Store) Receive(ctx context.Context, owner string, tree *filesync.Tree, want filesync.Want, contents io.Reader) (string, error) {
	return "", errors.ErrUnsupported
}
func (s *Store) Has(ctx context.Context, owner, id string) (bool, error) {
	return false, errors.ErrUnsupported
}
func (s *Store) Open(ctx context.Context, owner, id string) (*Stored, error) {
	return nil, errors.ErrUnsupported
}
func (s *Store) Snapshot(ctx context.Context, owner, serverPath string) (string, error) {
	return "", errors.ErrUnsupported
}
func (s *Store) PutChunk(ctx context.Context, owner, uploadID string, index, total int, r io.Reader) (missing []string, err error) {
	return nil, errors.ErrUnsupported
}
func (s *Store) FindZipped(ctx context.Context, owner, clientPath string) (string, error) {
	return "", errors.ErrUnsupported
}
func (s *Stored) WriteContents(w io.Writer, want filesync.Want, progress func(n int64)) error {
	return errors.ErrUnsupported
}
