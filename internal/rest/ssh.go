package rest

import (
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// The routes for SSH. The proxies are WebSockets that take the query parameters cluster_name,
// worker (0 is the head), client_version and our cluster_hash, which refuses a reused name.
const (
	PathSlurmProxy = "/slurm-job-ssh-proxy"
	PathPodProxy   = "/kubernetes-pod-ssh-proxy"
	PathSSHProxy   = "/ssh-proxy"  // ours: reaches every kind of cluster
	PathSSHAccess  = "/ssh_access" // ours: GET with cluster_name answers [SSHAccess] at once
)

// LastUnframedVersion is the last client_version whose messages are bare bytes. After
// it each message, in both directions, starts with one of the frame types.
const LastUnframedVersion = 21

// The frame types.
const (
	FrameData    byte = 0 // and the bytes
	FramePing    byte = 1 // and a big-endian uint32; the server echoes the message
	FrameLatency byte = 2 // and the milliseconds that a ping took, as a big-endian uint64; to the server only
)

// The sizes of the frames that have one, with the type.
const (
	PingSize    = 1 + 4
	LatencySize = 1 + 8
)

// SkyPilot's close codes for a refusal. Any other has the standard 1011.
const (
	CloseNeedsLogin = 4401
	CloseForbidden  = 4403
)

// SSHAccess is what an SSH client needs to log in to a cluster's nodes. It lasts as long as the cluster.
type SSHAccess struct {
	ClusterName string               `json:"cluster_name"`
	ClusterHash string               `json:"cluster_hash"`
	Status      domain.ClusterStatus `json:"status"`
	Nodes       int                  `json:"nodes"`    // 0 until it has been placed
	NodeIPs     []string             `json:"node_ips"` // by rank, while it is up
	UserKey     string               `json:"user_key"` // private, in OpenSSH's format
	HostKey     string               `json:"host_key"` // as in authorized_keys
	Ports       []task.PortRange     `json:"ports"`    // of the task that it was placed for
}
