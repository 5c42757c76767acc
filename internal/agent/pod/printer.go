package pod

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
)

const (
	// maxBacklog is the most of one log that a round prints. The kubelet would not keep more.
	maxBacklog = 8 << 20
	// maxReprint is how much of the journal is printed again at the end.
	maxReprint = 1 << 20
	// maxMessage is Kubernetes' limit for a termination message.
	maxMessage = 4096
	// maxWrite is what a pipe takes in one piece, so that no other writer splits a short line.
	maxWrite = 4096
)

// printer copies an agent's records to the pod's output, in the form that package poddir describes.
type printer struct {
	stateDir string
	out      io.Writer
	journal  int64         // how much is printed
	logs     map[int]int64 // the same for each job that has not finished
}

func newPrinter(stateDir string, out io.Writer) *printer {
	return &printer{stateDir: stateDir, out: out, logs: map[int]int64{}}
}

// follow prints what is new, again and again, until stop is called.
func (p *printer) follow(every time.Duration) (stop func()) {
	stopped, tick := make(chan struct{}), time.NewTicker(every)
	go func() {
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				p.round()
			case <-stopped:
				return
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

// round prints the logs before the events, so that no job is seen to have ended without its output.
func (p *printer) round() {
	events := p.events(p.journal)
	var finished []int
	for line := range bytes.Lines(events.Data) {
		var e agentapi.Event
		if json.Unmarshal(line, &e) != nil || e.Kind != agentapi.EventJob {
			continue
		}
		if p.logs[e.Job] += 0; e.Status.Finished() {
			finished = append(finished, e.Job)
		}
	}
	for _, job := range slices.Sorted(maps.Keys(p.logs)) {
		news := tail(statedir.LogPath(p.stateDir, job), p.logs[job], maxBacklog)
		news.Job, p.logs[job] = job, news.End()
		p.print(news)
	}
	for _, job := range finished {
		delete(p.logs, job)
	}
	p.print(events)
	p.journal = events.End()
}

// finish prints what is left and then the journal again, since its earlier lines may have been rotated away.
// It returns as many of the last events as fit a termination message, the newest first:
// in a pod of over three containers, the kubelet cuts the end off.
func (p *printer) finish() []byte {
	p.round()
	events := p.events(0)
	p.print(events)
	message := events.AppendLines(nil)
	for len(message) > maxMessage {
		_, message, _ = bytes.Cut(message, []byte("\n"))
	}
	lines := slices.Collect(bytes.Lines(message))
	slices.Reverse(lines)
	return bytes.Join(lines, nil)
}

// events returns the journal's whole lines from an offset on.
func (p *printer) events(from int64) poddir.Piece {
	news := tail(statedir.JournalPath(p.stateDir), from, maxReprint)
	if news.Offset > from {
		torn := bytes.IndexByte(news.Data, '\n') + 1
		news.Offset, news.Data = news.Offset+int64(torn), news.Data[torn:]
	}
	news.Data = news.Data[:bytes.LastIndexByte(news.Data, '\n')+1]
	return news
}

func (p *printer) print(piece poddir.Piece) {
	for lines := piece.AppendLines(nil); len(lines) > 0; {
		n := bytes.LastIndexByte(lines[:min(len(lines), maxWrite)], '\n') + 1
		if n == 0 {
			n = bytes.IndexByte(lines, '\n') + 1
		}
		_, _ = p.out.Write(lines[:n]) // there is nobody to tell
		lines = lines[n:]
	}
}

// tail returns a file from an offset on, but at most its last limit bytes. What cannot be read is left for later.
func tail(path string, from, limit int64) poddir.Piece {
	info, err := os.Stat(path)
	if err != nil || info.Size() <= from {
		return poddir.Piece{Offset: from}
	}
	file, err := os.Open(path)
	if err != nil {
		return poddir.Piece{Offset: from}
	}
	defer file.Close()
	from = max(from, info.Size()-limit)
	data := make([]byte, info.Size()-from)
	n, _ := file.ReadAt(data, from)
	return poddir.Piece{Offset: from, Data: data[:n]}
}
