package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// maxAnswer bounds a line of standard input.
const maxAnswer = 16 << 10

// byteByByte reads nothing ahead, which leaves the next answer for the next question.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

// answer asks for a line on a terminal, where a secret is not shown, or else reads one from standard input.
func (c *console) answer(ctx context.Context, what string, secret bool) (string, error) {
	read := func() (string, error) { return pipedLine(c.stdin, what) }
	if keys, ok := c.stdin.(*os.File); ok && isTerminal(keys) {
		// Before the prompt, so that nothing typed after it is echoed.
		before, err := term.MakeRaw(int(keys.Fd()))
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(int(keys.Fd()), before) }() // there is nothing more to try
		prompt := strings.ToUpper(what[:1]) + printable(what[1:]) + ": "
		editor := term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{byteByByte{keys}, c.stderr}, prompt)
		if read = editor.ReadLine; secret {
			read = func() (string, error) { return editor.ReadPassword(prompt) }
		}
	}
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D
			c.say("\r\nNothing was done.\r")
			return "", exitCode(exitInterrupted)
		}
		return line, err
	}
}

func pipedLine(stdin io.Reader, what string) (string, error) {
	var line []byte
	for next := make([]byte, 1); len(line) <= maxAnswer; line = append(line, next[0]) {
		_, err := io.ReadFull(stdin, next)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return "", err
		case err != nil && line == nil:
			return "", usagef("standard input ended before the %s; give it there as a line, or use a terminal", what)
		case err != nil || next[0] == '\n':
			return strings.TrimPrefix(strings.TrimSuffix(string(line), "\r"), "\ufeff"), nil
		}
	}
	return "", fmt.Errorf("the %s on standard input is longer than %d bytes; give it alone on a line", what, maxAnswer)
}

// newPassword asks twice on a terminal.
func (c *console) newPassword(ctx context.Context, user string) (string, error) {
	password, err := c.answer(ctx, "new password for "+user, true)
	switch {
	case err != nil:
		return "", err
	case password == "":
		return "", errors.New("the password is empty, so nothing was changed")
	case !isTerminal(c.stdin):
		return password, nil
	}
	again, err := c.answer(ctx, "the same again", true)
	if err == nil && again != password {
		err = errors.New("the two passwords differ, so nothing was changed")
	}
	return password, err
}
