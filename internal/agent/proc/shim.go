package proc

import (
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

	// The first rounds of SIGKILL follow each other closely, to outrun a fork
	// loop. What is left after them is stuck in the kernel, and is in no hurry.
	fastRounds = 2000
	fastPause  = time.Millisecond
	slowPause  = time.Second

	controlFD = 3
	outputFD  = 4
)

// Shim is the main function of the process that [Launcher.Start] puts above a command.
func Shim() error {
	// Caught, not ignored: a child inherits an ignored signal, but not a handler.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE)
	t := &tree{changed: make(chan os.Signal, 1)}
	signal.Notify(t.changed, syscall.SIGCHLD)

	syscall.CloseOnExec(controlFD)
	syscall.CloseOnExec(outputFD)
	control := os.NewFile(controlFD, "agent")
	var c Command
	if err := gob.NewDecoder(control).Decode(&c); err != nil {
		return fmt.Errorf("read the command from the agent, which alone starts a shim: %w", err)
	}
	// Reports fail only if the agent has died, and then stopped says so.
	reports := gob.NewEncoder(control)
	if err := t.start(c); err != nil {
		return reports.Encode(started{Error: err.Error()})
	}
	_ = reports.Encode(started{PID: t.leader})
	stopped := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, control)
		close(stopped)
	}()

	code := exitKilled
	if t.await(func() bool { return t.exited }, nil, stopped) {
		code = t.code
		t.await(t.empty, time.After(settle), stopped)
	}
	if c.Linger && code == 0 {
		_ = reports.Encode(code)
		t.await(t.empty, nil, stopped)
		t.end()
		return nil
	}
	t.end()
	_ = reports.Encode(code)
	return nil
}

// tree is the shim's descendants. One goroutine both reaps and signals them, so
// a child's id cannot pass to a stranger between being listed and being signalled.
type tree struct {
	leader    int // the command, which leads a process group
	exited    bool
	code      int
	childless bool
	changed   chan os.Signal
}

func (t *tree) start(c Command) error {
	defer syscall.Close(outputFD)
	if err := adoptOrphans(); err != nil {
		return err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	go func() {
		_, _ = io.WriteString(w, c.Input)
		w.Close()
	}()
	t.leader, err = syscall.ForkExec(c.Path, c.Args, &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env,
		Files: []uintptr{null.Fd(), outputFD, outputFD, r.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	return err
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
			t.exited, t.code = true, status.ExitStatus()
			if status.Signaled() {
				t.code = exitSignal + int(status.Signal())
			}
		}
	}
}

// await reaps until done holds, and reports whether that came before the timeout or the stop.
func (t *tree) await(done func() bool, timeout <-chan time.Time, stopped <-chan struct{}) bool {
	for t.reap(); !done(); t.reap() {
		select {
		case <-t.changed:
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
	t.terminate()
	if t.await(t.empty, time.After(Grace), nil) {
		return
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
