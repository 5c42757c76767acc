package poolhost

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/domain"
)

// Why a node has ended, in words that follow the host's name.
const (
	whyRebooted = "rebooted"
	whyLease    = "stopped its node, whose lease ran out"
	whyLost     = "lost its agent"
	whyStopped  = "stopped its node, as it was told to"
	whyDone     = "ended its node in good order"
	whyFailed   = "could not start its node"
	whySignal   = "stopped its node after a SIGTERM"
)

// node is the state directory of a node's agent, in which its keeper has files too.
type node string

func (n node) recordPath() string { return filepath.Join(string(n), "keeper.json") }
func (n node) logPath() string    { return filepath.Join(string(n), "agent.log") }
func (n node) leasePath() string  { return filepath.Join(string(n), "lease") }

// name is that of the node's cgroups and container. Hosts that share a kernel differ in it.
func (n node) name() string { return fmt.Sprintf("aloft-%.8x", sha256.Sum256([]byte(n))) }

// lockPath is locked for as long as the keeper, or any process below it, lives.
func (n node) lockPath() string { return filepath.Join(string(n), "keeper.lock") }

// record is what a keeper, and nobody else, writes of its node. Later builds read it.
type record struct {
	Boot  string        `json:"boot"`
	PID   int           `json:"pid"`
	Lease time.Duration `json:"lease,omitempty"`
	// Cgroups, and a container of the program Engine, may be left to remove.
	Cgroups []string `json:"cgroups,omitempty"`
	Engine  string   `json:"engine,omitempty"`
	// Scope is the keeper's own, if it is in one.
	Scope scope `json:"scope,omitempty"`
	// Port is set once the agent listens, within its limits.
	Port int `json:"port,omitempty"`
	// Ended says why it no longer runs, and Failure why it never did.
	Ended   string        `json:"ended,omitempty"`
	Failure *domain.Error `json:"failure,omitempty"`
}

// read fails with fs.ErrNotExist if the node was never started.
func (n node) read() (record, error) {
	var r record
	data, err := os.ReadFile(n.recordPath())
	if err != nil {
		return r, err
	}
	if json.Unmarshal(data, &r) != nil {
		return record{}, nil // only a crash of the host tears it, and no boot is the empty one
	}
	return r, nil
}

func (n node) write(r record) error { return statedir.WriteJSON(n.recordPath(), r) }

func (n node) alive() (bool, error) { return statedir.Locked(n.lockPath()) }

// standing is [node.read], with Ended filled in where the keeper could not.
func (n node) standing(boot string) (record, error) {
	r, err := n.read()
	switch {
	case err != nil:
		return r, err
	case r.Boot != boot: // before the lock, which a file server may still hold for the last boot
		if r.Ended == "" || r.Ended == whySignal {
			r.Ended = whyRebooted
		}
		return r, nil
	case r.Ended != "":
		return r, nil
	}
	if alive, err := n.alive(); alive || err != nil {
		return r, err
	}
	if r, err = n.read(); err == nil && r.Ended == "" { // it may have had its last word meanwhile
		r.Ended = whyLost
	}
	return r, err
}
