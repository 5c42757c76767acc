package proc

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Grace is the time from SIGTERM to SIGKILL.
const Grace = 3 * time.Second

const (
	// settle is how long the leftovers of a command get to end by themselves,
	// so that the tee in `exec > >(tee log)` can write its last lines.
	settle = 200 * time.Millisecond

	// sweepWait is how long a scheduler that signals every process may take to get from the agent to its shims.
	sweepWait = 100 * time.Millisecond

	// The first rounds of SIGKILL follow each other closely, to outrun a fork
	// loop. What is left after them is stuck in the kernel, and is in no hurry.
	fastRounds = 2000
	fastPause  = time.Millisecond
	slowPause  = time.Second

	controlFD = 3
	streamsFD = 4 // and the next two: the command's standard streams
	keptFD    = 7
)

// Shim is the main function of the process that [Launcher.Start] puts above a command.
func Shim() error {
	// Caught, not ignored: a child inherits an ignored signal, but not a handler.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE)
	t := tree{changed: make(chan os.Signal, 1), swept: make(chan os.Signal, 1)}
	signal.Notify(t.swept, syscall.SIGTERM)
	signal.Notify(t.changed, syscall.SIGCHLD)

	for fd := controlFD; fd <= keptFD; fd++ {
		syscall.CloseOnExec(fd)
	}
	agent := os.NewFile(controlFD, "agent")
	if os.Getenv(residentVar) != "" {
		return reside(agent, t)
	}
	return serve(agent, []uintptr{streamsFD, streamsFD + 1, streamsFD + 2}, t)
}

// serve runs one command on the given streams, which it closes, and returns when its tree is gone.
func serve(control *os.File, streams []uintptr, t tree) error {
	t.signals = make(chan syscall.Signal)
	over := make(chan struct{})
	defer close(over)
	orders := bufio.NewReader(control)
	var c order
	if err := gob.NewDecoder(orders).Decode(&c); err != nil {
		return fmt.Errorf("read the command from the agent, which alone starts a shim: %w", err)
	}
	// Reports fail only if the agent has died, and then stopped says so.
	reports := gob.NewEncoder(control)
	if err := t.start(c, streams); err != nil {
		return reports.Encode(started{Error: err.Error()})
	}
	_ = reports.Encode(started{PID: t.leader})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for sig, err := orders.ReadByte(); err == nil; sig, err = orders.ReadByte() {
			select {
			case t.signals <- syscall.Signal(sig):
			case <-over:
			}
		}
	}()

	exit := killed
	if t.await(func() bool { return t.exited }, nil, stopped) {
		if exit = t.exit; !c.Attached {
			t.await(t.empty, time.After(settle), stopped)
			if t.warned || len(t.swept) > 0 { // a wrapper may have died of the signal that its child is acting on
				t.await(t.empty, nil, stopped)
			}
		}
	}
	if t.exited && (c.Attached || c.Linger && exit.Code == 0) {
		_ = reports.Encode(exit)
		t.await(t.empty, nil, stopped)
		t.end()
		return nil
	}
	if c.Attached {
		t.signal(syscall.SIGHUP) // an interactive shell ignores SIGTERM
	}
	t.end()
	_ = reports.Encode(exit)
	return nil
}

// tree is the shim's descendants. One goroutine both reaps and signals them, so
// a child's id cannot pass to a stranger between being listed and being signalled.
type tree struct {
	leader    int // the command, which leads a process group
	exited    bool
	exit      Exit
	childless bool
	changed   chan os.Signal
	signals   chan syscall.Signal // for the command, from the agent
	swept     chan os.Signal      // holds a SIGTERM sent to the shim, for good: the tree has then had it too
	warned    bool
	doomed    bool // it gets no grace
}

func (t *tree) start(c order, streams []uintptr) error {
	attr := &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: streams,
		Sys: &syscall.SysProcAttr{Setpgid: !c.Attached, Setsid: c.Attached, Setctty: c.Terminal},
	}
	for _, fd := range attr.Files {
		defer syscall.Close(int(fd))
	}
	if err := adoptOrphans(); err != nil {
		return err
	}
	begun := make(chan struct{}) // the program starts nothing before it has read its input
	defer close(begun)
	if c.Input != "" {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer r.Close()
		go func() {
			<-begun
			_, _ = io.WriteString(w, c.Input)
			w.Close()
		}()
		attr.Files = append(attr.Files, r.Fd())
	}
	var err error
	t.leader, err = syscall.ForkExec(c.Path, c.Args, attr)
	if err == nil && c.Expendable {
		offerToOOMKiller(t.leader)
	}
	return err
}

func (t *tree) signal(sig syscall.Signal) {
	if !t.exited {
		_ = syscall.Kill(-t.leader, sig)
	}
}

func (t *tree) warn(sig syscall.Signal) {
	t.warned = true
	if sig == syscall.SIGTERM {
		time.Sleep(sweepWait)
	}
	switch {
	case sig == syscall.SIGKILL:
		t.doomed = true
	case sig != syscall.SIGTERM || len(t.swept) == 0: // many programs take a second SIGTERM for an order to quit
		t.broadcast(sig)
	}
}

func (t *tree) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			t.childless = errors.Is(err, syscall.ECHILD)
			return
		}
		if pid == t.leader && !t.exited {
			t.exited, t.exit = true, Exit{Code: status.ExitStatus()}
			if status.Signaled() {
				t.exit = Exit{Code: exitSignal + int(status.Signal()), Signal: status.Signal(), Core: status.CoreDump()}
			}
		}
	}
}

// await reaps until done holds, and reports whether that came before the timeout or the stop.
func (t *tree) await(done func() bool, timeout <-chan time.Time, stopped <-chan struct{}) bool {
	for t.reap(); !done(); t.reap() {
		select {
		case <-t.changed:
		case sig := <-t.signals:
			if sig&toTree != 0 {
				t.warn(sig &^ toTree)
			} else {
				t.signal(sig)
			}
		case <-time.After(recheckInterval):
		case <-timeout:
			return false
		case <-stopped:
			return false
		}
	}
	return true
}

// end returns when no descendant is left.
func (t *tree) end() {
	if t.reap(); t.empty() {
		return
	}
	if !t.doomed {
		overdue := time.After(Grace)
		t.terminate()
		if t.await(t.empty, overdue, nil) {
			return
		}
	}
	for round := 0; !t.empty(); round++ {
		t.kill()
		if round < fastRounds {
			time.Sleep(fastPause)
		} else {
			time.Sleep(slowPause)
		}
		t.reap()
	}
}
