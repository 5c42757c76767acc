package link

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
)

const (
	answerTimeout = 3 * time.Minute
	maxAnswer     = 8 << 10 // characters
	maxHeldText   = 16 << 10
	maxTries      = 3
)

var errInterrupted = errors.New("interrupted")

// questioner is a device that may lead to a form, which must know when an answer is due and whether to hide it.
type questioner interface {
	Asked(echo bool) error
}

// terminal puts a login's questions to the user who asked for it.
type terminal struct {
	login  *login
	asking func()
	ctx    context.Context // ends with the caller, the login, or the user's time to answer
	cancel context.CancelCauseFunc

	mu     sync.Mutex         // held during a question
	device io.ReadWriteCloser // nil until the first question
	shut   func()
	editor lineEditor
	held   string // text to show if it comes to a question
}

func newTerminal(caller context.Context, l *login, asking func()) *terminal {
	t := &terminal{login: l, asking: asking}
	t.ctx, t.cancel = context.WithCancelCause(caller)
	context.AfterFunc(l.ctx, func() { t.cancel(nil) })
	return t
}

// close ends the questions. Any goroutine may call it, more than once.
func (t *terminal) close() {
	t.cancel(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.shut != nil {
		t.shut()
	}
	t.editor = lineEditor{} // its buffer holds what was typed
}

// tell shows lines of text, now or before the first question.
func (t *terminal) tell(text string) {
	if text = strings.TrimRight(printable(text), "\n"); text == "" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.device != nil {
		_, _ = io.WriteString(t.device, crlf(text+"\n")) // the next question will notice a failure
	} else if len(t.held)+len(text) < maxHeldText {
		t.held += text + "\n"
	}
}

// notify shows text that the user may have to act on, such as a call to approve a push, without opening the terminal.
func (t *terminal) notify(text string) {
	t.mu.Lock()
	open := t.device != nil
	t.mu.Unlock()
	if text = strings.TrimSpace(printable(text)); text != "" && !open {
		progress.Say(t.login.ctx, "%s", text)
	}
	t.tell(text)
}

// ask returns the user's answer. Its error is a *domain.Error.
func (t *terminal) ask(prompt string, echo bool) (string, error) {
	t.asking()
	site := t.login.options.Site
	t.login.unwatch()
	timeUp := domain.Errorf(domain.ErrNeedsLogin, "%s asked a question and got no answer within %s; run `aloft login %[1]s`", site, answerTimeout)
	timer := time.AfterFunc(answerTimeout, func() { t.cancel(timeUp) })
	defer timer.Stop()

	t.mu.Lock()
	defer t.mu.Unlock()
	answer, err := t.exchange(prompt, echo)
	switch {
	case err == nil:
		t.login.watch(stepTimeout, "%s did not judge the answer", site)
		return answer, nil
	case errors.Is(err, errInterrupted):
		return "", domain.Errorf(domain.ErrCancelled, "the login to %s was cancelled; run `aloft login %[1]s` to try again", site)
	case domain.KindOf(err) == domain.ErrTooLarge:
		return "", err
	case errors.Is(context.Cause(t.ctx), timeUp):
		return "", timeUp
	default:
		return "", needsLogin(site)
	}
}

// summon opens the terminal ahead of any question, and reports whether somebody is there.
func (t *terminal) summon() bool {
	defer time.AfterFunc(answerTimeout, func() { t.cancel(nil) }).Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open()
}

func (t *terminal) open() bool {
	open := terminalOf(t.ctx)
	if open == nil || t.ctx.Err() != nil {
		return false
	}
	if t.device == nil {
		device, err := open(t.ctx)
		if err != nil {
			return false
		}
		t.device, t.shut = device, sync.OnceFunc(func() { device.Close() })
		t.editor = lineEditor{in: bufio.NewReader(device), out: device}
		context.AfterFunc(t.ctx, t.shut)
	}
	return true
}

func (t *terminal) exchange(prompt string, echo bool) (string, error) {
	if !t.open() {
		return "", io.EOF
	}
	text := t.held + printable(prompt)
	t.held = ""
	if _, err := io.WriteString(t.device, crlf(text)); err != nil {
		return "", err
	}
	if form, ok := t.device.(questioner); ok {
		if err := form.Asked(echo); err != nil {
			return "", err
		}
	}
	answer, err := t.editor.readLine(echo)
	_, _ = io.WriteString(t.device, "\r\n") // a terminal that left after answering has still answered
	return answer, err
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

var escapeSequence = regexp.MustCompile("\x1b(?:\\[[0-?]*[ -/]*[@-~]|\\][^\a\x1b\n]*(?:\a|\x1b\\\\))")

// printable drops whatever in a host's text could steer the user's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return -1
	}, escapeSequence.ReplaceAllString(text, ""))
}

// lineEditor does for a raw terminal what the kernel does for a cooked one.
// x/term's editor would keep answers in its history, and takes CRLF split over two reads for two lines.
type lineEditor struct {
	in      *bufio.Reader
	out     io.Writer
	afterCR bool
}

func (e *lineEditor) readLine(echo bool) (string, error) {
	const ctrlC, ctrlD, ctrlU, escape, del = 3, 4, 21, 27, 127
	var line []rune
	show := func(s string) {
		if echo {
			_, _ = io.WriteString(e.out, s) // the next read will notice a failure
		}
	}
	erase := func(n int) {
		line = line[:len(line)-n]
		show(strings.Repeat("\b \b", n))
	}
	for {
		r, _, err := e.in.ReadRune()
		if err != nil {
			return "", err // half an answer is not sent
		}
		afterCR := e.afterCR
		e.afterCR = r == '\r'
		switch {
		case r == '\n' && afterCR:
		case r == '\r', r == '\n':
			return string(line), nil
		case r == ctrlC, r == ctrlD && len(line) == 0:
			return "", errInterrupted
		case r == '\b', r == del:
			erase(min(1, len(line)))
		case r == ctrlU:
			erase(len(line))
		case r == escape:
			e.skipSequence()
		case unicode.IsControl(r) && r != '\t':
		case len(line) == maxAnswer:
			return "", domain.Errorf(domain.ErrTooLarge, "the answer is over %d characters, and was not sent; log in again", maxAnswer)
		default:
			line = append(line, r)
			show(string(r))
		}
	}
}

// skipSequence drops the rest of an arrow key, or of the marks around pasted text.
func (e *lineEditor) skipSequence() {
	if next, err := e.in.Peek(1); err != nil || next[0] != '[' && next[0] != 'O' {
		return
	}
	_, _ = e.in.Discard(1) // it was peeked
	for {
		if b, err := e.in.ReadByte(); err != nil || b >= '@' {
			return
		} else if b < ' ' {
			_ = e.in.UnreadByte() // it was just read
			return
		}
	}
}
