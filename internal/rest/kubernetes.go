package rest

import (
	"encoding/json"

	"github.com/aloft-run/aloft/internal/domain"
)

// EndpointsBody is the body of POST /endpoints, which results in [Endpoints].
type EndpointsBody struct {
	Cluster string      `json:"cluster"`
	Port    json.Number `json:"port,omitempty"` // a number, or one in a string; empty is all
}

// Endpoints maps each of a cluster's ports to the HOST:PORT at which it is reached.
type Endpoints map[int]string

// KubernetesBody is the body of /kubernetes_node_info, which results in [KubernetesNodes],
// and of /realtime_kubernetes_gpu_availability, which results in a list of [SiteGPUs].
type KubernetesBody struct {
	Context        string `json:"context"` // empty is the first for nodes, and all for GPUs
	NameFilter     string `json:"name_filter"`
	QuantityFilter int    `json:"quantity_filter"`
	IsSSH          bool   `json:"is_ssh"` // asks for the contexts that stand for SSH pools
}

// KubernetesNodes is the nodes of one context, by name.
type KubernetesNodes struct {
	Nodes map[string]KubernetesNode `json:"node_info_dict"`
	Hint  string                    `json:"hint"`
}

// KubernetesNode is what one node has. SkyPilot's clients fail on a field that is newer than they are.
type KubernetesNode struct {
	Name  string  `json:"name"`
	GPU   *string `json:"accelerator_type"`
	Total struct {
		GPUs int `json:"accelerator_count"`
	} `json:"total"`
	Free struct {
		GPUs int `json:"accelerators_available"` // -1 if unknown
	} `json:"free"`
	IP *string `json:"ip_address"`

	Ready *bool `json:"is_ready,omitempty"`

	CPUs         *float64 `json:"cpu_count,omitempty"`
	MemoryGB     *float64 `json:"memory_gb,omitempty"`
	FreeCPUs     *float64 `json:"cpu_free,omitempty"`
	FreeMemoryGB *float64 `json:"memory_free_gb,omitempty"`
}

// The API versions that first knew of a node's readiness, and of its CPUs and memory.
const readyVersion, sizeVersion = 25, 26

// NewKubernetesNodes describes one site's nodes to a client of the given API version, where 0 is the latest.
func NewKubernetesNodes(nodes []Node, version int) KubernetesNodes {
	result := KubernetesNodes{Nodes: map[string]KubernetesNode{}}
	for _, n := range nodes {
		if n.Unknown {
			result.Hint = "The capacity of the context " + n.Site() + " is unknown, as it may not list nodes."
			continue
		}
		row := KubernetesNode{Name: n.Name}
		if n.IP != "" {
			row.IP = &n.IP
		}
		if len(n.GPUs) > 0 {
			row.GPU, row.Total.GPUs, row.Free.GPUs = &n.GPUs[0].Name, n.GPUs[0].Total, n.GPUs[0].Free
		}
		if version == 0 || version >= readyVersion {
			row.Ready = new(!n.Down)
		}
		if version == 0 || version >= sizeVersion {
			row.CPUs, row.MemoryGB, row.FreeCPUs, row.FreeMemoryGB = &n.CPUs, &n.MemoryGB, n.FreeCPUs, n.FreeMemoryGB
		}
		result.Nodes[n.Name] = row
	}
	return result
}

// KubernetesStatus is the result of GET /status_kubernetes. It is written as a list of its fields.
type KubernetesStatus struct {
	All, Unmanaged []KubernetesCluster // with and without those of managed jobs
	Jobs           []ManagedTask
	Context        *string // nil unless there is just one
}

// MarshalJSON writes the list.
func (s KubernetesStatus) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{append([]KubernetesCluster{}, s.All...), append([]KubernetesCluster{}, s.Unmanaged...), append([]ManagedTask{}, s.Jobs...), s.Context})
}

// KubernetesCluster is a cluster that has pods.
type KubernetesCluster struct {
	Name         string               `json:"cluster_name"`
	NameOnCloud  string               `json:"cluster_name_on_cloud"`
	User         string               `json:"user"`
	Status       domain.ClusterStatus `json:"status"`
	ResourcesStr string               `json:"resources_str"`
	LaunchedAt   float64              `json:"launched_at"`
}
