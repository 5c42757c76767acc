package poolhost

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/aloft-run/aloft/internal/filesync"
)

func (h host) leave() error {
	unlock, err := h.lock()
	if err == nil {
		defer unlock()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	clusters, err := folders(h.path("clusters"))
	if err != nil {
		return err
	}
	nodes, err := nodesOf(clusters...)
	if err != nil {
		return err
	}
	if err := errors.Join(stopAll(nodes), filesync.RemoveAll(string(h.dir))); err != nil {
		return err
	}
	pool := filepath.Dir(string(h.dir))
	if left, _ := os.ReadDir(pool); len(left) == 1 && filepath.Join(pool, left[0].Name()) == h.dir.Checkpoints() {
		if err := filesync.RemoveAll(h.dir.Checkpoints()); err != nil {
			return err
		}
	}
	for _, dir := range madeFor(pool) {
		_ = syscall.Rmdir(dir) // unless it is still in use
	}
	return nil
}

// madeFor returns the pool's folder, and those above it that are Aloft's.
func madeFor(pool string) []string {
	parent := filepath.Dir(pool)
	switch {
	case filepath.Base(parent) == ownFolder():
		return []string{pool, parent}
	case filepath.Base(parent) == "pools" && filepath.Base(filepath.Dir(parent)) == ".aloft":
		return []string{pool, parent, filepath.Dir(parent)}
	}
	return []string{pool}
}
