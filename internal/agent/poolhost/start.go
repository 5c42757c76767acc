package poolhost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	firstGlance = time.Millisecond
	lastGlance  = 100 * time.Millisecond
)

// pause is the wait between two glances at what began at the given time: short while it is young.
func pause(began time.Time) time.Duration {
	return min(max(time.Since(began)/20, firstGlance), lastGlance)
}

// briefing is a keeper's standard input.
type briefing struct {
	Dir   hostapi.Dir
	Start hostapi.Start
	// Asked is the [uptime] from which the lease counts.
	Asked time.Duration
	// Scope is the one that the keeper is started in, if any.
	Scope scope
}

var errStopped = domain.Errorf(domain.ErrUnavailable, "the node has been stopped on this host, and does not start again")

func (h host) start(s hostapi.Start) (hostapi.Reply, error) {
	n, b := h.node(s.Node), briefing{Dir: h.dir, Start: s, Asked: uptime()}
	boot, err := bootID()
	if err != nil {
		return hostapi.Reply{}, err
	}
	if _, err := n.read(); errors.Is(err, fs.ErrNotExist) {
		if err := spawnAnyhow(b); err != nil {
			return hostapi.Reply{}, err
		}
	}
	for began := time.Now(); ; time.Sleep(pause(began)) {
		switch r, err := n.standing(boot); {
		case errors.Is(err, fs.ErrNotExist), h.banned(n):
			return hostapi.Reply{}, errStopped
		case err != nil:
			return hostapi.Reply{}, err
		case r.Failure != nil:
			return hostapi.Reply{}, r.Failure
		case r.Ended != "":
			return hostapi.Reply{}, domain.Errorf(domain.ErrUnavailable, "the host %s", r.Ended)
		case r.Port != 0:
			return hostapi.Reply{Port: r.Port, GPUs: gpusInside(s)}, nil
		}
	}
}

// spawnAnyhow prefers a scope, which brings limits and is safe from logind, but does without one.
func spawnAnyhow(b briefing) error {
	if lingers(context.Background()) {
		b.Scope = newScope()
		if err := spawn(b); err == nil || domain.KindOf(err) != "" {
			return err
		}
		b.Scope = ""
	}
	return spawn(b)
}

// claimed is a keeper's standard output.
type claimed struct{ Refusal *domain.Error }

// spawn starts a keeper in a session of its own, and returns when the node is that one's or a twin's.
func spawn(b briefing) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	input, err := json.Marshal(b)
	if err != nil {
		return err
	}
	var complaint strings.Builder
	argv := []string{self, hostapi.NodeArg}
	if b.Scope != "" {
		argv = b.Scope.around(argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Dir, cmd.SysProcAttr = bytes.NewReader(input), "/", &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var answer claimed
	if json.NewDecoder(stdout).Decode(&answer) != nil {
		_, _ = io.Copy(&complaint, stderr)
		return fmt.Errorf("the node's keeper did not start (%w): %s", cmd.Wait(), strings.TrimSpace(complaint.String()))
	}
	if answer.Refusal != nil {
		return answer.Refusal
	}
	return nil
}
