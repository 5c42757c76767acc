package poolhost

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/filesync"
)

// sweepScript removes the folder $1 once its NFS ghosts have gone, within a minute, and then the other empty folders.
const sweepScript = `n=0
while [ -d "$1" ] && [ $((n += 1)) -le 60 ]; do sleep 1; rm -f "$1"/.nfs*; rmdir "$1"; done
rmdir "$@"`

// leave deletes what it knows by name, and folders only when they are empty.
func (h host) leave() error {
	if err := errors.Join(h.vacate(), h.dropAgents()); err != nil {
		return err
	}
	if syscall.Rmdir(string(h.dir)) != nil { // a start may have slipped in
		if err := h.vacate(); err != nil {
			return err
		}
	}
	pool := filepath.Dir(string(h.dir))
	if others, err := folders(pool); err == nil && len(others) > 0 &&
		!slices.ContainsFunc(others, func(dir string) bool { return dir != h.dir.Checkpoints() && !(host{hostapi.Dir(dir)}).hasLeft() }) {
		if err := filesync.RemoveAll(h.dir.Checkpoints()); err != nil {
			return err
		}
	}

	dirs := []string{h.path(agentsName()), string(h.dir), pool}
	if pools := filepath.Dir(pool); strings.HasSuffix(pools, "/.aloft/pools") {
		dirs = append(dirs, pools, filepath.Dir(pools))
	}
	for _, dir := range dirs {
		_ = syscall.Rmdir(dir) // unless it is still in use
	}
	if _, err := os.Stat(dirs[0]); err != nil {
		return nil
	}
	// NFS keeps the agent's file until the relay has exited.
	sweep := exec.Command("/bin/sh", append([]string{"-c", sweepScript, "aloft-sweep"}, dirs...)...)
	sweep.Dir, sweep.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	return sweep.Start()
}

// vacate ends every node, and deletes all but the agents.
func (h host) vacate() error {
	unlock, err := h.lock()
	if err != nil {
		if h.absent() {
			return nil
		}
		return err
	}
	defer unlock()
	clusters, err := folders(h.path(clustersName))
	if err != nil {
		return err
	}
	nodes, err := nodesOf(clusters...)
	if err != nil {
		return err
	}
	if err := stopAll(nodes); err != nil {
		return err
	}
	for _, name := range []string{clustersName, stoppedName, trialName, lockName} {
		if err := filesync.RemoveAll(h.path(name)); err != nil {
			return err
		}
	}
	return nil
}

// absent reports whether the folder is gone, or is where the user could never have made it.
func (h host) absent() bool {
	_, err := os.Lstat(string(h.dir))
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)
}

// isGhost reports whether a file is one that NFS keeps in place of a deleted one that is still open.
func isGhost(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".nfs") }

// dropAgents deletes the link's copies of the agent, and this one if the link had to put it elsewhere.
func (h host) dropAgents() error {
	entries, _ := os.ReadDir(h.path(agentsName()))
	for _, e := range slices.DeleteFunc(entries, isGhost) {
		if err := os.RemoveAll(h.path(agentsName(), e.Name())); err != nil {
			return err
		}
	}
	_ = syscall.Rmdir(h.path(agentsName()))
	self, err := os.Executable()
	if err != nil || !agentName.MatchString(filepath.Base(self)) {
		return err
	}
	if err := os.Remove(self); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch dir := filepath.Dir(self); {
	case filepath.Base(dir) == agentsName():
		_ = syscall.Rmdir(dir)
	case strings.HasSuffix(dir, "/.aloft/bin"):
		_ = syscall.Rmdir(dir)
		_ = syscall.Rmdir(filepath.Dir(dir))
	}
	return nil
}

// hasLeft reports whether the folder holds only what is about to be swept.
func (h host) hasLeft() bool {
	entries, err := os.ReadDir(string(h.dir))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	agents, _ := os.ReadDir(h.path(agentsName()))
	return len(slices.DeleteFunc(agents, isGhost)) == 0 &&
		!slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != agentsName() && !isGhost(e) })
}
