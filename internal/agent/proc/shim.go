package proc

import (
	"bufio"
	"encoding/gob"
	"fmt"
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
