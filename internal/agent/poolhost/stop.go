package poolhost

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/filesync"
)

const stopTimeout = time.Minute

// stop ends nodes side by side, and sees that they never start.
func (h host) stop(nodes ...node) error {
	unlock, err := h.lock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, n := range nodes {
		// A full disk must not keep a node running. The record of one that was started bars it too.
		if banErr := h.ban(n); banErr != nil && !errors.Is(banErr, syscall.ENOSPC) && !errors.Is(banErr, syscall.EDQUOT) {
			err = banErr
		}
	}
	unlock()
	return errors.Join(err, stopAll(nodes))
}

func stopAll(nodes []node) error {
	var stops errgroup.Group
	for _, n := range nodes {
		stops.Go(n.stop)
	}
	return stops.Wait()
}

func (n node) stop() error {
	r, err := n.read()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	boot, err := bootID()
	if err != nil {
		return err
	}
	if r.Boot == boot {
		if err := n.dismiss(r); err != nil {
			return err
		}
		if r, err = n.read(); errors.Is(err, fs.ErrNotExist) { // a twin has cleared it
			return nil
		} else if err != nil {
			return err
		}
		if r.Ended == "" && r.Scope != "" { // the keeper was killed, and perhaps the shims that would have ended its tasks
			r.Scope.kill()
		}
	}
	// An engine that does not answer holds nothing up, if its container is known to have ended.
	if err := n.release(r); err != nil && r.Boot == boot {
		if alive, _ := statedir.Alive(string(n)); alive || r.Engine == "" {
			return err
		}
	}
	return nil
}

// release removes the node's container or cgroups, with whatever is still in them.
func (n node) release(r record) error {
	var faults error
	if r.Engine != "" {
		faults = removeContainer(r.Engine, n.name())
	}
	for _, dir := range r.Cgroups {
		if filepath.Base(dir) == n.name() {
			faults = errors.Join(faults, cgroup.Remove(dir))
		}
	}
	return faults
}

// dismiss tells a node's keeper to end it, and waits until all of its processes are gone.
func (n node) dismiss(r record) error {
	for began, told := time.Now(), false; time.Since(began) < stopTimeout; time.Sleep(pause(began)) {
		if alive, err := n.alive(); !alive {
			return err
		}
		if !told && r.Ended == "" && isKeeper(r.PID) {
			_ = syscall.Kill(r.PID, stopSignal) // it may be gone by now
			_ = syscall.Kill(r.PID, syscall.SIGCONT)
			told = true
		}
	}
	return fmt.Errorf("the processes of %s outlast SIGKILL; a disk, a mount or a GPU of the host may be stuck", n)
}

func (h host) clear(c hostapi.Clear) error {
	dir := h.dir.Cluster(c.Cluster)
	nodes, err := nodesOf(dir)
	if err != nil {
		return err
	}
	if err := h.stop(nodes...); err != nil {
		return err
	}
	h.forgetOldBans()
	if c.Files {
		return filesync.RemoveAll(dir)
	}
	for _, n := range nodes {
		if err := filesync.RemoveAll(string(n)); err != nil {
			return err
		}
	}
	_ = syscall.Rmdir(filepath.Join(dir, "allocations")) // a new one may have come
	return nil
}
