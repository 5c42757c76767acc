package api

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// heartbeatEvery keeps a quiet stream from a proxy's idle limit, since SkyPilot's client gives up after three breaks.
const heartbeatEvery = 30 * time.Second

// flusher is where a stream goes.
type flusher interface {
	io.Writer
	Flush()
}

// skyStream writes a log for SkyPilot's client, which reads whole lines and takes some for control.
type skyStream struct {
	marked bool // it is a request's log, whose phases become the client's spinner

	mu       sync.Mutex // guards the rest
	out      flusher
	held     []byte // the start of a marked line
	midLine  bool
	spinning bool
}

// control is a line that the client acts on and does not print.
func control(tag, text string) string {
	payload, _ := json.Marshal("<" + tag + ">" + text + "</" + tag + ">") // a string never fails
	return "<sky-payload>" + string(payload) + "</sky-payload>\n"
}

func (s *skyStream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.marked {
		if len(p) > 0 {
			s.midLine = p[len(p)-1] != '\n'
		}
		return s.out.Write(p)
	}
	s.held = append(s.held, p...)
	whole := bytes.LastIndexByte(s.held, '\n') + 1
	var shown strings.Builder
	for line := range strings.Lines(string(s.held[:whole])) {
		shown.WriteString(s.show(strings.TrimSuffix(line, "\n")))
	}
	s.held = s.held[whole:]
	_, err := io.WriteString(s.out, shown.String())
	return len(p), err
}

// show returns what to send for one line of a request's log.
func (s *skyStream) show(line string) string {
	line = skyWording(line)
	if phase, ok := strings.CutPrefix(line, rest.MarkPhase); ok {
		// The spinner reads brackets as markup, and shows only on a terminal.
		text := "[bold cyan]" + strings.NewReplacer("[", "(", "]", ")", `\`, "/").Replace(phase) + "[/]"
		if s.spinning {
			return control("rich_update", text)
		}
		s.spinning = true
		return control("rich_init", text) + control("rich_update", text) + control("rich_start", text)
	}
	switch {
	case strings.HasPrefix(line, rest.MarkDetail): // `sky logs --provision` has these
		return ""
	case strings.HasPrefix(line, rest.MarkDone):
		return s.stopSpinner() + coloured("32", line)
	case strings.HasPrefix(line, rest.MarkFailed):
		return s.stopSpinner() + coloured("31", line)
	case strings.HasPrefix(line, rest.MarkWarning):
		return coloured("33", line)
	}
	return line + "\n"
}

func coloured(code, line string) string { return "\x1b[" + code + "m" + line + "\x1b[0m\n" }

func (s *skyStream) stopSpinner() string {
	if !s.spinning {
		return ""
	}
	s.spinning = false
	return control("rich_exit", "")
}

func (s *skyStream) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.out.Flush()
}

func (s *skyStream) heartbeat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.midLine { // the client would drop the line that it fell in
		_, _ = io.WriteString(s.out, control("heartbeat", "")) // a client that has gone ends the call
		s.out.Flush()
	}
}

// finish ends the last line, which the client would otherwise drop.
func (s *skyStream) finish() (err error) {
	if s.midLine || len(s.held) > 0 {
		_, err = s.Write([]byte("\n"))
	}
	return err
}

// sendStream has send write a log to the reply, in the form that the caller reads.
func sendStream(c echo.Context, send func(flusher) error) error {
	if !fromSky(c) {
		return send(c.Response())
	}
	s := &skyStream{out: c.Response(), marked: c.Path() == "/api/stream"}
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-time.After(heartbeatEvery):
				s.heartbeat()
			case <-done:
				return
			}
		}
	})
	err := send(s)
	close(done)
	if beating.Wait(); err != nil {
		return err
	}
	return s.finish()
}

// sayFinished ends a job's log with the line that SkyPilot's has, for which scripts look.
func sayFinished(c echo.Context, finished bool, status string) error {
	if !fromSky(c) || !finished {
		return nil
	}
	line := coloured("31", rest.MarkFailed+"Job finished (status: "+status+").")
	if status == string(domain.JobSucceeded) {
		line = coloured("32", rest.MarkDone+"Job finished (status: "+status+").")
	}
	_, err := io.WriteString(c.Response(), line)
	return err
}
