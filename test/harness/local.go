package harness

import (
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/aloft-run/aloft/internal/agent/statedir"
)

// LoseNode kills an agent of a local cluster, and reports whether it had one.
func (w *World) LoseNode(cluster string, rank int) bool {
	dirs, _ := filepath.Glob(filepath.Join(w.AloftHome, "clusters", cluster+"-*", "agents", "*", "node"+strconv.Itoa(rank)))
	for _, dir := range dirs {
		contact, err := statedir.ReadContact(dir)
		if alive, _ := statedir.Alive(dir); alive && err == nil {
			return syscall.Kill(contact.PID, syscall.SIGKILL) == nil
		}
	}
	return false
}
