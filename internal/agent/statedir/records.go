package statedir

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	journalVersion = 1
	// maxEvents bounds the events in one answer to a poll.
	maxEvents = 1000
)

// line is an event as the journal holds it.
type line struct {
	Version int `json:"v"`
	agentapi.Event
}

// EncodeEvent returns the journal's line for e.
func EncodeEvent(e agentapi.Event) ([]byte, error) {
	data, err := json.Marshal(line{Version: journalVersion, Event: e})
	return append(data, '\n'), err
}

// Records reads the state directory that it names, with no help from an agent:
// statedir.Records(dir). It is for collecting what an agent left behind.
type Records string

var _ agentapi.Records = Records("")

// Poll implements [agentapi.Records], but never waits. A torn last line of the
// journal is ignored, and a missing journal is empty.
func (r Records) Poll(_ context.Context, cursor agentapi.Cursor, _ time.Duration) (agentapi.Changes, error) {
	return r.Changes(cursor, math.MaxInt64)
}

// Changes returns what lies past the cursor, reading the journal no further than the offset end.
func (r Records) Changes(cursor agentapi.Cursor, end int64) (agentapi.Changes, error) {
	changes := agentapi.Changes{Journal: cursor.Journal, LogSizes: make(map[int]int64, len(cursor.Logs))}
	if err := r.readEvents(&changes, end); err != nil {
		return agentapi.Changes{}, err
	}
	for job := range cursor.Logs {
		switch info, err := os.Stat(LogPath(string(r), job)); {
		case err == nil:
			changes.LogSizes[job] = info.Size()
		case errors.Is(err, fs.ErrNotExist):
			changes.LogSizes[job] = 0
		default:
			return agentapi.Changes{}, err
		}
	}
	return changes, nil
}

func (r Records) readEvents(changes *agentapi.Changes, end int64) error {
	if changes.Journal >= end {
		return nil
	}
	path := JournalPath(string(r))
	file, err := openRange(path, changes.Journal, end-max(changes.Journal, 0))
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReader(file); ; {
		data, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if len(changes.Events) == maxEvents {
			changes.More = true
			return nil
		}
		var l line
		if err := json.Unmarshal(data, &l); err != nil {
			if _, err := lines.Peek(1); errors.Is(err, io.EOF) {
				return nil // a power cut can tear a line and keep its newline
			}
			if len(changes.Events) > 0 {
				changes.More = true // the sound events first, the error next time
				return nil
			}
			return domain.Errorf(domain.ErrInternal, "the journal %s is damaged at byte %d: %v", path, changes.Journal, err)
		}
		if l.Version > journalVersion {
			return domain.Errorf(domain.ErrNotSupported, "the journal %s has version %d; upgrade Aloft to read it", path, l.Version)
		}
		changes.Events = append(changes.Events, l.Event)
		changes.Journal += int64(len(data))
	}
}

// ReadLog implements [agentapi.Records].
func (r Records) ReadLog(_ context.Context, job int, offset, length int64) (io.ReadCloser, error) {
	log, err := openRange(LogPath(string(r), job), offset, length)
	if err != nil {
		return nil, fmt.Errorf("read the log of job %d: %w", job, err)
	}
	return log, nil
}

// openRange opens part of a file. A missing file is empty.
func openRange(path string, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, domain.Errorf(domain.ErrInvalid, "offset %d and length %d must not be negative", offset, length)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(strings.NewReader("")), nil
	}
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}
