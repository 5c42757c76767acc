// Package proc runs a command so that everything it starts can be ended.
//
// Each command runs under a shim, which is this program again, in a session of
// its own. Agent and shim share a socket:
//
//	agent → shim   the Command
//	shim → agent   started{PID}, or started{Error}
//	shim → agent   the exit code
//
// When the agent's side closes, by [Process.Stop] or because the agent has died,
// the shim ends the whole tree and exits.
package proc

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// ShimArg is the argument at which the program's main must call [Shim].
const ShimArg = "shim"

const (
	// exitSignal plus a signal's number is how a shell reports death by that signal.
	exitSignal = 128
	exitKilled = exitSignal + int(syscall.SIGKILL)

	readBytes = 64 << 10
	// maxPipeBytes is the most that a pipe can hold on a stock kernel.
	maxPipeBytes = 1 << 20
)

// Command is a program to run with its standard input at /dev/null.
type Command struct {
	Path string
	Args []string // with the program's name
	Env  []string
	Dir  string
	// Input is what the program can read from descriptor 3.
	Input string
	// Linger keeps what the program leaves behind, if it succeeds, until [Process.Stop].
	Linger bool
}

type started struct {
	PID   int
	Error string
}

// Launcher starts commands.
type Launcher struct{ self string }

// NewLauncher pins the running program, so that shims start even after its file
// has been replaced. It may keep a file in dir for that.
func NewLauncher(dir string) (*Launcher, error) {
	self, err := pinExecutable(dir)
	return &Launcher{self: self}, err
}

// Process is a started command and its descendants.
type Process struct {
	PID     int
	control *net.UnixConn
	code    int // set before the output is closed
	ended   chan struct{}
	gone    chan struct{}
}

// Start starts c, and copies its standard output and error, which are one pipe,
// to output until it has ended. Writes to output may block, but must not fail.
func (l *Launcher) Start(c Command, output io.Writer) (*Process, error) {
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		control.Close()
		theirs.Close()
		return nil, err
	}
	shim := &exec.Cmd{
		Path: l.self, Args: []string{"aloft-agent", ShimArg}, Dir: "/", Stderr: os.Stderr,
		ExtraFiles:  []*os.File{theirs, w},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = shim.Start()
	theirs.Close()
	w.Close()
	reports := gob.NewDecoder(control)
	var first started
	if err == nil {
		err = gob.NewEncoder(control).Encode(c)
	}
	if err == nil {
		err = reports.Decode(&first)
	}
	if err == nil && first.Error != "" {
		err = errors.New(first.Error)
	}
	if err != nil {
		control.Close()
		r.Close()
		_ = shim.Wait()
		return nil, fmt.Errorf("start %s in %s: %w", c.Path, c.Dir, err)
	}

	p := &Process{PID: first.PID, control: control, ended: make(chan struct{}), gone: make(chan struct{})}
	exited := make(chan struct{})
	go func() {
		if err := reports.Decode(&p.code); err != nil {
			// Someone killed the shim. The process group is what can still be found.
			_ = syscall.Kill(-p.PID, syscall.SIGKILL)
			p.code = exitKilled
		}
		_ = r.SetReadDeadline(time.Now())
		close(exited)
		_ = shim.Wait()
		control.Close()
		close(p.gone)
	}()
	go func() {
		defer r.Close()
		copyOutput(output, r, exited)
		close(p.ended)
		_, _ = io.Copy(io.Discard, r) // what lingers must neither block nor get SIGPIPE
	}()
	return p, nil
}

// copyOutput copies until the command has exited, and then what is still in the
// pipe. It does not wait for the pipe's end, which a lingering process puts off.
func copyOutput(dst io.Writer, pipe *os.File, exited <-chan struct{}) {
	buf := make([]byte, readBytes)
	for {
		n, err := pipe.Read(buf)
		if err != nil {
			break
		}
		_, _ = dst.Write(buf[:n])
	}
	<-exited
	_ = pipe.SetReadDeadline(time.Time{})
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		for total := 0; total < maxPipeBytes; {
			n, _ := syscall.Read(int(fd), buf) // the pipe does not block
			if n <= 0 {
				break
			}
			_, _ = dst.Write(buf[:n])
			total += n
		}
		return true
	})
}

func socketPair() (*net.UnixConn, *os.File, error) {
	// No other shim may inherit these, or it would keep the socket open past the agent's death.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "shim"), os.NewFile(uintptr(fds[1]), "agent")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// Wait returns the exit code once the command has exited, its output has been
// copied, and what may not linger is gone. A stopped command has 137.
func (p *Process) Wait() int {
	<-p.ended
	return p.code
}

// Stop begins to end the tree: SIGTERM, then SIGKILL after [Grace].
func (p *Process) Stop() { _ = p.control.CloseWrite() }

// Gone is closed when no process of the tree is left.
func (p *Process) Gone() <-chan struct{} { return p.gone }
