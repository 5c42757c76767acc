// Package poolhost is the agent's work on a host of an SSH pool, where no scheduler does it:
// taking stock, and starting, watching and ending nodes. Package hostapi has the calls.
//
// A call is a short process. What lasts is a node's keeper, which holds the lease and the limits:
//
//	keeper ── shim ── [container runtime] ── agent ── shims ── tasks
package poolhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const maxCall = 16 << 20

// Call answers one [hostapi.Call].
func Call() error {
	var c hostapi.Call
	if err := json.NewDecoder(io.LimitReader(os.Stdin, maxCall)).Decode(&c); err != nil {
		return fmt.Errorf("read a call, as JSON, from standard input: %w", err)
	}
	reply, err := answer(c)
	if final, ok := errors.AsType[*domain.Error](err); ok {
		reply = hostapi.Reply{Error: final}
	} else if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(reply)
}

func answer(c hostapi.Call) (reply hostapi.Reply, err error) {
	if err := check(c); err != nil {
		return reply, err
	}
	h := host{c.Dir}
	switch {
	case c.Stock != nil:
		reply.Stock, err = h.stock()
	case c.Start != nil:
		reply, err = h.start(*c.Start)
	case c.Look != nil:
		reply.Sight, err = h.look(*c.Look)
	case c.Stop != nil:
		err = h.stop(h.node(c.Stop.Node))
	case c.Clear != nil:
		err = h.clear(*c.Clear)
	case c.Leave != nil:
		err = h.leave()
	default:
		err = domain.Errorf(domain.ErrInvalid, "the call asks for nothing")
	}
	return reply, err
}

var idForm = regexp.MustCompile(`^[\w-]{8,}$`)

// check refuses what would lead out of the host's folder.
func check(c hostapi.Call) error {
	if dir := string(c.Dir); !path.IsAbs(dir) || path.Clean(dir) != dir || path.Dir(dir) == "/" {
		return domain.Errorf(domain.ErrInvalid, "%q cannot be a host's folder; it must be an absolute path inside the pool's", dir)
	}
	var nodes []hostapi.Node
	switch {
	case c.Start != nil:
		nodes = []hostapi.Node{c.Start.Node}
	case c.Look != nil:
		nodes = c.Look.Nodes
	case c.Stop != nil:
		nodes = []hostapi.Node{c.Stop.Node}
	case c.Clear != nil:
		nodes = []hostapi.Node{{Cluster: c.Clear.Cluster, Allocation: c.Clear.Cluster.ID}}
	}
	for _, n := range nodes {
		if strings.Contains(n.Cluster.Name, "/") || !idForm.MatchString(n.Cluster.ID) || !idForm.MatchString(n.Allocation) {
			return domain.Errorf(domain.ErrInvalid, "cluster %q has a name or an id that cannot name a folder", n.Cluster.Name)
		}
	}
	return nil
}
