package lasting

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	beatEvery = time.Second
	// stillFor is how long a heartbeat must stand still for its node to count as
	// dead. It covers a beat, and the grace of tasks whose agent was killed.
	stillFor = 4500 * time.Millisecond
	// leastWatch of that is seen with our own eyes, since the file's time may come from a wrong clock.
	leastWatch = 1500 * time.Millisecond
)

// heartbeat is the file by which a node shows that it has processes of an attempt. Those hold a lock
// on it. On one machine that is exact and costs nothing; elsewhere the file is also rewritten.
type heartbeat struct {
	path       string
	oneMachine bool
	lock       *os.File
	reach      string // of lock
	pulses     int    // since the file was last removed
}

// pulse writes in place, which costs a local disk nothing, and closes the file, which sends it to an NFS server.
func (h *heartbeat) pulse() error {
	if h.pulses++; h.oneMachine {
		return h.takeLock()
	}
	if h.pulses == 1 { // and not later, since a script that is running by then would not hold it
		_ = h.takeLock() // without it, the writing is enough
	}
	f, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%d %s\n", h.pulses, h.reach)
	return errors.Join(err, f.Close())
}

func (h *heartbeat) takeLock() error {
	if h.lock != nil {
		return nil
	}
	f, err := os.OpenFile(h.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	how := syscall.LOCK_SH
	if !h.oneMachine {
		how |= syscall.LOCK_NB // whoever is testing it may lose its node meanwhile
	}
	if err := syscall.Flock(int(f.Fd()), how); err != nil {
		return errors.Join(err, f.Close())
	}
	if h.lock = f; !h.oneMachine {
		h.reach = lockReach(f)
	}
	return nil
}

func (h *heartbeat) rest() {
	if h.lock != nil { // first, since NFS would only rename a file that is open
		h.lock.Close()
		h.lock, h.reach = nil, ""
	}
	if h.pulses > 0 {
		_ = os.Remove(h.path) // if it stays, it stands still
		h.pulses = 0
	}
}

// isAbandoned reports whether a heartbeat's processes are proved to be dead: their lock,
// which they said has the given reach, would show here, and does not.
func isAbandoned(path, reach string) bool {
	f, err := os.OpenFile(path, os.O_RDWR, 0) // NFS wants that for an exclusive lock
	if err != nil {
		return false
	}
	defer f.Close()
	return reach != "" && syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil && lockReach(f) == reach
}

// isLocked reports whether a heartbeat on this machine has any process left.
func isLocked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// listener follows the heartbeats of other machines.
type listener struct {
	began    time.Time // by the storage's clock
	readings map[string]reading
}

type reading struct {
	text  string
	since time.Time // by our clock
}

func (l listener) beats(path string) bool {
	text, _ := os.ReadFile(path) // one that cannot be read stands still
	if _, reach, _ := strings.Cut(strings.TrimSpace(string(text)), " "); isAbandoned(path, reach) {
		return false
	}
	last, known := l.readings[path]
	if !known || last.text != string(text) {
		last = reading{string(text), time.Now()}
		if info, err := os.Stat(path); err == nil && !known {
			last.since = last.since.Add(-min(max(l.began.Sub(info.ModTime()), 0), stillFor-leastWatch))
		}
		l.readings[path] = last
	}
	return time.Since(last.since) < stillFor
}
