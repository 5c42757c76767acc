package saves

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/bucket"
)

// Restore records the attempt in the bucket, and makes the folder what was last saved, unless it holds something newer.
// Of the job's first earlier tasks, it also restores those that this disk has no folder for.
func (k *Keeper) Restore(ctx context.Context, earlier int, log io.Writer) error {
	if err := k.announce(ctx); err != nil {
		return err
	}
	for task := range earlier {
		if err := k.inherit(ctx, task); err != nil {
			return err
		}
	}
	found, authors, err := k.latest(ctx)
	if err != nil {
		return err
	}
	k.given, k.saved, k.uploaded = found, found, maps.Clone(found)
	var holder author
	if left, _ := os.ReadDir(k.folder.Checkpoints()); len(left) > 0 { // or it may have been purged, and the next save would empty the bucket
		holder.attempt, holder.node = k.folder.Holder()
	}
	switch {
	case len(authors) == 0:
		err = os.MkdirAll(k.folder.Checkpoints(), 0o700)
	case holder.attempt > authors[0].attempt || len(authors) == 1 && holder == authors[0]:
		fmt.Fprintf(log, "$ALOFT_CHECKPOINT_DIR is as attempt %d left it on this disk\n", holder.attempt)
		err = os.MkdirAll(k.folder.Checkpoints(), 0o700)
	default:
		if err = k.folder.Unhold(); err == nil {
			err = k.fetch(ctx, found, k.folder.Checkpoints())
		}
		if err == nil {
			fmt.Fprintf(log, "restored $ALOFT_CHECKPOINT_DIR from %s, as attempt %d saved it\n", k.BucketPath, authors[0].attempt)
		}
	}
	if err != nil {
		return err
	}
	return k.folder.Hold(k.me.node)
}

func (k *Keeper) inherit(ctx context.Context, task int) error {
	dir := filepath.Join(filepath.Dir(k.folder.Checkpoints()), strconv.Itoa(task))
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	theirs := shelfOf(k.Client, k.id.Key, task)
	found, authors, err := theirs.latest(ctx)
	if err != nil || len(authors) == 0 {
		return err
	}
	if err := theirs.fetch(ctx, found, dir+".partial"); err != nil {
		return err
	}
	return os.Rename(dir+".partial", dir)
}

// fetch makes dir hold want and nothing else.
func (s shelf) fetch(ctx context.Context, want listing, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	have, err := scan(root)
	if err != nil {
		return err
	}
	for path, e := range have {
		if !e.like(want[path]) {
			if err := root.RemoveAll(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	files, filesCtx := errgroup.WithContext(ctx)
	files.SetLimit(filesAtOnce)
	for path, e := range want {
		if !have[path].like(e) {
			files.Go(func() error { return s.place(filesCtx, root, e) })
		}
	}
	return cmp.Or(files.Wait(), ctx.Err())
}

func (s shelf) place(ctx context.Context, root *os.Root, e entry) error {
	switch e.Mode.Type() {
	case fs.ModeDir:
		return root.MkdirAll(e.Path, 0o755)
	case fs.ModeSymlink:
		return cmp.Or(root.MkdirAll(filepath.Dir(e.Path), 0o755), root.Symlink(e.Link, e.Path))
	}
	return bucket.Replace(root, e.Path, time.Unix(0, e.Modified), func(f *os.File) error {
		if err := s.Get(ctx, bucket.Object{Key: s.prefix + "data/" + e.Data, Size: e.Size}, f); err != nil {
			return err
		}
		if hash, err := hashOf(f, e.Size); err != nil {
			return err
		} else if hash != e.Hash {
			return fmt.Errorf("the bucket's copy of %s is damaged; remove %s from it to start afresh", e.Path, s.prefix)
		}
		return f.Chmod(e.Mode.Perm())
	})
}

func hashOf(f *os.File, size int64) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(f, 0, size))
	return hex.EncodeToString(sum.Sum(nil)), err
}
