package proc

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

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
