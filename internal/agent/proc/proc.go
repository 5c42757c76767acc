// Package proc runs a command so that everything it starts can be ended.
//
// Each command runs under a shim, which is this program again, in a session of
// its own. Agent and shim share a socket:
//
//	agent → shim   the Command
//	shim → agent   started{PID}, or started{Error}
//	agent → shim   any number of signals for the command, a byte each
//	shim → agent   the Exit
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
	"sync"
	"syscall"
	"time"
)

// ShimArg is the argument at which the program's main must call [Shim].
const ShimArg = "shim"

const (
	// exitSignal plus a signal's number is how a shell reports death by that signal.
	exitSignal = 128

	// toTree marks a signal from the agent that is a warning for the whole tree.
	toTree = 0x80

	readBytes = 64 << 10
	// maxPipeBytes is the most that a pipe can hold on a stock kernel.
	maxPipeBytes = 1 << 20
)

// Command is a program to run.
type Command struct {
	Path string
	Args []string // with the program's name
	Env  []string
	Dir  string
	// Input is what the program can read from descriptor 3, which is closed if this is empty.
	Input string
	// Linger keeps what the program leaves behind, if it succeeds, until [Process.Stop].
	Linger bool
	// Expendable puts the program ahead of the agent when the kernel picks a process to kill for memory. It needs an Input.
	Expendable bool
	// Frequent says that many more may follow, so its shim stays a while for the next. That halves the cost of a brief one.
	Frequent bool
}

// order is a command and the way to start it.
type order struct {
	Command
	Attached, Terminal bool // see [Launcher.Attach]
}

type started struct {
	PID   int
	Error string
}

// Launcher starts commands.
type Launcher struct {
	self     string
	patience time.Duration // of an idle shim

	mu   sync.Mutex
	idle []*resident // the last to have been used is last
}

// NewLauncher pins the running program, so that shims start even after its file
// has been replaced. It may keep a file in dir for that.
func NewLauncher(dir string) (*Launcher, error) {
	self, err := pinExecutable(dir)
	return &Launcher{self: self, patience: residentIdle}, err
}

// Exit is how a command ended.
type Exit struct {
	Code   int            // as a shell reports it
	Signal syscall.Signal // what killed it, or 0
	Core   bool
}

var killed = Exit{Code: exitSignal + int(syscall.SIGKILL), Signal: syscall.SIGKILL}

// Process is a started command and its descendants.
type Process struct {
	PID     int
	control *net.UnixConn
	exit    Exit // set before exited is closed
	exited  chan struct{}
	ended   chan struct{} // and its output has been copied
	gone    chan struct{}
}

// Start starts c with its standard input at /dev/null, and copies its standard
// output and error, which are one pipe, to output until it has ended. Writes to
// output may block, but must not fail. If keep is not nil, the shim has it open
// until the tree is gone, even if the agent goes first.
func (l *Launcher) Start(c Command, output io.Writer, keep *os.File) (*Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	p, err := l.launch(order{Command: c}, [3]*os.File{null, w, w}, keep)
	if err != nil {
		r.Close()
		return nil, err
	}
	p.ended = make(chan struct{})
	go func() {
		defer r.Close()
		p.Copy(output, r)
		close(p.ended)
		_, _ = io.Copy(io.Discard, r) // what lingers must neither block nor get SIGPIPE
	}()
	return p, nil
}

// Attach starts c on the given standard streams, which the caller still has to
// close, in a session of its own. With terminal set, they are its controlling
// terminal. Whatever it leaves behind lives until [Process.Stop].
func (l *Launcher) Attach(c Command, streams [3]*os.File, terminal bool) (*Process, error) {
	return l.launch(order{Command: c, Attached: true, Terminal: terminal}, streams, nil)
}

// Guard is [Launcher.Attach] without a terminal, and with keep as in [Launcher.Start].
func (l *Launcher) Guard(c Command, streams [3]*os.File, keep *os.File) (*Process, error) {
	return l.launch(order{Command: c, Attached: true}, streams, keep)
}

// startShim starts a shim with the given files. The function that it returns, even with an error, waits until that is done with them.
func (l *Launcher) startShim(files []*os.File) (awaitGone func(), err error) {
	shim := l.shim(files)
	return func() { _ = shim.Wait() }, shim.Start()
}

func (l *Launcher) shim(files []*os.File) *exec.Cmd {
	return &exec.Cmd{
		Path: l.self, Args: []string{"aloft-agent", ShimArg}, Dir: "/", Stderr: os.Stderr,
		ExtraFiles: files, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

func (l *Launcher) launch(o order, streams [3]*os.File, keep *os.File) (*Process, error) {
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	start := l.startShim
	if o.Frequent {
		start = l.useResident
	}
	awaitGone, err := start([]*os.File{theirs, streams[0], streams[1], streams[2], keep})
	theirs.Close()
	reports := gob.NewDecoder(control)
	var first started
	if err == nil {
		err = gob.NewEncoder(control).Encode(o)
	}
	if err == nil {
		err = reports.Decode(&first)
	}
	if err == nil && first.Error != "" {
		err = errors.New(first.Error)
	}
	if err != nil {
		control.Close()
		awaitGone()
		return nil, fmt.Errorf("start %s in %s: %w", o.Path, o.Dir, err)
	}

	p := &Process{PID: first.PID, control: control, exited: make(chan struct{}), gone: make(chan struct{})}
	p.ended = p.exited
	go func() {
		if err := reports.Decode(&p.exit); err != nil {
			// Someone killed the shim. The process group is what can still be found.
			_ = syscall.Kill(-p.PID, syscall.SIGKILL)
			p.exit = killed
		}
		close(p.exited)
		awaitGone()
		control.Close()
		close(p.gone)
	}()
	return p, nil
}

// Copy copies from a pipe or a terminal that does not block, until the command has exited,
// and then what is still in it. It does not wait for its end, which a lingering process puts off.
func (p *Process) Copy(dst io.Writer, pipe *os.File) {
	interrupted := make(chan struct{})
	go func() {
		<-p.exited
		_ = pipe.SetReadDeadline(time.Now())
		close(interrupted)
	}()
	buf := make([]byte, readBytes)
	for {
		n, err := pipe.Read(buf)
		if err != nil {
			break
		}
		_, _ = dst.Write(buf[:n])
	}
	<-interrupted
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

// Wait returns once the command has exited, the output of one from [Launcher.Start]
// has been copied, and what may not linger is gone. A stopped command has the code 137.
func (p *Process) Wait() Exit {
	<-p.ended
	return p.exit
}

// Signal sends sig to the command's process group, unless the command has exited.
func (p *Process) Signal(sig syscall.Signal) { _, _ = p.control.Write([]byte{byte(sig)}) }

// Warn sends sig to every process of the tree, unless it is a SIGTERM that they have had
// from elsewhere. From then on, what outlives the command is waited for, and not ended.
func (p *Process) Warn(sig syscall.Signal) { p.Signal(toTree | sig) }

// Kill ends the tree with SIGKILL alone, unless [Process.Stop] has come first.
func (p *Process) Kill() {
	p.Warn(syscall.SIGKILL)
	p.Stop()
}

// Stop begins to end the tree: SIGTERM, then SIGKILL after [Grace].
func (p *Process) Stop() { _ = p.control.CloseWrite() }

// Gone is closed when no process of the tree is left.
func (p *Process) Gone() <-chan struct{} { return p.gone }
