package local

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/infra"
)

const startTimeout = time.Minute

// inherited is all that a task gets of the server's environment: what a login
// would set. The rest may hold the credentials of whoever started the server.
var inherited = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"}

// start returns where a node's agent listens, starting it first if need be. It
// takes no context: an agent abandoned halfway could come up after its release.
func (m *Machine) start(order infra.Order, rank int) (statedir.Contact, error) {
	dir := m.stateDir(order.Allocation, rank)
	if contact, err := statedir.ReadContact(dir); err == nil {
		return contact, nil
	}
	logFile := filepath.Join(dir, "agent.log")
	exited, err := m.spawn(order, rank, logFile)
	if err != nil {
		return statedir.Contact{}, fmt.Errorf("cannot start the agent on %s: %w", nodeName(rank), err)
	}
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(glanceEvery) {
		gone := false
		select {
		case <-exited: // it may only have lost to a twin
			alive, _ := statedir.Alive(dir)
			gone = !alive
		default:
		}
		if contact, err := statedir.ReadContact(dir); err == nil {
			return contact, nil
		} else if gone {
			break
		}
	}
	said, _ := os.ReadFile(logFile)
	return statedir.Contact{}, fmt.Errorf("the agent on %s did not start: %s", nodeName(rank),
		cmp.Or(strings.TrimSpace(string(said)), "it said nothing; is the disk full?"))
}

// spawn starts an agent in a session of its own, so that it outlives the server.
func (m *Machine) spawn(order infra.Order, rank int, logFile string) (exited <-chan struct{}, err error) {
	login, _ := os.UserHomeDir() // without one there is nothing to link
	config, err := json.Marshal(agentapi.Config{
		Seed: order.Seed, StateDir: m.stateDir(order.Allocation, rank), Home: m.home(order.Allocation, rank), LoginHome: login,
		Rank: rank, Listen: loopback + ":0", ClusterName: order.ClusterName, Cloud: m.Traits().Title,
		Lasting: filepath.Join(filepath.Dir(m.dir), "checkpoints"), OneMachine: true,
	})
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(logFile), 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// The pipe is filled before the start, so the agent gets all of it even if the server dies.
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	_, err = bytes.NewReader(config).WriteTo(feed)
	if err := errors.Join(err, feed.Close()); err != nil {
		return nil, err
	}

	cmd := exec.Command(m.agent, "serve")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Dir = stdin, log, log, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{"CUDA_VISIBLE_DEVICES="} // the agent sets it for a job that has GPUs
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its records say how it ended
		close(done)
	}()
	return done, nil
}
