package proc

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// macOS has no subreaper, so here the tree is the command's process group.

// recheckInterval is short because no SIGCHLD tells of an orphan's end.
const recheckInterval = 50 * time.Millisecond

// pinExecutable links the program's file into dir, or copies it from another volume.
func pinExecutable(dir string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	pinned := filepath.Join(dir, "aloft-agent")
	if os.Link(self, pinned) == nil {
		return pinned, nil
	}
	data, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	return pinned, os.WriteFile(pinned, data, 0o700)
}

func adoptOrphans() error { return nil }

func offerToOOMKiller(int) {}

func (t *tree) empty() bool { return t.childless && syscall.Kill(-t.leader, 0) != nil }

func (t *tree) terminate() {
	_ = syscall.Kill(-t.leader, syscall.SIGTERM)
	_ = syscall.Kill(-t.leader, syscall.SIGCONT)
}

func (t *tree) broadcast(sig syscall.Signal) { _ = syscall.Kill(-t.leader, sig) }

func (t *tree) kill() {
	_ = syscall.Kill(-t.leader, syscall.SIGKILL)
	if !t.exited {
		_ = syscall.Kill(t.leader, syscall.SIGKILL) // it may have left its group
	}
}
