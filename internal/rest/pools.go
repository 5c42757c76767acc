package rest

import (
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/task"
)

// PathPools is where the routes of SSH node pools are. GET and POST on it carry a poolfile.Pool for each name.
const PathPools = "/ssh_node_pools"

// Region is a site as SkyPilot's client knows it, for which a pool is a Kubernetes context.
func Region(kind, site string) string {
	if kind == task.SSH && site != "" {
		return domain.PoolContext + site
	}
	return site
}

// Success is the status of every [PoolReply].
const Success = "success"

// PoolReply is the answer of the routes under [PathPools] that change something.
type PoolReply struct {
	Status    string   `json:"status"`
	KeyPath   string   `json:"key_path,omitempty"`   // the identity_file for a key that was uploaded
	RequestID string   `json:"request_id,omitempty"` // of a deploy or a teardown
	Message   string   `json:"message,omitempty"`
	Warnings  []string `json:"warnings,omitempty"` // ours
}

// PoolBody is the body of POST …/deploy and …/down, which result in null.
type PoolBody struct {
	Infra string `json:"infra,omitempty"` // a pool's name; empty is all
	// The rest is ours. Pools names several in place of Infra, for a deploy; Hosts and Force are for a teardown.
	Pools []string `json:"pools,omitempty"`
	Hosts []string `json:"hosts,omitempty"`
	Force bool     `json:"force,omitempty"`
}

// DrainBody is the body of POST …/{pool}/drain (ours).
type DrainBody struct {
	Hosts []string `json:"hosts"`
	Undo  bool     `json:"undo,omitempty"`
}

// PoolStatus is the answer of GET …/{pool}/status.
type PoolStatus struct {
	Name    string `json:"pool_name"`
	Context string `json:"context_name"`
	Status  string `json:"status"` // [PoolReady] if a host takes new clusters
	Reason  string `json:"reason"`
}

// The statuses of a pool.
const (
	PoolReady    = "Ready"
	PoolNotReady = "Not Ready"
)

// PoolListing is the answer of GET …/hosts (ours).
type PoolListing struct {
	Pools    []Pool   `json:"pools"`
	Warnings []string `json:"warnings"` // about the definitions
}

// Pool is a pool that is defined, deployed or both.
type Pool struct {
	PoolStatus
	// Source is where its definition is from: "file" or "api", or "" if it has none any more.
	Source   string     `json:"source"`
	Deployed bool       `json:"deployed"`
	Hosts    []PoolHost `json:"hosts"`
}

// HostNotDeployed is the state of a host that only a definition has.
const HostNotDeployed domain.HostState = "not deployed"

// PoolHost is one machine of a pool. What it has is zero until it has been enrolled.
type PoolHost struct {
	Name         string           `json:"name"`
	State        domain.HostState `json:"state"`
	Trouble      string           `json:"trouble"`
	Drained      bool             `json:"drained"`
	Hostname     string           `json:"hostname"`
	IP           string           `json:"ip_address"`
	CPUs         float64          `json:"cpu_count"`
	FreeCPUs     float64          `json:"cpu_free"`
	MemoryGB     float64          `json:"memory_gb"`
	FreeMemoryGB float64          `json:"memory_free_gb"`
	GPUs         []GPUs           `json:"gpus"`
	Clusters     []string         `json:"clusters"` // stopped ones too
	// Enforced lists the limits that tasks are held to, of "cpu" and "memory". Unenforced says why not both.
	Enforced   []string `json:"limits_enforced"`
	Unenforced string   `json:"limits_note"`
	Runtimes   []string `json:"container_runtimes"`
	Warnings   []string `json:"warnings"`
}

// NewPoolHost describes one of all the deployed hosts. It names only the clusters that shown accepts, by id.
func NewPoolHost(h domain.Host, all []domain.Host, shown func(clusterID string) bool) PoolHost {
	row := PoolHost{
		Name: h.Name, State: h.State(), Trouble: h.Trouble, Drained: h.Drained,
		GPUs: []GPUs{}, Clusters: []string{}, Enforced: []string{}, Runtimes: []string{}, Warnings: []string{},
	}
	for _, seat := range h.Tenants() {
		if shown(seat.ClusterID) {
			row.Clusters = append(row.Clusters, seat.ClusterName)
		}
	}
	slices.Sort(row.Clusters)
	s := h.Stock
	if s == nil {
		return row
	}
	room := domain.RoomOn(h, all)
	row.Hostname, row.IP, row.Unenforced = s.Hostname, s.IP, s.Unenforced
	row.CPUs, row.FreeCPUs, row.MemoryGB, row.FreeMemoryGB = s.CPUs, room.CPUs, s.MemoryGB, room.MemoryGB
	row.Enforced, row.Runtimes, row.Warnings = append(row.Enforced, s.Enforced...), append(row.Runtimes, s.Runtimes...), append(row.Warnings, gpu.Warnings(*s)...)
	for _, d := range s.GPUs {
		name := gpu.Name(d.Model)
		i := slices.IndexFunc(row.GPUs, func(g GPUs) bool { return g.Name == name })
		if i < 0 {
			i, row.GPUs = len(row.GPUs), append(row.GPUs, GPUs{Name: name})
		}
		if row.GPUs[i].Total++; slices.Contains(room.GPUs, d) {
			row.GPUs[i].Free++
		}
	}
	return row
}
