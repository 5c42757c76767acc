// Package buckets is a node's side of a task's buckets: it copies them, mounts them through rclone,
// and keeps a managed task's checkpoints in one.
package buckets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agent/saves"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// A bucket that has served an earlier attempt is waited for longer than one that this site may have no way to.
	firstPatience = time.Minute
	laterPatience = 30 * time.Minute
	reportEvery   = 15 * time.Second
	// closeWait is how long a cluster that is ending waits for what was written to its mounts.
	closeWait = 10 * time.Second
)

// Node holds what lasts beyond one stage.
type Node struct {
	config    agentapi.Config
	home      home.Home
	launcher  *proc.Launcher
	supersede func()

	mu     sync.Mutex
	mounts map[string]*mount     // by destination
	savers map[int]*saves.Keeper // by job
	closed bool
}

// New returns a node with nothing mounted. It calls supersede on finding a later attempt in a bucket.
func New(config agentapi.Config, h home.Home, launcher *proc.Launcher, supersede func()) *Node {
	return &Node{config: config, home: h, launcher: launcher, supersede: supersede, mounts: map[string]*mount{}, savers: map[int]*saves.Keeper{}}
}

// Do carries out [agentapi.StageFetch] or [agentapi.StageFlush].
func (n *Node) Do(ctx context.Context, spec agentapi.RankSpec, log io.Writer) error {
	if spec.ID.Stage == agentapi.StageFlush {
		return n.flush(ctx, spec.ID.Job, log)
	}
	options := bucket.Options{Patience: firstPatience}
	if spec.Attempt != nil && spec.Attempt.Attempt > 1 {
		options.Patience = laterPatience
	}
	for _, m := range spec.Buckets.Mounts {
		bring, c := n.mount, bucket.Open(m.BucketAccess, options)
		if m.Mode == domain.ModeCopy {
			bring = n.copy
		}
		err := bring(ctx, c, m, log)
		if c.Close(); errors.Is(err, bucket.ErrUnreachable) {
			return fmt.Errorf("%w; if the nodes have no way to it, use mode: COPY and launch with --env ALOFT_COPY_VIA_SERVER=1", err)
		} else if err != nil {
			return err
		}
	}
	if where := spec.Buckets.Checkpoints; where != nil && spec.Attempt != nil {
		return n.restore(ctx, spec.ID.Job, bucket.Open(where.BucketAccess, options), *where, *spec.Attempt, log)
	}
	return nil
}

func (n *Node) copy(ctx context.Context, c *bucket.Client, m agentapi.BucketMount, log io.Writer) error {
	one, err := c.Find(ctx)
	if err != nil {
		return err
	}
	var d bucket.Download
	start, done := time.Now(), make(chan error, 1)
	// Nodes that share a home take turns, and all but the first find the files there.
	go func() {
		done <- n.home.Place(ctx, m.Dest, one == nil, func(path string) error { return d.Run(ctx, c, one, path) })
	}()
	for {
		select {
		case <-time.After(reportEvery):
			fmt.Fprintf(log, "copying %s: %s so far\n", m.BucketPath, &d)
		case err := <-done:
			if err == nil {
				fmt.Fprintf(log, "copied %s to %s: %s (%.1fs)\n", m.BucketPath, m.Dest, &d, time.Since(start).Seconds())
			}
			return err
		}
	}
}

// restore fills the checkpoint folder, unless another node does so on the same disk.
func (n *Node) restore(ctx context.Context, job int, c *bucket.Client, where agentapi.CheckpointBucket, id agentapi.AttemptID, log io.Writer) error {
	folder := lasting.Open(n.config, id)
	if chosen, err := folder.ClaimSaving(); err != nil || !chosen {
		return err
	}
	k := saves.New(c, folder, id, n.config.Rank, where.Every)
	if err := k.Restore(ctx, where.Earlier, log); errors.Is(err, lasting.ErrSuperseded) {
		n.supersede()
		return err
	} else if err != nil {
		return fmt.Errorf("cannot restore $ALOFT_CHECKPOINT_DIR: %w", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.savers[job] = k
	return nil
}

// Begin starts to save a job's checkpoints. It is for when a script starts, by which time every node has restored them.
func (n *Node) Begin(job int, warn func(error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if k := n.savers[job]; k != nil && !n.closed {
		k.Start(n.supersede, warn)
	}
}

// Hurry saves a job's checkpoints as soon as they appear from now on, since the node may go before its task has exited.
func (n *Node) Hurry(job int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if k := n.savers[job]; k != nil {
		k.Hurry()
	}
}

// flush saves a job's checkpoints for the last time, and waits until the buckets have what was written to the mounts.
func (n *Node) flush(ctx context.Context, job int, log io.Writer) (err error) {
	n.mu.Lock()
	k, mounts := n.savers[job], n.mounted()
	delete(n.savers, job)
	n.mu.Unlock()
	if k != nil {
		k.Finish(ctx, log)
	}
	for _, m := range mounts {
		err = errors.Join(err, m.flush(ctx, log))
	}
	return err
}

// Close stops saving, and flushes and removes the mounts. It is for when no process of a task is left.
func (n *Node) Close() {
	n.mu.Lock()
	n.closed = true
	for _, k := range n.savers {
		k.Stop()
	}
	mounts := n.mounted()
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	var ends sync.WaitGroup
	for _, m := range mounts {
		ends.Go(func() {
			_ = m.flush(ctx, io.Discard) // each job has had its own flush, and nobody is left to tell
			m.remove()
		})
	}
	ends.Wait()
}

// mounted is called under mu.
func (n *Node) mounted() (mounts []*mount) {
	for _, m := range n.mounts {
		mounts = append(mounts, m)
	}
	return mounts
}
