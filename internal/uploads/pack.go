package uploads

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

// packBlocks is how many blocks are held while small files are picked out of packs.
const packBlocks = 16

// planPack lays out the pack key, which takes the needed contents out of those
// that are sent. It returns the pack's bytes, and the objects in it.
func planPack(key string, tree *filesync.Tree, sent, needed filesync.Want, contents io.Reader) (io.Reader, []domain.Object, error) {
	entries := tree.Entries()
	missing := make(map[filesync.Hash]bool, len(needed.Entries))
	for _, i := range needed.Entries {
		missing[entries[i].Hash] = true
	}
	pack := &packReader{contents: bufio.NewReaderSize(io.LimitReader(contents, sent.Bytes), bufferSize)}
	var objects []domain.Object
	var offset int64
	for _, i := range sent.Entries {
		e := &entries[i]
		pack.parts = append(pack.parts, packPart{entry: e, keep: missing[e.Hash]})
		if missing[e.Hash] {
			delete(missing, e.Hash)
			objects = append(objects, domain.Object{Hash: e.Hash.String(), Pack: key, Offset: offset, Size: e.Size})
			offset += e.Size
		}
	}
	if len(missing) > 0 {
		return nil, nil, domain.Errorf(domain.ErrInvalid,
			"the upload leaves out %d files that the server does not have; run the command again", len(missing))
	}
	return pack, objects, nil
}

type packPart struct {
	entry *filesync.Entry
	keep  bool
}

// packReader checks every file in contents, and yields those to keep.
type packReader struct {
	contents io.Reader
	parts    []packPart // those not yet begun
	current  io.Reader  // nil between files
}

func (p *packReader) Read(b []byte) (int, error) {
	for {
		if p.current != nil {
			if n, err := p.current.Read(b); !errors.Is(err, io.EOF) {
				return n, err
			}
		}
		if len(p.parts) == 0 {
			return 0, io.EOF
		}
		part := p.parts[0]
		p.parts, p.current = p.parts[1:], part.entry.Content(p.contents)
		if !part.keep {
			if _, err := io.Copy(io.Discard, p.current); err != nil {
				return 0, err
			}
		}
	}
}

// Stored is an upload, ready to be sent to nodes, several at once if need be.
type Stored struct {
	Tree *filesync.Tree

	ctx   context.Context
	store *Store
	owner string
}

// Open reads an upload's tree. ctx also governs the result's WriteContents.
func (s *Store) Open(ctx context.Context, owner, id string) (*Stored, error) {
	key, has, err := s.index.UseUpload(ctx, owner, id)
	if err != nil {
		return nil, err
	}
	if !has {
		return nil, domain.Errorf(domain.ErrNotFound, "the server has no upload %.80q; run the command again to upload the files", id)
	}
	r, err := s.blobs.Get(ctx, cmp.Or(key, blobKey("trees", owner, id)), 0, -1)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	tree, err := filesync.DecodeTree(r)
	if err != nil {
		return nil, err
	}
	return &Stored{Tree: tree, ctx: ctx, store: s, owner: owner}, nil
}

// WriteContents implements [filesync.Sender].
func (s *Stored) WriteContents(w io.Writer, want filesync.Want, progress func(n int64)) error {
	if err := want.Check(s.Tree); err != nil {
		return err
	}
	spans, err := s.spans(want)
	if err != nil {
		return err
	}
	out := filesync.NewContentsWriter(w, progress)
	packs := blockCache{ctx: s.ctx, blobs: s.store.blobs, most: packBlocks}
	defer packs.close()
	for _, span := range spans {
		if len(spans) == 1 || span.Size >= blockSize {
			err = s.copySpan(out, span)
		} else {
			err = packs.copy(out, span.Pack, span.Offset, span.Size)
		}
		if errors.Is(err, io.EOF) {
			return domain.Errorf(domain.ErrInternal, "the server's blob %s is damaged; restore it from a backup", span.Pack)
		}
		if err != nil {
			return fmt.Errorf("sending files: %w", err)
		}
	}
	return out.Flush()
}

func (s *Stored) copySpan(w io.Writer, span domain.Object) error {
	r, err := s.store.blobs.Get(s.ctx, span.Pack, span.Offset, span.Size)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.CopyN(w, r, span.Size)
	return err
}

// spans returns the stretches of packs that make up the wanted contents. Files
// that arrived together are read together.
func (s *Stored) spans(want filesync.Want) ([]domain.Object, error) {
	var entries []filesync.Entry
	for _, i := range want.Entries {
		if e := s.Tree.Entries()[i]; e.Size > 0 {
			entries = append(entries, e)
		}
	}
	objects, err := s.store.locate(s.ctx, s.owner, entries)
	if err != nil {
		return nil, err
	}
	var spans []domain.Object
	for _, e := range entries {
		object, ok := objects[e.Hash.String()]
		if !ok {
			return nil, domain.Errorf(domain.ErrNotFound, "the server no longer has the content of %q; launch the task again to upload it", e.Path)
		}
		if n := len(spans) - 1; n >= 0 && spans[n].Pack == object.Pack && spans[n].Offset+spans[n].Size == object.Offset {
			spans[n].Size += object.Size
		} else {
			spans = append(spans, object)
		}
	}
	return spans, nil
}
