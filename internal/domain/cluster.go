package domain

import (
	"fmt"
	"strconv"
	"time"
)

// DefaultWorkspace always exists.
const DefaultWorkspace = "default"

// Cluster is a named set of nodes and their files. It outlives its allocations:
// a stop ends one, and a start makes the next.
type Cluster struct {
	ID        string // never reused, unlike Name
	Name      string
	Owner     User
	Workspace string
	// JobID is the managed job whose attempt it serves, or 0. Such a cluster takes no orders.
	JobID int
	// Pool is the worker pool that it belongs to, or zero. Such a cluster takes no order but a down.
	Pool   PoolRef
	Status ClusterStatus
	// Placement is where its files are. It is nil until a launch tries a place,
	// and final once EverUp.
	Placement *Placement
	TaskID    string // the task that it was placed for
	EverUp    bool
	Autostop  Autostop
	// Allocation is the one that it holds or waits for, or nil.
	Allocation *Allocation
	// LaunchRequest is the latest launch or start; its log is the provision log.
	LaunchRequest string
	LaunchedAt    time.Time
	LastUse       string
	LastEvent     string
}

// NotUp is the error for using a cluster that has no running nodes.
func (c Cluster) NotUp() error {
	if c.Allocation != nil && c.Allocation.State.Live() {
		return Errorf(ErrNotUp, "cluster %q is still waiting for its nodes; follow it with `aloft logs --provision %[1]s`, or give up with `aloft down %[1]s`", c.Name)
	}
	return Errorf(ErrNotUp, "cluster %q is not up; `aloft events %s` says why, and `aloft start %s` brings it back", c.Name, c.Name, c.Name)
}

// Placement is a place and a size for a cluster's nodes.
type Placement struct {
	Kind     string  `json:"kind"`           // of infrastructure, as in --infra
	Site     string  `json:"site,omitempty"` // SkyPilot's region
	Zone     string  `json:"zone,omitempty"`
	Nodes    int     `json:"nodes"`
	CPUs     float64 `json:"cpus"` // this and the rest are for each node
	MemoryGB float64 `json:"memory_gb"`
	GPU      string  `json:"gpu,omitempty"`
	GPUs     float64 `json:"gpus,omitempty"`
	Image    string  `json:"image,omitempty"`
	// Candidate is the index, among the task's candidates, of the one that this satisfies.
	Candidate int `json:"candidate"`
}

// Infra is the place as --infra spells it.
func (p Placement) Infra() string {
	s := p.Kind
	if p.Site != "" {
		s += "/" + p.Site
	}
	if p.Zone != "" {
		s += "/" + p.Zone
	}
	return s
}

// SiteInfra is like [Placement.Infra], without the zone.
func (p Placement) SiteInfra() string { return Site{Kind: p.Kind, Name: p.Site}.Infra() }

// Accelerators is a node's GPUs as --gpus spells them, or "".
func (p Placement) Accelerators() string {
	if p.GPUs == 0 {
		return ""
	}
	return p.GPU + ":" + Number(p.GPUs)
}

// Size reads like "2x(gpus=H100:2, cpus=8, mem=32)".
func (p Placement) Size() string {
	gpus := ""
	if p.GPUs > 0 {
		gpus = "gpus=" + p.Accelerators() + ", "
	}
	return fmt.Sprintf("%dx(%scpus=%s, mem=%s)", p.Nodes, gpus, Number(p.CPUs), Number(p.MemoryGB))
}

// Number writes a count of CPUs, GPUs or gigabytes briefly.
func Number(x float64) string { return strconv.FormatFloat(x, 'g', 6, 64) }

// AllocationState is where an allocation is in its life. It only moves forward.
type AllocationState string

// The states of an allocation, in order.
const (
	AllocationCreating AllocationState = "CREATING" // recorded; the site may or may not have it
	AllocationQueued   AllocationState = "QUEUED"   // the site has it, and it waits for nodes
	AllocationRunning  AllocationState = "RUNNING"  // every agent listens
	AllocationEnded    AllocationState = "ENDED"    // on evidence; parts of it may be left
	AllocationReleased AllocationState = "RELEASED" // nothing runs, and its records are collected
)

// Live reports whether the allocation holds nodes or may yet get them.
func (s AllocationState) Live() bool { return s != AllocationEnded && s != AllocationReleased }

// Allocation is one spell of holding nodes on a site, with an agent on each.
type Allocation struct {
	ID          string
	ClusterID   string
	ClusterName string
	Owner       string // whose login it was made with
	JobID       int    // as in its cluster
	PoolID      string // likewise
	RequestID   string // the launch or start that made it
	Placement   Placement
	CreatedAt   time.Time
	Observation
	// Notice is "no contact since …" while the head agent cannot be reached.
	Notice string
	// JournalOffset is how much of the head agent's journal the store reflects.
	JournalOffset int64
	// SelfRelease is set once the journal says that the head agent gave the nodes back.
	SelfRelease Release
	// Unconfirmed says that it is known only from a backup, and may have been cleared away since.
	Unconfirmed bool
}

// Where names the allocation's place and, if the site has its own name for it, that.
func (a Allocation) Where() string {
	if a.Handle == "" {
		return a.Placement.Infra()
	}
	return a.Placement.Infra() + " as job " + a.Handle
}

// Observation is what a site says about an allocation.
type Observation struct {
	State  AllocationState
	Handle string // the site's own name for it, such as a Slurm job id
	Nodes  []Node // by rank, once it runs
	Reason string // why it waits, or why it ended, in the site's words
	// Refused says that it ended before it ran, and that asking for the same again would too.
	Refused bool
}

// Node is a machine, or a share of one, in a running allocation.
type Node struct {
	Name string   `json:"name"`
	IP   string   `json:"ip"`
	Addr string   `json:"addr"`           // where its agent listens, as its peers reach it
	GPUs []string `json:"gpus,omitempty"` // device ids
	// Machine is that of the worker which started it, if only that one can reach it.
	Machine string `json:"machine,omitempty"`
}

// Release is a way to give a cluster's nodes back.
type Release string

// A stop keeps the cluster and its files; a down removes both.
const (
	ReleaseStop Release = "stop"
	ReleaseDown Release = "down"
)

// EventType sorts a cluster's events as SkyPilot does.
type EventType string

// The types of event.
const (
	EventStatusChange EventType = "STATUS_CHANGE"
	EventDebug        EventType = "DEBUG"
)

// ClusterEvent is something that happened to a cluster.
type ClusterEvent struct {
	Time   time.Time
	Type   EventType
	Status ClusterStatus // after the event
	Reason string
}
