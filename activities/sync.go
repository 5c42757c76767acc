package activities

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/gitsource"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	workdirDest = "~/sky_workdir"
	nodesAtOnce = 16
)

// mount is a tree of files to put on every node.
type mount struct {
	dest   string
	source string               // as the task spells it
	repo   *task.Workdir        // in place of source
	bucket *domain.BucketAccess // likewise
}

func mountsOf(t *task.Task, workdirOnly bool) []mount {
	var mounts []mount
	if w := t.Workdir; w != nil && w.URL != "" {
		mounts = append(mounts, mount{dest: workdirDest, repo: w})
	} else if w != nil {
		mounts = append(mounts, mount{dest: workdirDest, source: w.Path})
	}
	if !workdirOnly {
		for _, m := range t.Mounts {
			if m.Bucket == nil {
				mounts = append(mounts, mount{dest: m.Dest, source: m.Source})
			}
		}
	}
	return mounts
}

// syncNodes brings each mount up to date on each node of a running allocation.
func (a *Activities) syncNodes(ctx context.Context, w *work, mounts []mount, held domain.Allocation) error {
	return a.sync(ctx, w, mounts, held.Placement.Nodes, func(ctx context.Context, rank int) (infra.Disk, error) {
		return a.Fleet.Agent(ctx, held, rank)
	})
}

// sync brings each mount up to date on each of count disks.
func (a *Activities) sync(ctx context.Context, w *work, mounts []mount, count int, open func(context.Context, int) (infra.Disk, error)) (err error) {
	if len(mounts) > 0 {
		defer func(start time.Time) { metrics.PhaseSync.Ended(kindOf(w.cluster), start, err) }(time.Now())
	}
	for _, m := range mounts {
		id := w.spec.Uploads[m.source]
		if m.repo != nil {
			id, err = a.clone(ctx, w, m.repo)
		} else if m.bucket != nil {
			id, err = a.Buckets.Fetch(ctx, w.Owner, *m.bucket)
		}
		if err != nil {
			return err
		}
		start := progress.Phase(ctx, "Syncing %s", m.dest)
		stored, err := a.Uploads.Open(ctx, w.Owner.ID, id)
		if err != nil {
			return err
		}
		var files, bytes atomic.Int64
		sends, sendCtx := errgroup.WithContext(ctx)
		sends.SetLimit(nodesAtOnce)
		for rank := range count {
			sends.Go(func() error {
				to, err := open(sendCtx, rank)
				if err != nil {
					return err
				}
				sent, err := to.Sync(sendCtx, m.dest, stored.Tree, func(w io.Writer, want filesync.Want) error {
					return stored.WriteContents(w, want, nil)
				})
				files.Add(int64(sent.Files))
				bytes.Add(sent.Bytes)
				return err
			})
		}
		if err := sends.Wait(); domain.KindOf(err) == domain.ErrNotUp {
			return passing(err) // the watcher is about to see the end
		} else if err != nil {
			return err
		}
		summary := "nothing had changed"
		if files.Load() > 0 {
			summary = fmt.Sprintf("%s, %s", english.Plural(int(files.Load()), "file", ""), humanize.IBytes(uint64(bytes.Load())))
		}
		if files.Load() > 0 && count > 1 {
			summary += fmt.Sprintf(" over %d nodes", count)
		}
		progress.Done(ctx, start, "Synced %s: %s", m.dest, summary)
	}
	return nil
}

// clone checks a repository out on the server, since nodes may have neither git nor a way to it, and returns it as an upload.
func (a *Activities) clone(ctx context.Context, w *work, repo *task.Workdir) (string, error) {
	start := progress.Phase(ctx, "Fetching the workdir with git")
	scratch, err := os.MkdirTemp(a.TempDir, "git-")
	if err != nil {
		return "", err
	}
	defer func() { _ = filesync.RemoveAll(scratch) }() // the next start clears what is left
	dir := filepath.Join(scratch, "workdir")
	commit, err := gitsource.Checkout(ctx, gitsource.Repo{
		URL: repo.URL, Ref: repo.Ref, Token: w.spec.GitToken, SSHKey: w.spec.GitSSHKey,
		AllowLocal: w.Owner.Role == domain.RoleAdmin, HostKeys: a.Store,
	}, dir)
	if err != nil {
		return "", err
	}
	id, err := a.Uploads.Snapshot(ctx, w.Owner.ID, dir)
	if err == nil {
		progress.Done(ctx, start, "Fetched commit %.12s", commit)
	}
	return id, err
}
