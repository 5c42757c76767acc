// Package infra is the seam between Aloft and the places where it runs tasks.
// A kind of infrastructure is a package below this one that implements
// [Provider] and [Site]; nothing outside them asks which kind it deals with.
//
// Every method may be called twice, also at once. A failure that will not pass is a
// *domain.Error; with ErrUnavailable it says "not now", and another try may succeed.
package infra

import (
	"context"
	"io"
	"net"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/task"
)

// Provider is a kind of infrastructure.
type Provider interface {
	Traits() Traits
	// Check finds the user's sites and says whether each can be used.
	Check(ctx context.Context, user domain.User) ([]domain.Site, error)
	// Offers lists, best first, the places that could ever satisfy one of a task's
	// candidates, busy or not. If there is none, its error says what would fit.
	Offers(ctx context.Context, user domain.User, t *task.Task, want task.Resources) ([]domain.Placement, error)
	// Site returns a user's access to one site. It contacts nothing.
	Site(owner, name string) Site
}

// Traits is what others need to know about a kind of infrastructure.
type Traits struct {
	Kind  string // as in --infra
	Title string // as SkyPilot would show it
	// JobCPUs is what a job reserves on each of its nodes.
	JobCPUs  float64
	SSHProxy SSHProxy
	// Fleeting says that a cluster's files go when its nodes do.
	Fleeting bool
}

// SSHProxy is what SkyPilot calls the parts of its SSH proxy for a kind of infrastructure. It is zero if it has none.
type SSHProxy struct {
	Path string
	// Reasons in the metrics: the node hung up, or could not be dialled.
	Disconnected, Unreachable string
}

// Site is one user's access to one place that has nodes.
type Site interface {
	// Create asks for an allocation's nodes, with an agent on each, unless it has
	// done so before. It does not wait in a queue.
	Create(ctx context.Context, order Order) (domain.Observation, error)
	// Observe says how each allocation stands, in one question to the site. It reports
	// an end only on evidence; when it cannot tell, it fails.
	Observe(ctx context.Context, allocations []domain.Allocation) ([]domain.Observation, error)
	// Await returns when it is worth observing the allocations again, or the context ends.
	Await(ctx context.Context, allocations []domain.Allocation)
	// Dial connects to the agent on a node of a running allocation.
	Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error)
	// Release ends whatever there is of an allocation, and returns when it is gone.
	Release(ctx context.Context, a domain.Allocation) error
	// Remains reads the head agent's records after the allocation has ended.
	Remains(ctx context.Context, a domain.Allocation) (agentapi.Records, error)
	// Clear deletes the records of a cluster's past allocations and, for a down, its files.
	Clear(ctx context.Context, c domain.Cluster, how domain.Release) error
}

// Order is all that a site needs to create an allocation.
type Order struct {
	domain.Allocation
	// Seed is the cluster's secret, which its agents need. It must not be written to a node's disk.
	Seed []byte
	// Task is the one that the cluster was placed for.
	Task *task.Task
	// Submission is set for a [Stager]. The site hands it to the head agent as soon
	// as that runs, with nobody connected. It holds secrets.
	Submission agentapi.Submission
}

// Disk is a place that takes a cluster's files: a node's agent, or what a [Stager] offers.
type Disk interface {
	Sync(ctx context.Context, dest string, tree *filesync.Tree, write func(io.Writer, filesync.Want) error) (agentapi.Sent, error)
}

// Stager is a [Site] whose nodes share a disk that can be written before they are
// allocated. A launch is staged there in full, so it needs no server once it is queued.
type Stager interface {
	// Stage returns the disk of an allocation's cluster. Of absolute destinations
	// it refuses those that the nodes would not see.
	Stage(ctx context.Context, a domain.Allocation) (Disk, error)
}
