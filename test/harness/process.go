package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// Result is what a command printed and how it ended.
type Result struct {
	Args           []string
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
}

// String suits the message of a failed check.
func (r Result) String() string {
	return fmt.Sprintf("%.300q exited with %d\n--- stdout\n%s\n--- stderr\n%s", strings.Join(r.Args, " "), r.Code, ending(r.Stdout), ending(r.Stderr))
}

// Try runs aloft to its end, whatever its exit code.
func (w *World) Try(args ...string) Result {
	w.T.Helper()
	return w.Start(args...).Wait()
}

// Run runs aloft, which must succeed.
func (w *World) Run(args ...string) Result {
	w.T.Helper()
	return w.Exits(0, args...)
}

// Exits runs aloft, which must exit with the given code.
func (w *World) Exits(code int, args ...string) Result {
	w.T.Helper()
	return w.Start(args...).Exits(code)
}

// JSON runs aloft with `-o json`, and decodes what it prints.
func JSON[V any](w *World, args ...string) V {
	w.T.Helper()
	r := w.Run(append(args[:len(args):len(args)], "-o", "json")...)
	var v V
	require.NoError(w.T, json.Unmarshal([]byte(r.Stdout), &v), r.String())
	return v
}

// Command prepares a program to run in the world: one of ours by its name, or any other.
func (w *World) Command(program string, args ...string) *exec.Cmd {
	if strings.HasPrefix(program, "aloft") {
		program = filepath.Join(BinDir(w.T), program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = w.Dir, w.Env()
	return cmd
}

// Process is a command in the background. The world's clean-up kills it if need be.
type Process struct {
	w              *World
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{} // closed once it has ended and its output is read
	terminal       *os.File      // nil unless it has one
	expected       int           // how much of stdout Expect has passed
}

// Start runs aloft in the background.
func (w *World) Start(args ...string) *Process {
	w.T.Helper()
	return w.Spawn(w.Command("aloft", args...))
}

// Spawn starts a command from [World.Command]. Its standard output is kept unless cmd.Stdout is set.
func (w *World) Spawn(cmd *exec.Cmd) *Process {
	w.T.Helper()
	p := &Process{w: w, cmd: cmd}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	cmd.Stderr = &p.stderr
	cmd.WaitDelay = w.Patience // for a child that keeps the pipes
	require.NoError(w.T, cmd.Start())
	return p.watch(func() {})
}

// StartOnTerminal runs aloft on a pseudo-terminal. All that it shows counts as standard output.
func (w *World) StartOnTerminal(args ...string) *Process {
	w.T.Helper()
	return w.SpawnOnTerminal(w.Command("aloft", args...))
}

// SpawnOnTerminal is [World.StartOnTerminal] for any command.
func (w *World) SpawnOnTerminal(cmd *exec.Cmd) *Process {
	w.T.Helper()
	p := &Process{w: w, cmd: cmd}
	var err error
	p.terminal, err = pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 40, Cols: 160})
	require.NoError(w.T, err)
	return p.watch(func() {
		_, _ = io.Copy(&p.stdout, p.terminal) // ends with EIO on Linux
		_ = p.terminal.Close()
	})
}

func (p *Process) watch(read func()) *Process {
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		defer func() { _ = p.cmd.Wait() }() // ProcessState has the outcome
		read()
	}()
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	p.w.started = append(p.w.started, p)
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is what it has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what it has said so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Ended reports whether it has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Expect waits for text on standard output, after what the last Expect found.
func (p *Process) Expect(text string) {
	p.w.T.Helper()
	p.await(text, func() string { return p.Stdout()[p.expected:] })
	p.expected += strings.Index(p.Stdout()[p.expected:], text) + len(text)
}

// ExpectStderr waits for text anywhere on standard error.
func (p *Process) ExpectStderr(text string) {
	p.w.T.Helper()
	p.await(text, p.Stderr)
}

func (p *Process) await(text string, output func() string) {
	p.w.T.Helper()
	p.w.poll(func() bool { return p.Ended() || strings.Contains(output(), text) })
	if !strings.Contains(output(), text) {
		p.Kill()
		require.Failf(p.w.T, "missing output", "%q did not appear: %s", text, p.result())
	}
}

// Send types on the terminal. "\r" is Enter and "\x03" is Ctrl-C.
func (p *Process) Send(keys string) {
	p.w.T.Helper()
	_, err := p.terminal.WriteString(keys)
	require.NoError(p.w.T, err)
}

// Signal sends it a signal.
func (p *Process) Signal(signal os.Signal) {
	p.w.T.Helper()
	require.NoError(p.w.T, p.cmd.Process.Signal(signal))
}

// Kill ends it, unless it has ended.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails if it is gone
	<-p.done
}

// Wait waits for it to end.
func (p *Process) Wait() Result {
	p.w.T.Helper()
	select {
	case <-p.done:
	case <-time.After(p.w.Patience):
		p.Kill()
		require.Failf(p.w.T, "a command hangs", "killed after %v: %s", p.w.Patience, p.result())
	}
	return p.result()
}

// Exits waits for it to end, which must be with the given code.
func (p *Process) Exits(code int) Result {
	p.w.T.Helper()
	r := p.Wait()
	require.Equal(p.w.T, code, r.Code, r.String())
	return r
}

func (p *Process) result() Result {
	return Result{Args: p.cmd.Args, Stdout: p.Stdout(), Stderr: p.Stderr(), Code: p.cmd.ProcessState.ExitCode()}
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
