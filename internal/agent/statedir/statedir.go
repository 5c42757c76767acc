// Package statedir is the layout of an agent's state directory: how an agent
// claims it, and how others find the agent and read what it recorded. It holds
// no code of the daemon, so the server may import it.
package statedir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/aloft-run/aloft/internal/waits"
)

const (
	lockName    = "lock"
	claimName   = "claimed"
	contactName = "agent.json"

	// lockWait is how long a new agent waits for the lock, which [Alive] holds for a moment.
	lockWait  = 2 * time.Second
	lockRetry = 2 * time.Millisecond
)

// ErrClaimed says that another agent has, or once had, the state directory.
var ErrClaimed = errors.New("another agent has claimed the state directory")

// JournalPath is the journal's file.
func JournalPath(stateDir string) string { return filepath.Join(stateDir, "journal.jsonl") }

// LogPath is the file of a job's log.
func LogPath(stateDir string, job int) string {
	return filepath.Join(stateDir, "job-"+strconv.Itoa(job)+".log")
}

// Contact says where an agent listens.
type Contact struct {
	Addr    string `json:"addr"`
	PID     int    `json:"pid"`
	Version int    `json:"version"` // of the protocol
}

// ReadContact returns what the agent wrote when it began to listen, and an
// error that is fs.ErrNotExist before then. The file outlives the agent.
func ReadContact(stateDir string) (Contact, error) {
	var c Contact
	data, err := os.ReadFile(filepath.Join(stateDir, contactName))
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		return Contact{}, fmt.Errorf("read the agent's address: %w", err)
	}
	return c, nil
}

// WriteContact publishes c atomically.
func WriteContact(stateDir string, c Contact) error {
	return WriteJSON(filepath.Join(stateDir, contactName), c)
}

// WriteJSON replaces a file that has one writer, so that a reader never sees a part of it.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", append(data, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// Alive reports whether an agent on this machine holds the state directory.
// An error means that it cannot be told.
func Alive(stateDir string) (bool, error) { return Locked(filepath.Join(stateDir, lockName)) }

// Locked reports whether a process on this machine holds the lock on a file.
func Locked(path string) (bool, error) {
	// A shared lock, so that two probes do not take each other for the holder.
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && !free, err
}

// Claim makes the caller the one agent that this directory will ever have, or
// fails with [ErrClaimed]. The agent counts as alive until it calls release or exits.
func Claim(stateDir string) (release func(), err error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	claim := filepath.Join(stateDir, claimName)
	claimed := func() bool {
		_, err := os.Lstat(claim)
		return err == nil
	}
	lock := flock.New(filepath.Join(stateDir, lockName), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	// The claim is looked at first, so that a late twin does not make a dead agent seem alive.
	for !claimed() {
		locked, err := lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("lock %s: %w; put the state directory on a file system that has flock", lock.Path(), err)
		}
		if !locked {
			if !waits.Sleep(ctx, lockRetry) {
				return nil, fmt.Errorf("another process holds %s", lock.Path())
			}
			continue
		}
		// Atomic between machines too, which a lock on a network file system may not be.
		err = os.Mkdir(claim, 0o700)
		if err == nil {
			return func() { lock.Close() }, nil
		}
		lock.Close()
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return nil, ErrClaimed
}
