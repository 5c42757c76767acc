package domain

import (
	"encoding/json"
	"time"
)

// RequestName says what a request asks for. The values are SkyPilot's, whose
// client picks its decoder by them.
type RequestName string

// Orders change a cluster. Its workflow carries them out one at a time.
const (
	RequestLaunch   RequestName = "sky.launch"
	RequestStart    RequestName = "sky.start"
	RequestExec     RequestName = "sky.exec"
	RequestCancel   RequestName = "sky.cancel"
	RequestAutostop RequestName = "sky.autostop"
	RequestStop     RequestName = "sky.stop"
	RequestDown     RequestName = "sky.down"
)

// Inquiries ask the sites something. A dry run of a launch or an exec is one too.
const (
	RequestCheck      RequestName = "sky.check"
	RequestOptimize   RequestName = "sky.optimize"
	RequestRefresh    RequestName = "sky.status"
	RequestSlurmGPUs  RequestName = "sky.realtime_slurm_gpu_availability"
	RequestSlurmNodes RequestName = "sky.slurm_node_info"
	RequestJobsLaunch RequestName = "sky.jobs.launch" // checks a managed job
	RequestCapacity   RequestName = "aloft.capacity"
	RequestLogin      RequestName = "aloft.login"
	RequestInspect    RequestName = "aloft.inspect" // asks Temporal about the workflows that it names, for a debug dump

	RequestEndpoints       RequestName = "sky.endpoints"
	RequestKubernetesGPUs  RequestName = "sky.realtime_kubernetes_gpu_availability"
	RequestKubernetesNodes RequestName = "sky.kubernetes_node_info"
)

// Requests for volumes are carried out as inquiries are: each is a call or two to a site.
const (
	RequestVolumeApply  RequestName = "sky.volume_apply"
	RequestVolumeDelete RequestName = "sky.volume_delete"
)

// RequestStorageDelete is carried out as an inquiry is. Its one name is the store's.
const RequestStorageDelete RequestName = "sky.storage_delete"

// Requests for SSH pools have workflows of their own. Their Names are the pools; none means all.
const (
	RequestPoolUp   RequestName = "sky.ssh_node_pools.up"
	RequestPoolDown RequestName = "sky.ssh_node_pools.down"
)

// Request is a call to the API that has an id, a log and a result.
type Request struct {
	ID        string
	Name      RequestName
	Owner     User
	Workspace string
	// ClusterID is set on orders alone; ClusterName on whatever names a cluster.
	ClusterID   string
	ClusterName string
	// JobID is the managed job whose attempt it launches, or 0. Such a request is Aloft's own, and is not listed.
	JobID  int
	TaskID string
	Params Params
	Status RequestStatus
	// Interrupted asks a running request to undo its work and end as cancelled.
	Interrupted bool
	Result      json.RawMessage
	Error       *Error
	CreatedAt   time.Time
	FinishedAt  time.Time
}

// Log names the request's log.
func (r Request) Log() LogID {
	if r.JobID != 0 {
		return ManagedLog(r.JobID)
	}
	return RequestLog(r.ID)
}

// RequestLog names the log of the request with the given id.
func RequestLog(id string) LogID { return LogID("requests/" + id) }

// Params holds a request's options. Each kind of request reads those that it has flags for.
type Params struct {
	Command      string    `json:"command,omitempty"` // as typed, without secrets
	RetryUntilUp bool      `json:"retry_until_up,omitempty"`
	NoSetup      bool      `json:"no_setup,omitempty"`
	Fast         bool      `json:"fast,omitempty"`
	Autostop     *Autostop `json:"autostop,omitempty"` // nil leaves it to the task, or as it is
	// Previous is where a managed task last ran. With StayPut that site is tried first, and otherwise last.
	Previous   *Placement `json:"previous,omitempty"`
	StayPut    bool       `json:"stay_put,omitempty"`
	Purge      bool       `json:"purge,omitempty"`
	JobIDs     []int      `json:"job_ids,omitempty"`
	Sweep      int        `json:"sweep,omitempty"` // to which a launch adds Members jobs, from the one in JobIDs on
	Members    int        `json:"members,omitempty"`
	All        bool       `json:"all,omitempty"`
	AllUsers   bool       `json:"all_users,omitempty"`
	Hidden     []string   `json:"hidden,omitempty"`   // the workspaces that a listing leaves out
	Discreet   bool       `json:"discreet,omitempty"` // a listing is for someone who is no admin
	Names      []string   `json:"names,omitempty"`    // of the clusters, volumes or infrastructure that it is about
	Infra      string     `json:"infra,omitempty"`    // to log in to or to survey, as --infra spells it
	GPU        string     `json:"gpu,omitempty"`
	GPUCount   int        `json:"gpu_count,omitempty"`
	APIVersion int        `json:"api_version,omitempty"` // the client's, where it shapes the result
	Port       int        `json:"port,omitempty"`
	Volume     *Volume    `json:"volume,omitempty"` // to apply
	Hosts      []string   `json:"hosts,omitempty"`  // of the one pool that a teardown names; none means all
	Force      bool       `json:"force,omitempty"`
	InstallKey bool       `json:"install_key,omitempty"`
	BlueGreen  bool       `json:"blue_green,omitempty"`
	Workers    *int       `json:"workers,omitempty"`    // of a worker pool, in place of what its task says
	Unattended bool       `json:"unattended,omitempty"` // no login may put a question to its owner
	Sky        *SkyClient `json:"sky,omitempty"`
}

// SkyClient is what SkyPilot's client asks of a listing of clusters.
type SkyClient struct {
	UserHash    string `json:"user_hash,omitempty"`   // by which it knows its own user
	Credentials bool   `json:"credentials,omitempty"` // it will write SSH entries
	Named       bool   `json:"named,omitempty"`       // it says which clusters
}

// Releases reports whether a request of this name gives its cluster's nodes back.
func (n RequestName) Releases() bool { return n == RequestStop || n == RequestDown }
