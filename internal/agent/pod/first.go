// Package pod is the agent's side of a Kubernetes pod. Package poddir has what the server must know of it.
//
// The pod's first process starts the node's agent as its child, reaps orphans, and prints
// the agent's records. So they reach Kubernetes even if the agent is killed.
package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agent/statedir"
)

const (
	maxCall      = 1 << 20
	glanceEvery  = 2 * time.Millisecond
	startTimeout = time.Minute
	printEvery   = 250 * time.Millisecond
	// lastWordsTime is how long a pod that is being deleted stays, so that the server can read its output before that goes too.
	lastWordsTime = time.Second
	// exitSignal plus a signal's number is how a shell reports death by that signal.
	exitSignal = 128
)

// request is a call, and where to say whether it has been carried out.
type request struct {
	poddir.Call
	done chan error
}

// first is the state of the first process. One goroutine has it, and both reaps and signals the agent.
type first struct {
	agent      *os.Process // nil until it is started
	halted     bool
	terminated bool
}

// First is the main function of a pod's first process. It exits as the agent does.
func First() error {
	terminations, children := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(terminations, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT) // an image may name any as its stop signal
	signal.Notify(children, syscall.SIGCHLD)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	control, err := net.Listen("unix", poddir.Control)
	if err != nil {
		return err
	}
	requests := make(chan request)
	go answer(control, requests)

	var f first
	records := newPrinter(poddir.State, os.Stdout)
	stop := records.follow(printEvery)
	code := f.run(requests, terminations, children)
	stop()
	_ = os.WriteFile(poddir.TerminationLog, records.finish(), 0o600) // the output has the same
	if f.terminated && f.agent != nil {
		time.Sleep(lastWordsTime)
	}
	os.Exit(code)
	return nil
}

// run returns the pod's exit code.
func (f *first) run(requests <-chan request, terminations, children <-chan os.Signal) int {
	for {
		select {
		case r := <-requests:
			switch {
			case r.Halt && f.agent == nil:
				return poddir.ExitHalted
			case r.Halt:
				f.halted = true
				r.done <- f.agent.Kill()
			case r.Start != nil && f.agent == nil:
				r.done <- f.start(r.Call)
			default:
				r.done <- nil
			}
		case <-terminations:
			if f.terminated = true; f.agent == nil {
				return exitSignal + int(syscall.SIGTERM)
			}
			_ = f.agent.Signal(syscall.SIGTERM) // if it has exited, that is heard of next
		case <-children:
			if code, exited := f.reap(); exited {
				return code
			}
		}
	}
}

// reap collects every child that has exited, and reports whether the agent is among them.
func (f *first) reap() (code int, exited bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return 0, false
		case f.agent == nil || pid != f.agent.Pid:
		case f.halted:
			return poddir.ExitHalted, true
		case status.Signaled():
			return exitSignal + int(status.Signal()), true
		default:
			return status.ExitStatus(), true
		}
	}
}

func (f *first) start(call poddir.Call) error {
	config, env, err := furnish(call)
	if err != nil {
		return err
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer feed.Close()
	f.agent, err = os.StartProcess(poddir.Agent, []string{"aloft-agent", "serve"}, &os.ProcAttr{
		Dir: "/", Env: env, Files: []*os.File{stdin, os.Stderr, os.Stderr},
	})
	if stdin.Close(); err != nil {
		return err
	}
	return json.NewEncoder(feed).Encode(config)
}

func answer(control net.Listener, requests chan<- request) {
	for {
		conn, err := control.Accept()
		if err != nil {
			time.Sleep(printEvery) // out of descriptors, say
			continue
		}
		go func() {
			defer conn.Close()
			port, err := carryOut(conn, requests)
			reply := poddir.Answer{Port: port}
			if err != nil {
				reply.Error = err.Error()
			}
			_ = json.NewEncoder(conn).Encode(reply) // the caller asks again
		}()
	}
}

func carryOut(conn io.Reader, requests chan<- request) (port string, err error) {
	r := request{done: make(chan error, 1)}
	if err := json.NewDecoder(io.LimitReader(conn, maxCall)).Decode(&r.Call); err != nil {
		return "", err
	}
	requests <- r
	if err := <-r.done; err != nil || r.Start == nil {
		return "", err
	}
	for start := time.Now(); time.Since(start) < startTimeout; time.Sleep(glanceEvery) {
		if contact, err := statedir.ReadContact(poddir.State); err == nil {
			return contact.Addr[strings.LastIndexByte(contact.Addr, ':')+1:], nil
		}
	}
	return "", fmt.Errorf("the agent does not listen after %v", startTimeout)
}
