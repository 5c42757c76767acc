package ranks

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// spoolBytes of output may await the head. Then the task's writes block.
	spoolBytes = 4 << 20
	// An unfinished line is held back for lineWait, unless it has longLine bytes
	// already. That is done here and not on the head, so that a slow or broken
	// network cannot tear a line in two.
	lineWait = 100 * time.Millisecond
	longLine = 64 << 10
)

// spool holds a rank's output until the head has acknowledged it.
type spool struct {
	mu       sync.Mutex
	data     bytes.Buffer
	start    int64 // the offset of data's first byte
	exitCode *int  // set when no more will come
	dropping bool
	changed  chan struct{} // closed and replaced at each change
}

func newSpool() *spool { return &spool{changed: make(chan struct{})} }

func (s *spool) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Write blocks while the spool is full.
func (s *spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.data.Len() >= spoolBytes {
		if s.dropping {
			return len(p), nil
		}
		changed := s.changed
		s.mu.Unlock()
		<-changed
		s.mu.Lock()
	}
	s.data.Write(p)
	s.announce()
	return len(p), nil
}

// unblock makes writes to a full spool drop their bytes, for when nobody will pull again.
func (s *spool) unblock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropping = true
	s.announce()
}

func (s *spool) finish(code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exitCode = &code
	s.announce()
}

// pull forgets what lies before offset, and waits for what follows: whole lines, where it can.
func (s *spool) pull(ctx context.Context, offset int64, buf []byte) (agentapi.RankOutput, error) {
	var patience <-chan time.Time
	for overdue := false; ; {
		s.mu.Lock()
		if offset < s.start || offset > s.start+int64(s.data.Len()) {
			s.mu.Unlock()
			return agentapi.RankOutput{}, domain.Errorf(domain.ErrInvalid, "the node holds no output at offset %d", offset)
		}
		if offset > s.start {
			s.data.Next(int(offset - s.start))
			s.start = offset
			s.announce()
		}
		ready := buf[:copy(buf, s.data.Bytes())]
		exitCode, changed := s.exitCode, s.changed
		if len(ready) == 0 && exitCode != nil {
			s.data = bytes.Buffer{}
		}
		s.mu.Unlock()

		switch end := bytes.LastIndexByte(ready, '\n'); {
		case end >= 0:
			return agentapi.RankOutput{Data: ready[:end+1]}, nil
		case len(ready) == 0 && exitCode != nil:
			return agentapi.RankOutput{ExitCode: exitCode}, nil
		case len(ready) == 0:
		case overdue || exitCode != nil || len(ready) >= longLine:
			return agentapi.RankOutput{Data: ready}, nil
		case patience == nil:
			patience = time.After(lineWait)
		}
		select {
		case <-changed:
		case <-patience:
			overdue = true
		case <-ctx.Done():
			return agentapi.RankOutput{}, ctx.Err()
		}
	}
}
