// Package hostapi is what the server and package poolhost, on a host of an SSH pool, must agree on.
// Both ends are always the same build; the files that calls leave on a host are not, and must stay readable.
//
// For each call the server runs the agent with [CallArg], a [Call] on its standard input, and reads a [Reply]
// from its standard output. It may kill that process at any moment, and may repeat any call, also at once.
package hostapi

import (
	"path"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// The agent's arguments: for a [Call], and for a node that one has started.
const (
	CallArg = "host"
	NodeArg = "host-node"
)

// StopMargin is the longest that a node's processes outlive its lease.
const StopMargin = 5 * time.Second

// Call asks for one thing: exactly one of its pointers is set.
type Call struct {
	Dir   Dir
	Stock *Stock `json:",omitempty"`
	Start *Start `json:",omitempty"`
	Look  *Look  `json:",omitempty"`
	Stop  *Stop  `json:",omitempty"`
	Clear *Clear `json:",omitempty"`
	Leave *Leave `json:",omitempty"`
}

// Name says in a word what the call asks for.
func (c Call) Name() string {
	switch {
	case c.Stock != nil:
		return "stock"
	case c.Start != nil:
		return "start"
	case c.Look != nil:
		return "look"
	case c.Stop != nil:
		return "stop"
	case c.Clear != nil:
		return "clear"
	}
	return "leave"
}

// Reply has the field that its call names, or an error that will not pass.
// After any other failure the process says why on its standard error, and exits with 1.
type Reply struct {
	Error *domain.Error `json:",omitempty"`
	Stock *domain.Stock `json:",omitempty"`
	Port  int           `json:",omitempty"` // of the agent that [Start] is about
	// GPUs are what that node's tasks call the GPUs of [Start], in their order: the ids for agentapi.Node.
	GPUs  []string `json:",omitempty"`
	Sight *Sight   `json:",omitempty"`
}

// Dir is the absolute path of one host's folder. Its parent is the pool's, which hosts with one home share.
type Dir string

// Checkpoints is the pool's own lasting storage.
func (d Dir) Checkpoints() string { return path.Join(path.Dir(string(d)), "checkpoints") }

// Cluster is the folder of a cluster's node.
func (d Dir) Cluster(c Cluster) string {
	return path.Join(string(d), "clusters", c.Name+"-"+c.ID[:8])
}

// Home is the node's cluster home.
func (d Dir) Home(c Cluster) string { return path.Join(d.Cluster(c), "home") }

// State is the state directory of a node's agent.
func (d Dir) State(n Node) string {
	return path.Join(d.Cluster(n.Cluster), "allocations", n.Allocation[:8])
}

// Cluster names a cluster, which has at most one node on a host.
type Cluster struct{ Name, ID string }

// Node names one run of a cluster's node.
type Node struct {
	Cluster    Cluster
	Allocation string
}

// Stock makes the host's folder, and says what the host has.
type Stock struct{}

// Start starts a node's agent, unless it has been started before, and waits until it listens. The
// agent outlives the call and the login. A node that has ended, or been stopped, never starts again.
type Start struct {
	Node Node
	// Agent lacks StateDir, Home, LoginHome, MemoryEvents and SpareAgent, which the host fills in.
	Agent    agentapi.Config
	CPUs     float64
	MemoryGB float64
	GPUs     []domain.Device
	// Image, as the task wrote it, runs under Runtime. RunOptions are for Docker and Podman.
	Image, Runtime string
	RunOptions     []string
	// Lease, unless 0, is how long from now the node may run without a renewal.
	Lease time.Duration
}

// Look says how nodes stand, and renews their leases. It is made every few seconds, and runs no other program.
type Look struct {
	Nodes []Node
	// Heard is the Clock of the last [Sight] that the server got, or zero. Each lease that has not run
	// out now counts from then, so a call that was held up on its way gives no time that the server does not know of.
	Heard Clock
}

// Clock is a reading of a host's own time, which goes on while it sleeps.
type Clock struct {
	Boot  string // as in domain.Stock
	Since time.Duration
}

// Sight answers a [Look].
type Sight struct {
	Clock Clock
	// Ended says, by allocation, why each node that was started no longer runs, as words that follow the host's
	// name: "rebooted". A node that runs, is starting, or of which the host knows nothing yet is not in it.
	Ended map[string]string
	// Unknown lists the allocations of which the host has no record.
	Unknown []string
}

// Stop ends all that runs of a node, its container too, and returns when that is gone. Its records stay.
type Stop struct{ Node Node }

// Clear stops whatever runs of a cluster, and deletes the records of its allocations and, with Files, its folder.
type Clear struct {
	Cluster Cluster
	Files   bool
}

// Leave stops every node, and deletes the host's folder and the running agent's file. If no
// other host's folder is left beside it, the pool's goes too, with the folders above it that were made for it.
type Leave struct{}
