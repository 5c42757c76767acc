// Package journal writes a living agent's events to disk, and lets readers wait
// for news of them and of the logs. Package statedir has the format.
package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
)

const (
	retryInterval = time.Second
	// reserveBytes are set aside past the journal's end where the file system
	// can, so that a job that fills the disk still gets its result recorded.
	reserveBytes = 256 << 10
	// minFreeBytes must be free on the disk for a commit.
	minFreeBytes = 1 << 20
)

// file is the part of *os.File that writes events.
type file interface {
	WriteAt(p []byte, offset int64) (int, error)
	Truncate(size int64) error
	Sync() error
	Close() error
	Fd() uintptr
}

// Journal is an append-only list of events. Readers see only what is durable.
type Journal struct {
	dir string

	writing sync.Mutex // guards the fields below, and is held across fsync
	file    file
	backlog []byte      // recorded, but the disk has refused it so far
	retry   *time.Timer // pending while there is a backlog
	closed  bool

	mu      sync.Mutex // guards the fields below; size changes under both locks
	size    int64
	changed chan struct{} // closed and replaced at each piece of news
}

// Create starts the journal of a newly claimed state directory.
func Create(stateDir string) (*Journal, error) {
	f, err := os.OpenFile(statedir.JournalPath(stateDir), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("create the journal: %w", err)
	}
	return &Journal{dir: stateDir, file: f, changed: make(chan struct{})}, nil
}

// Commit makes e durable, or fails and leaves no trace of it. It is for taking
// on new work, which a nearly full disk refuses with ErrDiskFull.
func (j *Journal) Commit(e agentapi.Event) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	line, err := encode(e)
	if err != nil {
		return err
	}
	var disk syscall.Statfs_t
	// Some network file systems report no blocks at all.
	if syscall.Statfs(j.dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < minFreeBytes {
		err = syscall.ENOSPC
	} else {
		reserve(j.file.Fd(), j.size, reserveBytes)
		err = j.flush(line)
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return domain.Errorf(domain.ErrDiskFull, "the head node's disk is full, or over quota, at %s; free some space there and try again", j.dir)
	}
	return err
}

// Record appends e. If the disk refuses it, it is tried again until it is written, in order.
func (j *Journal) Record(e agentapi.Event) {
	j.writing.Lock()
	defer j.writing.Unlock()
	line, err := encode(e)
	if err != nil {
		slog.Error("cannot encode an event", "error", err)
		return
	}
	j.backlog = append(j.backlog, line...)
	j.flushOrRetry()
}

func encode(e agentapi.Event) ([]byte, error) {
	e.Time = time.Now().UTC()
	return statedir.EncodeEvent(e)
}

func (j *Journal) flushOrRetry() {
	if j.closed || j.flush(nil) == nil || j.retry != nil {
		return
	}
	j.retry = time.AfterFunc(retryInterval, func() {
		j.writing.Lock()
		defer j.writing.Unlock()
		j.retry = nil
		j.flushOrRetry()
	})
}

// flush writes the backlog and then extra, all or nothing.
func (j *Journal) flush(extra []byte) error {
	data := slices.Concat(j.backlog, extra)
	if len(data) == 0 {
		return nil
	}
	_, err := j.file.WriteAt(data, j.size)
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		_ = j.file.Truncate(j.size) // if this fails too, the next write covers the remains
		return fmt.Errorf("write the journal: %w", err)
	}
	if j.size == 0 {
		_ = durable.Sync(j.dir) // not every file system needs or allows it
	}
	j.backlog = nil
	j.mu.Lock()
	j.size += int64(len(data))
	j.mu.Unlock()
	j.Wake()
	return nil
}

// Wake makes waiting polls look again. Whoever adds to a log calls it.
func (j *Journal) Wake() {
	j.mu.Lock()
	defer j.mu.Unlock()
	close(j.changed)
	j.changed = make(chan struct{})
}

// Poll is that of [agentapi.Records]. When ctx ends it returns what there is.
func (j *Journal) Poll(ctx context.Context, cursor agentapi.Cursor, wait time.Duration) (agentapi.Changes, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		last := ctx.Err() != nil
		j.mu.Lock()
		size, changed := j.size, j.changed
		j.mu.Unlock()
		changes, err := statedir.Records(j.dir).Changes(cursor, size)
		if err != nil || last || len(changes.Events) > 0 {
			return changes, err
		}
		for job, size := range changes.LogSizes {
			if size > cursor.Logs[job] {
				return changes, nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Close tries the backlog a last time. Later events are dropped.
func (j *Journal) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.closed = true
	if j.retry != nil {
		j.retry.Stop()
	}
	return errors.Join(j.flush(nil), j.file.Close())
}
