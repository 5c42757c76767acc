package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/aloft-run/aloft/internal/domain"
)

// Download is one copy of a client's path to a disk. Its counts may be read while it runs.
type Download struct {
	// MaxBytes, unless 0, is the most that the objects may hold together.
	MaxBytes int64

	files, fetched, bytes, seen atomic.Int64
}

func (d *Download) String() string {
	return fmt.Sprintf("%d of %d files, %s", d.fetched.Load(), d.files.Load(), humanize.IBytes(uint64(d.bytes.Load())))
}

// Run copies to dest the object that [Client.Find] has returned or, given nil, all that is beneath the client's path.
// It skips the files that are already as it would make them, removes nothing, and writes nothing outside dest.
func (d *Download) Run(ctx context.Context, c *Client, one *Object, dest string) error {
	folder := dest
	if one != nil {
		folder = filepath.Dir(dest)
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if one != nil {
		return d.file(ctx, c, *one, root, filepath.Base(dest))
	}
	return c.Each(ctx, c.Prefix(), func(ctx context.Context, o Object) error {
		name, beneath := strings.CutPrefix(o.Key, c.Prefix())
		name, isFolder := strings.CutSuffix(name, "/")
		switch {
		case o.Key == c.Prefix() || o.Key == domain.StoreMarker:
			return nil
		case !beneath || !domain.PlainPath(name):
			return domain.Errorf(domain.ErrInvalid, "%s has the key %.200q, which is no path inside the destination; remove that object, or copy a prefix without it", c.BucketPath, o.Key)
		case isFolder:
			return root.MkdirAll(name, 0o755)
		}
		return d.file(ctx, c, o, root, name)
	})
}

func (d *Download) file(ctx context.Context, c *Client, o Object, root *os.Root, name string) error {
	d.files.Add(1)
	if seen := d.seen.Add(max(o.Size, 0)); d.MaxBytes > 0 && (seen > d.MaxBytes || o.Size > d.MaxBytes) {
		return domain.Errorf(domain.ErrTooLarge, "%s holds over %s, the most that may pass through the server; copy a smaller prefix, or let the nodes fetch it",
			c.BucketPath, humanize.IBytes(uint64(d.MaxBytes)))
	}
	// Objects have times in whole seconds. The fraction tells two versions of one second apart, on disks that keep it.
	second := o.LastModified.Truncate(time.Second)
	stamp := second.Add(time.Duration(1+crc32.ChecksumIEEE([]byte(o.ETag))%999_999) * time.Microsecond)
	if have, err := root.Lstat(name); err == nil && have.Mode().IsRegular() && have.Size() == o.Size && (have.ModTime().Equal(stamp) || have.ModTime().Equal(second)) {
		return nil
	}
	if err := Replace(root, name, stamp, func(f *os.File) error { return c.Get(ctx, o, f) }); err != nil {
		return err
	}
	d.fetched.Add(1)
	d.bytes.Add(o.Size)
	return nil
}

// Replace gives a file its new content in one step, once fill has written all of it.
func Replace(root *os.Root, name string, modified time.Time, fill func(*os.File) error) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	partial := path.Join(path.Dir(name), ".aloft-part-"+rand.Text())
	f, err := root.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(f), f.Close()); err == nil {
		err = root.Chtimes(partial, time.Time{}, modified)
	}
	if err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		_ = root.Remove(partial)
	}
	return err
}
