package poolhost

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/proc"
)

const (
	// shimWait is how long the shims of a dead agent get to end its tasks in their own way.
	shimWait = proc.Grace + 500*time.Millisecond
	// killWait bounds the wait for processes that not even SIGKILL ends.
	killWait = 5 * time.Second
)

// running is an agent, or the runtime that has one inside, and all that is below it.
// The agent always ends before its tasks, so that their deaths are not journalled as their failures.
type running struct {
	*proc.Process
	exited chan struct{}
	// tether is its standard input, at whose end it exits. So it does not outlive its keeper.
	tether *os.File
}

// launch starts a command that writes to the keeper's log. The lock is held until its last process has gone.
func launch(n node, lock *os.File, argv []string, o orders) (*running, error) {
	launcher, err := proc.NewLauncher(string(n))
	if err != nil {
		return nil, err
	}
	stdin, tether, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	command := proc.Command{Path: argv[0], Args: argv, Env: withoutSession(os.Environ()), Dir: "/"}
	p, err := launcher.Guard(command, [3]*os.File{stdin, os.Stderr, os.Stderr}, lock)
	if err != nil {
		return nil, errors.Join(err, tether.Close())
	}
	a := &running{Process: p, exited: make(chan struct{}), tether: tether}
	go func() {
		p.Wait()
		close(a.exited)
	}()
	go func() { _ = json.NewEncoder(tether).Encode(o) }() // its exit tells of a failure
	return a, nil
}

// dismiss makes the agent exit, and gives the tasks their grace.
func (a *running) dismiss() {
	a.tether.Close()
	a.await(shimWait)
}

func (a *running) kill() {
	a.tether.Close()
	a.Signal(syscall.SIGKILL)
	a.Kill()
	a.await(killWait)
}

func (a *running) await(limit time.Duration) {
	select {
	case <-a.Gone():
	case <-time.After(limit):
	}
}
