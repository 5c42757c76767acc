package domain

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// PoolContext is the prefix that makes a pool's name the Kubernetes context which SkyPilot's client knows it by.
const PoolContext = "ssh-"

// Pool is a list of machines, as an admin wrote it. It holds passwords.
type Pool struct {
	Name string `json:"name"`
	// Hosts have the pool's user, key and password filled in where they name none.
	Hosts []HostLogin `json:"hosts"`
	PoolOptions
}

// PoolOptions is what all of a pool's hosts have in common. Paths are absolute, or start with "~/".
type PoolOptions struct {
	// Workdir is where Aloft's folder goes on each host. Empty means ~/.aloft/pools.
	Workdir string `json:"workdir,omitempty"`
	// CheckpointDir is a folder that the hosts share. Empty means one inside Aloft's folder.
	CheckpointDir string `json:"checkpoint_dir,omitempty"`
	// ContainerRuntime is docker, podman, apptainer or singularity. Empty means the first of these that works.
	ContainerRuntime string `json:"container_runtime,omitempty"`
	SystemSSH        bool   `json:"system_ssh,omitempty"`
}

// HostLogin says how to log in to a host. What it leaves open comes from the server's ~/.ssh/config.
type HostLogin struct {
	Address      string `json:"address"` // an IP address, a host name or an alias, without user, brackets or port
	Port         int    `json:"port,omitempty"`
	User         string `json:"user,omitempty"`
	IdentityFile string `json:"identity_file,omitempty"`
	Password     string `json:"password,omitempty"`
	// InternalIP is where the pool's other hosts reach it. Empty means the address that the login arrived at.
	InternalIP string `json:"internal_ip,omitempty"`
}

// Name tells a host from the others of its pool.
func (l HostLogin) Name() string {
	switch {
	case l.Port == 0:
		return l.Address
	case strings.Contains(l.Address, ":"):
		return fmt.Sprintf("[%s]:%d", l.Address, l.Port)
	}
	return fmt.Sprintf("%s:%d", l.Address, l.Port)
}

// HostAccess is all that a deploy was told of one host. It holds its password.
type HostAccess struct {
	HostLogin
	PoolOptions
}

// Host is a machine that a deploy has added to a pool.
type Host struct {
	ID    string
	Pool  string
	Name  string
	Owner string // who deployed it
	// Dir is Aloft's folder there. It is empty until a login has succeeded.
	Dir string
	// Stock is nil until the host has been enrolled.
	Stock *Stock
	// A host that is drained or leaving takes no new cluster. One that is leaving is removed after its last.
	Drained, Leaving bool
	// Trouble says why it cannot be used just now.
	Trouble    string
	NeedsLogin bool
	Seats      []Seat
}

// HostState sums a host up.
type HostState string

// The states of a host. Only a ready one takes new clusters.
const (
	HostJoining     HostState = "joining"
	HostFailed      HostState = "failed" // it was never enrolled
	HostReady       HostState = "ready"
	HostNeedsLogin  HostState = "needs login"
	HostUnreachable HostState = "unreachable"
	HostDrained     HostState = "drained"
	HostLeaving     HostState = "leaving"
)

// State is the first thing that an admin would want to know of the host.
func (h Host) State() HostState {
	switch {
	case h.Leaving:
		return HostLeaving
	case h.Stock == nil && h.Trouble != "":
		return HostFailed
	case h.Stock == nil:
		return HostJoining
	case h.NeedsLogin:
		return HostNeedsLogin
	case h.Trouble != "":
		return HostUnreachable
	case h.Drained:
		return HostDrained
	}
	return HostReady
}

// Tenants returns the seats that a cluster still wants.
func (h Host) Tenants() []Seat {
	return slices.DeleteFunc(slices.Clone(h.Seats), func(s Seat) bool { return s.Abandoned })
}

// Stock is what a host has.
type Stock struct {
	// Boot is the same for every login to one machine, and changes when it restarts.
	Boot     string   `json:"boot"`
	Hostname string   `json:"hostname"`
	IP       string   `json:"ip"`
	CPUs     float64  `json:"cpus"`
	MemoryGB float64  `json:"memory_gb"`
	GPUs     []Device `json:"gpus,omitempty"`
	// Runtimes are the container runtimes that work for the login's user, best first.
	Runtimes []string `json:"runtimes,omitempty"`
	// Enforced lists the limits that a cgroup holds tasks to: "cpu", "memory", both or neither.
	Enforced []string `json:"enforced,omitempty"`
	// Unenforced says why not both, and what would change that.
	Unenforced string `json:"unenforced,omitempty"`
	// Warnings are for the admin, such as that nvidia-smi failed.
	Warnings []string `json:"warnings,omitempty"`
}

// Device is one GPU.
type Device struct {
	Index  string `json:"index"`
	Model  string `json:"model"`  // as its driver names it
	Vendor string `json:"vendor"` // "nvidia" or "amd"
}

// Seat is one node of a cluster on a host: first a share of the host, and after a stop only its files.
type Seat struct {
	HostID       string
	AllocationID string
	ClusterID    string
	ClusterName  string
	JobID        int // as in its cluster
	Rank         int
	CPUs         float64
	MemoryGB     float64
	GPUs         []string // indices
	// Lease is how long it may run out of contact with the server; 0 is for ever.
	Lease time.Duration
	// Held says that its agent may be running, so that its share is taken.
	Held bool
	// Released says that the store counts its allocation as over, whether or not its host has confirmed that.
	Released bool
	// Abandoned says that its cluster has gone on without it. It is cleared when its host next answers.
	Abandoned bool
}

// String names whom the seat is for.
func (s Seat) String() string {
	if s.JobID != 0 {
		return fmt.Sprintf("managed job %d", s.JobID)
	}
	return "cluster " + s.ClusterName
}

// Tenancy names, briefly, the clusters and managed jobs that are on any of the hosts. It is empty if there is none.
func Tenancy(hosts ...Host) string {
	var names []string
	for _, h := range hosts {
		for _, s := range h.Tenants() {
			names = append(names, s.String())
		}
	}
	slices.Sort(names)
	return Some(slices.Compact(names), ", ")
}

// Some joins the first few of a list, and counts the rest.
func Some(items []string, separator string) string {
	const few = 10
	if len(items) > few {
		return fmt.Sprintf("%s%sand %d more", strings.Join(items[:few], separator), separator, len(items)-few)
	}
	return strings.Join(items, separator)
}

// Room is what is free on a host.
type Room struct {
	CPUs, MemoryGB float64
	GPUs           []Device
}

// RoomOn returns what is free on one of the hosts. A machine that is among them twice,
// under two names or in two pools, still has its CPUs, memory and GPUs only once.
func RoomOn(h Host, all []Host) Room {
	if h.Stock == nil {
		return Room{}
	}
	room := Room{h.Stock.CPUs, h.Stock.MemoryGB, slices.Clone(h.Stock.GPUs)}
	for _, other := range all {
		if other.Stock == nil || other.Stock.Boot != h.Stock.Boot {
			continue
		}
		for _, s := range other.Seats {
			if s.Held {
				room.CPUs, room.MemoryGB = max(room.CPUs-s.CPUs, 0), max(room.MemoryGB-s.MemoryGB, 0)
				room.GPUs = slices.DeleteFunc(room.GPUs, func(d Device) bool { return slices.Contains(s.GPUs, d.Index) })
			}
		}
	}
	return room
}
