package cli

import (
	"bytes"
	"io"
	"strings"

	"github.com/aloft-run/aloft/internal/rest"
)

// maxLogLine is how much of a request log's line is held for its end. A longer one is shown in pieces.
const maxLogLine = 64 << 10

// phaseWriter shows a request's log. On a terminal the open phase is a spinner
// that its closing line replaces; elsewhere every line is written as it is.
type phaseWriter struct {
	console *console
	w       io.Writer // one of the console's streams
	screen  screen
	details bool // show the rest.MarkDetail lines
	// login, if set, answers the login that a line announces. No such line is shown.
	login func(session string) error

	pending []byte // the start of a line
	spilled bool   // the line's first piece has been dealt with
	hidden  bool   // the line is one that we leave out
	phase   string // the line behind the spinner
}

// phasesOnStderr is for a log that tells of progress.
func (c *console) phasesOnStderr(details bool) *phaseWriter {
	return &phaseWriter{console: c, w: c.stderr, screen: c.errs, details: details}
}

// phasesOnStdout is for a log that is what the user asked for.
func (c *console) phasesOnStdout(details bool) *phaseWriter {
	s := c.outs
	s.live = s.live && c.errs.live
	return &phaseWriter{console: c, w: c.stdout, screen: s, details: details}
}

func (p *phaseWriter) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		p.pending = append(p.pending, line...)
		if whole := line[len(line)-1] == '\n'; whole || len(p.pending) >= maxLogLine {
			if err := p.flush(whole); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

// Close shows what is left: half a line, or a phase that nothing ended.
func (p *phaseWriter) Close() error {
	if len(p.pending) > 0 || p.spilled {
		if _, err := p.Write([]byte{'\n'}); err != nil {
			return err
		}
	}
	return p.leavePhase()
}

func (p *phaseWriter) flush(whole bool) error {
	text, first := string(p.pending), !p.spilled
	p.pending, p.spilled = p.pending[:0], !whole
	if first {
		p.hidden = !p.details && strings.HasPrefix(text, rest.MarkDetail)
	}
	switch {
	case p.hidden:
		return nil
	case first && whole:
		return p.line(strings.TrimSuffix(text, "\n"))
	}
	if err := p.leavePhase(); err != nil { // the spinner would erase half a line
		return err
	}
	return p.console.write(p.w, text)
}

func (p *phaseWriter) line(line string) error {
	if session, ok := rest.ParseSessionMarker(line); ok {
		if err := p.leavePhase(); err != nil || p.login == nil {
			return err
		}
		return p.login(session)
	}
	if label, ok := strings.CutPrefix(line, rest.MarkPhase); ok && p.screen.live {
		err := p.leavePhase()
		p.phase = line
		p.console.showActivity(func() string { return label })
		return err
	}
	if p.phase != "" && (strings.HasPrefix(line, rest.MarkDone) || strings.HasPrefix(line, rest.MarkFailed)) {
		p.phase = ""
		p.console.hideActivity()
	}
	return p.console.write(p.w, p.screen.paintMark(line)+"\n")
}

// leavePhase turns the spinner, if there is one, into a line that stays.
func (p *phaseWriter) leavePhase() error {
	if p.phase == "" {
		return nil
	}
	line := p.phase
	p.phase = ""
	p.console.hideActivity()
	return p.console.write(p.w, p.screen.paintMark(line)+"\n")
}

var markColors = map[string]color{rest.MarkPhase: cyan, rest.MarkDone: green, rest.MarkFailed: red, rest.MarkWarning: yellow}

func (s screen) paintMark(line string) string {
	if strings.HasPrefix(line, rest.MarkDetail) {
		return s.paint(dim, line)
	}
	for mark, c := range markColors {
		if text, ok := strings.CutPrefix(line, mark); ok {
			return s.paint(c, mark) + text
		}
	}
	return line
}

// mark writes a line of our own in the style of a request's log.
func (c *console) mark(mark, text string) { c.say("%s", c.errs.paintMark(mark+text)) }
