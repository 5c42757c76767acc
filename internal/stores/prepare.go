package stores

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

const markerText = "Aloft made this bucket, and deletes it only while this object is as it was.\n"

// Use is a task that is about to run.
type Use struct {
	Owner     domain.User
	Workspace string
	Command   string
	TaskID    string
	ClusterID string // empty for a managed job
	Spec      *store.Spec
}

// Check makes sure that the buckets which a task gives by URL are there and open to it.
// One that the server cannot reach draws only a warning, since the nodes may.
func (k *Keeper) Check(ctx context.Context, u Use) error {
	t := &u.Spec.Task
	try := func(field string, p domain.BucketPath, needed bool, do func(*bucket.Client) error) error {
		c := k.open(u.Owner, u.Spec.Access(p), checkPatience)
		defer c.Close()
		err := do(c)
		if errors.Is(err, bucket.ErrUnreachable) && !needed {
			progress.Warn(ctx, "%s is not checked, and is left to the nodes: the server %v", field, err)
			return nil
		}
		return blame(ctx, field, err)
	}
	for _, m := range t.Mounts {
		if m.Bucket == nil || m.Bucket.Named() {
			continue
		}
		p, err := m.Bucket.Path()
		if err == nil {
			copied := m.Bucket.Mode == domain.ModeCopy
			err = try("file_mounts."+m.Dest, p, copied && t.CopiesViaServer(), func(c *bucket.Client) error { return checkSource(ctx, c, copied) })
		}
		if err != nil {
			return err
		}
	}
	p, _, err := t.Checkpoints()
	if p == nil || u.ClusterID != "" {
		return err
	}
	return try("The bucket for checkpoints", *p, false, func(c *bucket.Client) error { return checkWritable(ctx, c) })
}

func checkSource(ctx context.Context, c *bucket.Client, copied bool) error {
	if copied {
		_, err := c.Find(ctx)
		return err
	}
	some, err := c.Any(ctx, c.Prefix()) // a mount may begin empty
	if err != nil || some || c.Key == "" {
		return err
	}
	if o, err := c.Stat(ctx, c.Key); err == nil && o.Size > 0 {
		return domain.Errorf(domain.ErrInvalid, "%s is one object, which cannot be mounted; use mode: COPY", c.BucketPath)
	}
	return nil
}

// checkWritable lists first, since some servers make a bucket that is written to.
func checkWritable(ctx context.Context, c *bucket.Client) error {
	probe := c.Prefix() + ".aloft-probe-" + rand.Text()
	if _, err := c.Any(ctx, c.Prefix()); err != nil {
		return err
	}
	if err := c.Write(ctx, probe, nil); err != nil {
		return err
	}
	return c.Delete(ctx, probe)
}

// blame makes a bucket's failure the end of a launch, and the task's fault. Aloft's own failures are left to be retried.
func blame(ctx context.Context, field string, err error) error {
	if ctx.Err() != nil || domain.KindOf(err) == "" && !errors.Is(err, bucket.ErrUnreachable) {
		return err
	} else if domain.KindOf(err) == "" {
		return domain.Errorf(domain.ErrInvalid, "%s: the server %v; check the endpoint, and that the service is up", field, err)
	}
	return domain.Errorf(domain.ErrInvalid, "%s: %v", field, err)
}

// Provide makes the task's named stores where they are missing, and uploads their sources, once for the task.
func (k *Keeper) Provide(ctx context.Context, u Use) error {
	for _, m := range u.Spec.Task.Mounts {
		if m.Bucket != nil && m.Bucket.Named() {
			if err := k.provide(ctx, u, m.Bucket); err != nil {
				return blame(ctx, "file_mounts."+m.Dest, err)
			}
		}
	}
	return nil
}

// Provided reports whether the task's named stores are all ready for it.
func (k *Keeper) Provided(ctx context.Context, u Use) (bool, error) {
	for _, m := range u.Spec.Task.Mounts {
		if m.Bucket != nil && m.Bucket.Named() {
			if serves, err := k.Store.StoreServes(ctx, m.Bucket.Name, u.TaskID); err != nil || !serves {
				return false, err
			}
		}
	}
	return true, nil
}

func (k *Keeper) provide(ctx context.Context, u Use, b *task.Bucket) error {
	p, err := b.Path()
	if err != nil {
		return err
	}
	done, err := k.turn(ctx, u.Owner.ID, b.Name)
	if err != nil {
		return err
	}
	defer done()
	probe := k.open(u.Owner, u.Spec.Access(p), checkPatience)
	defer probe.Close()
	_, err = probe.Any(ctx, p.Prefix())
	missing := bucket.IsMissing(err)
	if err != nil && (!missing || b.Mode == domain.ModeCopy && len(b.Sources) == 0) { // a new bucket would have nothing to copy
		return err
	}
	c := k.open(u.Owner, probe.BucketAccess, workPatience)
	defer c.Close()
	n, err := k.Store.UseStore(ctx, domain.NamedStore{
		Owner: u.Owner.ID, Workspace: u.Workspace, Name: b.Name, Store: p.Store, Endpoint: c.Endpoint(), Persistent: b.Persistent, LastUse: u.Command,
	}, c.Account, u.TaskID, u.ClusterID)
	if err == nil && missing {
		err = k.create(ctx, c, &n)
	}
	if err != nil {
		return err
	}
	n.Ready = false
	if err := k.Store.NoteStore(ctx, n); err != nil {
		return err
	}
	for _, source := range b.Sources {
		if err := k.fill(ctx, c, u, source, len(b.Sources) > 1 || b.ListOfOne); err != nil {
			return err
		}
	}
	n.Ready = true
	return k.Store.NoteStore(ctx, n)
}

// create makes a store's bucket and marks it. A crash in between leaves one that counts as someone else's.
func (k *Keeper) create(ctx context.Context, c *bucket.Client, n *domain.NamedStore) error {
	start := progress.Phase(ctx, "Creating the bucket %s", n.Name)
	err := c.CreateBucket(ctx)
	if domain.KindOf(err) != "" && !n.Ready && n.MarkedAt.IsZero() {
		return errors.Join(err, k.Store.ForgetStore(ctx, n.ID))
	} else if err != nil {
		return err
	}
	// Amazon also answers with success if the same account has made the bucket just before.
	if used, err := c.Any(ctx, ""); err != nil || used {
		return err
	}
	if err := c.Put(ctx, domain.StoreMarker, io.NewSectionReader(strings.NewReader(markerText), 0, int64(len(markerText))), n.ID); err != nil {
		return err
	}
	marker, err := c.Stat(ctx, domain.StoreMarker)
	if n.MarkedAt = marker.LastModified; err == nil {
		progress.Done(ctx, start, "Created the bucket %s", n.Name)
	}
	return err
}

// Fetch copies a bucket to the server, for nodes that have no way to it, and returns it as an upload.
func (k *Keeper) Fetch(ctx context.Context, user domain.User, access domain.BucketAccess) (string, error) {
	start := progress.Phase(ctx, "Fetching %s", access.BucketPath)
	scratch, err := os.MkdirTemp(k.TempDir, "bucket-")
	if err != nil {
		return "", err
	}
	defer func() { _ = filesync.RemoveAll(scratch) }() // the next start clears what is left
	c := k.open(user, access, workPatience)
	defer c.Close()
	dest, d := filepath.Join(scratch, "files"), bucket.Download{MaxBytes: k.MaxBytes}
	one, err := c.Find(ctx)
	if err == nil {
		err = d.Run(ctx, c, one, dest)
	}
	if err != nil && !errors.Is(err, bucket.ErrUnreachable) && ctx.Err() == nil {
		return "", domain.Errorf(domain.ErrInvalid, "%v", err)
	} else if err != nil {
		return "", err
	}
	progress.Done(ctx, start, "Fetched %s: %s", access.BucketPath, &d)
	return k.Uploads.Snapshot(ctx, user.ID, dest)
}
