// Package transcript rebuilds a head agent's records from what its pod has printed. Any part may be
// missing, since the kubelet rotates a container's output, and any part may be there twice.
package transcript

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// maxKept bounds the logs in memory. The oldest lines give way.
	maxKept = 32 << 20
	maxLine = 1 << 20
)

// Transcript is the pieces read so far. The zero value has none. It is safe for concurrent use.
type Transcript struct {
	mu     sync.Mutex
	events map[int64]poddir.Piece // by offset
	logs   []poddir.Piece         // in the order read
	size   int
}

// Read takes in a pod's output, and calls heard after each line. It passes over what the agent did not print.
func (t *Transcript) Read(output io.Reader, heard func()) error {
	for lines := bufio.NewReaderSize(output, maxLine); ; heard() {
		line, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return err
		default:
			if piece, ok := poddir.ParseLine(line); ok {
				t.add(piece)
			}
		}
	}
}

func (t *Transcript) add(piece poddir.Piece) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if piece.Job == poddir.Journal {
		if t.events == nil {
			t.events = map[int64]poddir.Piece{}
		}
		t.events[piece.Offset] = piece
		return
	}
	t.logs, t.size = append(t.logs, piece), t.size+len(piece.Data)
	for t.size > maxKept {
		t.size -= len(t.logs[0].Data)
		t.logs[0], t.logs = poddir.Piece{}, t.logs[1:]
	}
}

// Records returns the records as far as they are known now, for one reader.
// If killed is not empty, the jobs that were running have failed by SIGKILL, for that reason.
func (t *Transcript) Records(killed string) agentapi.Records {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &records{killed: killed, pieces: map[int][]poddir.Piece{}, latest: map[int]agentapi.Event{}, logs: map[int]poddir.Piece{}}
	for _, offset := range slices.Sorted(maps.Keys(t.events)) {
		e := entry{start: offset, end: t.events[offset].End()}
		if json.Unmarshal(t.events[offset].Data, &e.Event) != nil {
			continue
		}
		if r.journal = append(r.journal, e); e.Kind == agentapi.EventJob {
			r.latest[e.Job] = e.Event
		}
	}
	for _, piece := range t.logs {
		r.pieces[piece.Job] = append(r.pieces[piece.Job], piece)
	}
	return r
}

type entry struct {
	agentapi.Event
	start, end int64
}

type records struct {
	killed  string
	journal []entry
	latest  map[int]agentapi.Event // by job, like the rest
	pieces  map[int][]poddir.Piece
	// logs holds what follows the part that the reader had when it first asked.
	logs   map[int]poddir.Piece
	failed bool // the reader has been told of the kill
}

// Poll implements [agentapi.Records], but never waits.
func (r *records) Poll(_ context.Context, cursor agentapi.Cursor, _ time.Duration) (agentapi.Changes, error) {
	changes := agentapi.Changes{Journal: cursor.Journal, LogSizes: map[int]int64{}}
	for _, e := range r.journal {
		if e.start >= cursor.Journal {
			changes.Events, changes.Journal = append(changes.Events, e.Event), e.end
		}
	}
	for job, had := range cursor.Logs {
		if _, asked := r.logs[job]; !asked {
			r.logs[job] = r.rest(job, had)
		}
		changes.LogSizes[job] = r.logs[job].End()
	}
	// Once the reader has the journal, its cursor lists the jobs that have begun. Their events may be long gone from here.
	if r.killed != "" && !r.failed && len(changes.Events) == 0 {
		r.failed = true
		for _, job := range slices.Sorted(maps.Keys(cursor.Logs)) {
			if !r.latest[job].Status.Finished() {
				changes.Journal++
				changes.Events = append(changes.Events, agentapi.Event{
					Time: time.Now().UTC(), Kind: agentapi.EventJob, Job: job, Status: domain.JobFailed,
					ExitCode: new(agentapi.ExitKilled), Reason: r.killed, LogSize: changes.LogSizes[job],
				})
			}
		}
	}
	return changes, nil
}

// rest returns a job's log from an offset on, with a line in place of each gap.
func (r *records) rest(job int, from int64) poddir.Piece {
	log, at := poddir.Piece{Job: job, Offset: from}, from
	skipTo := func(offset int64) {
		if offset > at {
			if len(log.Data) > 0 && !bytes.HasSuffix(log.Data, []byte("\n")) {
				log.Data = append(log.Data, '\n')
			}
			log.Data, at = fmt.Appendf(log.Data, "aloft: %d bytes of output are missing here: Kubernetes had dropped them before the server could collect them\n", offset-at), offset
		}
	}
	slices.SortStableFunc(r.pieces[job], func(p, q poddir.Piece) int { return cmp.Compare(p.Offset, q.Offset) })
	for _, piece := range r.pieces[job] {
		if piece.End() > at {
			skipTo(piece.Offset)
			log.Data, at = append(log.Data, piece.Data[at-piece.Offset:]...), piece.End()
		}
	}
	skipTo(r.latest[job].LogSize)
	return log
}

// ReadLog implements [agentapi.Records], for what Poll has announced.
func (r *records) ReadLog(_ context.Context, job int, offset, length int64) (io.ReadCloser, error) {
	log := r.logs[job]
	if offset < log.Offset {
		return nil, fmt.Errorf("the log of job %d is at hand only from byte %d", job, log.Offset)
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(log.Data), offset-log.Offset, length)), nil
}
