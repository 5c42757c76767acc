package buckets

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	glanceEvery = 50 * time.Millisecond
	mountWait   = 2 * time.Minute
)

// mount is a running rclone. The bucket is mounted in a temporary folder, and its destination is a link to that:
// what deletes a cluster's home follows no link, and so can never delete the bucket's objects with it.
type mount struct {
	agentapi.BucketMount
	tools
	dir     string // holds the mount point, the cache and rclone's socket
	link    string
	process *proc.Process
	output  lastWords
}

func (m *mount) point() string { return filepath.Join(m.dir, "files") }

func (n *Node) mount(ctx context.Context, c *bucket.Client, spec agentapi.BucketMount, log io.Writer) error {
	n.mu.Lock()
	old := n.mounts[spec.Dest]
	n.mu.Unlock()
	if old != nil && old.BucketMount == spec && old.running() {
		return nil
	}
	found, err := findTools(n.home)
	if err != nil {
		return fmt.Errorf("cannot mount %s: %w; use mode: COPY, which needs nothing on the node", spec.BucketPath, err)
	}
	// rclone would mount what it cannot reach. This also finds the region.
	if _, err := c.Any(ctx, c.Prefix()); err != nil {
		return err
	}
	if old != nil {
		if err := old.flush(ctx, log); err != nil && old.running() {
			return err
		}
		old.remove()
		n.mu.Lock()
		delete(n.mounts, spec.Dest)
		n.mu.Unlock()
	}
	// Nodes that share a home share the link, and so must agree on its target. Other users cannot guess it.
	name := hmac.New(sha256.New, n.config.Seed)
	fmt.Fprintf(name, "mount\x00%s\x00%s", n.home.Dir, spec.Dest)
	m := &mount{BucketMount: spec, tools: found, dir: filepath.Join(os.TempDir(), home.MountPrefix+hex.EncodeToString(name.Sum(nil)[:8]))}
	err = n.home.PlaceMount(ctx, spec.Dest, func(path string) error {
		if m.link = path; !home.Attached(m.point()) { // or a node that shares this one's temporary folder has mounted it
			if err := m.start(ctx, n.launcher, c, n.home.Environ("/")); err != nil {
				return err
			}
		}
		return m.place()
	})
	if m.process == nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil || n.closed {
		m.remove()
		return err
	}
	n.mounts[spec.Dest] = m
	fmt.Fprintf(log, "mounted %s at %s\n", spec.BucketPath, spec.Dest)
	return nil
}

func (m *mount) start(ctx context.Context, launcher *proc.Launcher, c *bucket.Client, env []string) error {
	m.detach() // what a crash has left
	if err := os.MkdirAll(m.point(), 0o700); err != nil {
		return err
	}
	if info, err := os.Lstat(m.dir); err != nil || info.Mode() != fs.ModeDir|0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return fmt.Errorf("%s is someone else's; take the cluster down, and launch it again", m.dir)
	}
	command, err := m.command(c, env)
	if err != nil {
		return err
	}
	if m.process, err = launcher.Start(command, &m.output, nil); err != nil {
		return err
	}
	for start := time.Now(); !home.Attached(m.point()); time.Sleep(glanceEvery) {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if !m.running() || time.Since(start) > mountWait {
			return fmt.Errorf("rclone could not mount %s (%s); use mode: COPY, which needs nothing on the node", m.BucketPath, &m.output)
		}
	}
	return nil
}

// place makes the destination a link to the mount, unless that would hide or remove someone's files.
func (m *mount) place() error {
	target, err := os.Readlink(m.link)
	if target == m.point() {
		return nil
	}
	if err == nil && home.IsMountPoint(target) {
		if _, err := os.Stat(m.link); err == nil {
			return domain.Errorf(domain.ErrInvalid, "another cluster has a bucket mounted at %s; mount this one under ~/", m.Dest)
		}
		_ = os.Remove(m.link)
	}
	_ = syscall.Rmdir(m.link) // if it is an empty folder
	if err := os.MkdirAll(filepath.Dir(m.link), 0o755); err != nil {
		return err
	}
	if err = os.Symlink(m.point(), m.link); errors.Is(err, fs.ErrExist) {
		return domain.Errorf(domain.ErrInvalid, "cannot mount %s at %s, where there is something already; choose another destination, or use mode: COPY", m.BucketPath, m.Dest)
	}
	return err
}

func (m *mount) running() bool {
	select {
	case <-m.process.Gone():
		return false
	default:
		return true
	}
}

func (m *mount) detach() {
	ctx, cancel := context.WithTimeout(context.Background(), proc.Grace)
	defer cancel()
	_ = exec.CommandContext(ctx, m.fusermount, "-uz", m.point()).Run() // it fails if nothing is mounted
}

// remove ends rclone, and deletes the folder by name, so that nothing beneath the mount point is ever touched.
func (m *mount) remove() {
	if target, _ := os.Readlink(m.link); target == m.point() {
		_ = os.Remove(m.link)
	}
	m.process.Stop()
	<-m.process.Gone()
	m.detach()
	_ = os.RemoveAll(filepath.Join(m.dir, cacheName))
	for _, name := range []string{socketName, authorityName, filepath.Base(m.point()), ""} {
		_ = os.Remove(filepath.Join(m.dir, name))
	}
}
