package poolhost

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
)

const (
	lockName     = "lock"
	stoppedName  = "stopped"
	clustersName = "clusters"
	trialName    = "empty-image"
)

func agentsName() string { return "aloft-" + strconv.Itoa(os.Getuid()) }

// banLife is far longer than any call can be on its way.
const banLife = 7 * 24 * time.Hour

// host is a host's folder.
//
//	lock           held while a node is claimed or banned, and while the host leaves
//	stopped/ID     the allocation may not start
//	clusters/      see [hostapi.Dir]
//	empty-image/   what Apptainer is tried on
//	aloft-UID/     the link's copies of the agent
type host struct{ dir hostapi.Dir }

func (h host) path(names ...string) string {
	return filepath.Join(append([]string{string(h.dir)}, names...)...)
}

func (h host) node(n hostapi.Node) node { return node(h.dir.State(n)) }

// lock fails with fs.ErrNotExist if the folder is gone.
func (h host) lock() (unlock func(), err error) {
	f, err := lockFile(h.path(lockName))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(f.Name()); err != nil { // the host has left meanwhile
		return nil, errors.Join(err, f.Close())
	}
	return func() { f.Close() }, nil
}

// lockFile waits for an exclusive lock, which lasts until every copy of the file is closed.
func lockFile(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("lock %s: %w; set the pool's workdir to a file system that has flock", path, err)
	}
	return f, nil
}

func (h host) banPath(n node) string { return h.path(stoppedName, filepath.Base(string(n))) }

// ban keeps a node from starting, even after its records have been deleted. The caller has the lock.
func (h host) ban(n node) error {
	if err := os.MkdirAll(h.path(stoppedName), 0o700); err != nil {
		return err
	}
	return os.WriteFile(h.banPath(n), nil, 0o600)
}

func (h host) banned(n node) bool {
	_, err := os.Lstat(h.banPath(n))
	return err == nil
}

func (h host) forgetOldBans() {
	bans, _ := os.ReadDir(h.path(stoppedName))
	for _, ban := range bans {
		if info, err := ban.Info(); err == nil && time.Since(info.ModTime()) > banLife {
			_ = os.Remove(h.path(stoppedName, ban.Name()))
		}
	}
}

// folders returns the paths of the folders in dir, and never a link.
func folders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, e := range entries {
		if e.IsDir() {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}

func nodesOf(clusterDirs ...string) ([]node, error) {
	var nodes []node
	for _, dir := range clusterDirs {
		found, err := folders(filepath.Join(dir, "allocations"))
		if err != nil {
			return nil, err
		}
		for _, path := range found {
			nodes = append(nodes, node(path))
		}
	}
	return nodes, nil
}
