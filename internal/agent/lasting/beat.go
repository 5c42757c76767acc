package lasting

import (
	"errors"
	"os"
	"strconv"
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

// heartbeat is the file by which a node shows that it has processes of an attempt.
// On one machine it is locked instead of rewritten, which is exact and costs nothing.
type heartbeat struct {
	path   string
	locks  bool
	lock   *os.File
	pulses int // since the file was last removed
}

// pulse writes in place, which costs a local disk nothing, and closes the file, which sends it to an NFS server.
func (h *heartbeat) pulse() error {
	if h.lock != nil {
		return nil
	}
	h.pulses++
	f, err := os.OpenFile(h.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if !h.locks {
		_, err = f.WriteString(strconv.Itoa(h.pulses) + "\n")
	} else if err = syscall.Flock(int(f.Fd()), syscall.LOCK_SH); err == nil {
		h.lock = f
		return nil
	}
	return errors.Join(err, f.Close())
}

func (h *heartbeat) rest() {
	if h.pulses > 0 {
		_ = os.Remove(h.path) // if it stays, it stands still
		h.pulses = 0
	}
	if h.lock != nil {
		h.lock.Close()
		h.lock = nil
	}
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
