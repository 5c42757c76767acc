package lasting

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/waits"
)

// An attempt records its number and then looks for heartbeats; a node writes its
// heartbeat and then looks for numbers. So of two attempts, at least one sees the other.

const (
	glanceEvery = 50 * time.Millisecond
	// claimTries allows for a first attempt that is removing the folders that we make.
	claimTries = 5

	markerPrefix = "attempt-"
	beatPrefix   = "beat-"
)

// ErrSuperseded says that an attempt must run nothing more.
var ErrSuperseded = errors.New("a later attempt has begun")

// One file to an attempt, so that no write can lower the highest number.
func (a Attempt) marker() string {
	return filepath.Join(a.fence(), markerPrefix+strconv.Itoa(a.number))
}

func (a Attempt) heartbeat(rank int) heartbeat {
	return heartbeat{path: filepath.Join(a.fence(), fmt.Sprintf("%s%d-%d", beatPrefix, a.number, rank)), oneMachine: a.oneMachine}
}

// look returns the highest attempt on record, and the heartbeat files of the attempts before a.
func (a Attempt) look() (latest int, older []string, err error) {
	entries, err := os.ReadDir(a.fence())
	for _, e := range entries {
		if text, found := strings.CutPrefix(e.Name(), markerPrefix); found {
			n, _ := strconv.Atoi(text) // a stranger's file counts as 0
			latest = max(latest, n)
		} else if text, found := strings.CutPrefix(e.Name(), beatPrefix); found {
			text, _, _ = strings.Cut(text, "-")
			if n, err := strconv.Atoi(text); err == nil && n < a.number {
				older = append(older, filepath.Join(a.fence(), e.Name()))
			}
		}
	}
	return latest, older, err
}

// Claim records the attempt, and returns once no earlier one shows signs of life, or
// with [ErrSuperseded]. It calls waiting, once, if it has to wait.
func (a Attempt) Claim(ctx context.Context, waiting func()) error {
	return detach(ctx, func() error {
		if err := a.record(); err != nil {
			return err
		}
		return a.outwait(ctx, waiting)
	})
}

func (a Attempt) record() (err error) {
	for range claimTries {
		if err = os.MkdirAll(a.fence(), 0o700); err == nil {
			err = os.WriteFile(a.marker(), nil, 0o600)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func (a Attempt) outwait(ctx context.Context, waiting func()) error {
	lives := isLocked
	if !a.oneMachine {
		marker, err := os.Stat(a.marker())
		if err != nil {
			return err
		}
		lives = listener{marker.ModTime(), map[string]reading{}}.beats
	}
	for first := true; ; first = false {
		latest, beats, err := a.look()
		if err != nil {
			return err
		}
		if latest > a.number {
			return ErrSuperseded
		}
		alive := false
		for _, path := range beats {
			alive = lives(path) || alive
		}
		if !alive {
			for _, path := range beats {
				_ = os.Remove(path) // or the next attempt waits for it again
			}
			return nil
		}
		if first {
			waiting()
		}
		if !waits.Sleep(ctx, glanceEvery) {
			return ctx.Err()
		}
	}
}
