package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// color is the parameter of an SGR escape sequence.
type color string

const (
	plain  color = ""
	bold   color = "1"
	dim    color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
	cyan   color = "36"
)

const (
	eraseLine     = "\r\x1b[K"
	frameInterval = 100 * time.Millisecond
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// screen is what one output stream can show.
type screen struct {
	live    bool // a line can be drawn again
	colored bool
}

func screenOf(w io.Writer) screen {
	live := isTerminal(w) && os.Getenv("TERM") != "dumb"
	return screen{live: live, colored: live && os.Getenv("NO_COLOR") == ""}
}

func isTerminal[T any](stream T) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (s screen) paint(c color, text string) string {
	if !s.colored || c == plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// console is the user's three streams, and the spinner at the foot of stderr.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	outs, errs     screen
	interactive    bool // someone can answer a question

	mu       sync.Mutex // guards the fields below and all writes to stderr
	activity *activity  // nil when no spinner is shown
	midLine  bool       // a log left the terminal's cursor inside a line
}

// activity is something under way. Its label is asked for at each frame.
type activity struct {
	label func() string
	began time.Time
}

func newConsole(stdin io.Reader, stdout, stderr io.Writer) *console {
	return &console{
		stdin: stdin, stdout: stdout, stderr: stderr,
		outs: screenOf(stdout), errs: screenOf(stderr),
		interactive: isTerminal(stdin) && isTerminal(stderr),
	}
}

// say writes a line to stderr.
func (c *console) say(format string, args ...any) {
	_ = c.write(c.stderr, fmt.Sprintf(format, args...)+"\n") // there is nowhere left to complain
}

func (c *console) warn(format string, args ...any) {
	c.say("%s %s", c.errs.paint(yellow, "Warning:"), fmt.Sprintf(format, args...))
}

func (c *console) fail(err error) { c.say("%s %v", c.errs.paint(red, "Error:"), err) }

// print writes a line to stdout.
func (c *console) print(format string, args ...any) error {
	return c.write(c.stdout, fmt.Sprintf(format, args...)+"\n")
}

// write puts text on one of the streams, above the spinner.
func (c *console) write(w io.Writer, text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.midLine {
		c.midLine = false
		fmt.Fprintln(c.stderr)
	}
	if c.activity != nil {
		fmt.Fprint(c.stderr, eraseLine)
		defer c.draw()
	}
	_, err := io.WriteString(w, text)
	return err
}

func printJSON[T any](c *console, value T) error {
	c.hideActivity()
	encoder := json.NewEncoder(c.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printList is printJSON for a list, which is never null.
func printList[T any](c *console, list []T) error { return printJSON(c, append([]T{}, list...)) }

// showActivity puts a spinner and a running time beside label, on a terminal
// only, until the next call or hideActivity.
func (c *console) showActivity(label func() string) {
	if !c.errs.live {
		return
	}
	mine := &activity{label: label, began: time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.activity = mine
	c.draw()
	go func() {
		for shown := true; shown; {
			time.Sleep(frameInterval)
			c.mu.Lock()
			if shown = c.activity == mine; shown {
				c.draw()
			}
			c.mu.Unlock()
		}
	}()
}

func (c *console) hideActivity() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.activity != nil {
		c.activity = nil
		fmt.Fprint(c.stderr, eraseLine)
	}
}

// draw needs c.mu and an activity.
func (c *console) draw() {
	elapsed := time.Since(c.activity.began)
	clock := " (" + formatDuration(elapsed) + ")"
	columns := 80
	if file, ok := c.stderr.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			columns = width
		}
	}
	// A line that wraps cannot be drawn over.
	label := truncate(printable(c.activity.label()), columns-len(clock)-3)
	frame := string(spinner[int(elapsed/frameInterval)%len(spinner)])
	fmt.Fprint(c.stderr, eraseLine+c.errs.paint(cyan, frame)+" "+label+c.errs.paint(dim, clock))
}

// ask puts a question whose default is yes, and ends the command on a no.
func (c *console) ask(ctx context.Context, question string) error {
	lines := bufio.NewScanner(c.stdin)
	for {
		if err := c.write(c.stderr, question+" Proceed? [Y/n] "); err != nil {
			return err
		}
		answered := make(chan bool, 1)
		go func() { answered <- lines.Scan() }()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case ok := <-answered:
			switch answer := strings.ToLower(strings.TrimSpace(lines.Text())); {
			case !ok || answer == "n" || answer == "no":
				c.say("Nothing was done.")
				return exitCode(exitFailure)
			case answer == "" || answer == "y" || answer == "yes":
				return nil
			}
		}
	}
}

// confirm asks if there is someone to ask. If not, what was named goes ahead
// and what is sweeping, such as -a, does not.
func (a *app) confirm(ctx context.Context, sweeping bool, question string) error {
	switch {
	case a.yes:
		return nil
	case a.interactive:
		return a.ask(ctx, question)
	case sweeping:
		return usagef("-a and -u need confirmation, and this is not a terminal; add -y")
	}
	return nil
}
