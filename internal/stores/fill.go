package stores

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/uploads"
)

const filesAtOnce = 16

// fill uploads those files of a source that the bucket lacks. A folder's go under its name if it is listed, and else at the top.
func (k *Keeper) fill(ctx context.Context, c *bucket.Client, u Use, source string, listed bool) error {
	stored, err := k.Uploads.Open(ctx, u.Owner.ID, u.Spec.Uploads[source])
	if err != nil {
		return err
	}
	top := c.Key
	if name := path.Base(source); (listed || stored.Tree.IsFile()) && domain.PlainPath(name) && name != "~" {
		top = path.Join(top, name)
	}
	start := progress.Phase(ctx, "Uploading %s to %s", source, c.BucketPath)
	var files, bytes atomic.Int64
	var links int
	puts, putCtx := errgroup.WithContext(ctx)
	puts.SetLimit(filesAtOnce)
	for i, e := range stored.Tree.Entries() {
		key := path.Join(top, e.Path)
		if e.Kind == filesync.Symlink {
			links++
		}
		if e.Kind != filesync.File || key == domain.StoreMarker || putCtx.Err() != nil {
			continue
		}
		puts.Go(func() error {
			if have, err := c.Stat(putCtx, key); err == nil && have.Hash == e.Hash.String() && have.Size == e.Size {
				return nil
			}
			files.Add(1)
			bytes.Add(e.Size)
			return k.put(putCtx, c, key, stored, i)
		})
	}
	if err := cmp.Or(puts.Wait(), ctx.Err()); err != nil {
		return err
	}
	if links > 0 {
		progress.Warn(ctx, "Left out %s of %s, since a bucket holds only files", english.Plural(links, "symbolic link", ""), source)
	}
	progress.Done(ctx, start, "Uploaded %s to %s: %s, %s", source, c.BucketPath, english.Plural(int(files.Load()), "new file", ""), humanize.IBytes(uint64(bytes.Load())))
	return nil
}

// put goes through a scratch file, from which a piece can be sent again.
func (k *Keeper) put(ctx context.Context, c *bucket.Client, key string, stored *uploads.Stored, i int) error {
	f, err := os.CreateTemp(k.TempDir, "object-")
	if err != nil {
		return err
	}
	defer f.Close()
	if err := os.Remove(f.Name()); err != nil {
		return err
	}
	var want filesync.Want
	want.Add(stored.Tree, i)
	if err := stored.WriteContents(f, want, nil); err != nil {
		return err
	}
	return c.Put(ctx, key, io.NewSectionReader(f, 0, want.Bytes), stored.Tree.Entries()[i].Hash.String())
}
