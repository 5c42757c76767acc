package rest

import (
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// TaskSource is what we add to a body that carries task text.
type TaskSource struct {
	// Filename names the text in messages.
	Filename string `json:"task_filename,omitempty"`
	// Overrides are laid over the text.
	Overrides task.Overrides `json:"overrides,omitzero"`
	// Uploads maps the workdir and each mount's source, spelled as in the parsed
	// task, to an id from /upload/tree. A path not listed is read on the server.
	Uploads map[string]string `json:"uploads,omitempty"`
	// Archive (SkyPilot's) is the upload_id of the zip archive that file_mounts_mapping refers to.
	Archive string `json:"file_mounts_blob_id,omitempty"`
	// GitToken and GitSSHKey (the key's text) open a private git workdir.
	GitToken  string `json:"git_token,omitempty"`
	GitSSHKey string `json:"git_ssh_key,omitempty"`
	// BucketAccounts open the task's buckets, where its own variables do not.
	BucketAccounts domain.BucketAccounts `json:"bucket_accounts,omitempty"`
}

// DagBody is the body of POST /validate, which answers at once with null or a
// 400, and of POST /optimize, which logs a table and results in a [Plan].
type DagBody struct {
	Dag string `json:"dag"`
	TaskSource
}

// LaunchBody is the body of POST /launch and POST /exec, which result in [Launched].
// Exec ignores the fields from RetryUntilUp on.
type LaunchBody struct {
	Task string `json:"task"`
	TaskSource
	ClusterName       string         `json:"cluster_name"` // for a launch, empty makes one up
	EntrypointCommand string         `json:"entrypoint_command,omitempty"`
	Dryrun            bool           `json:"dryrun,omitempty"`
	Down              bool           `json:"down,omitempty"`
	RetryUntilUp      bool           `json:"retry_until_up,omitempty"`
	NoSetup           bool           `json:"no_setup,omitempty"`
	Fast              bool           `json:"fast,omitempty"` // on a cluster that is up, skip setup and file_mounts
	IdleMinutes       *int           `json:"idle_minutes_to_autostop,omitempty"`
	WaitFor           domain.WaitFor `json:"wait_for,omitempty"`
}

// Launched is the result of a launch, an exec or a start.
type Launched struct {
	JobID       *int      `json:"job_id"` // nil after a dry run, or with nothing to run
	Handle      *struct{} `json:"handle"` // SkyPilot's pickled handle; always null
	ClusterName string    `json:"cluster_name"`
	ClusterHash string    `json:"cluster_hash,omitempty"`
	Plan        *Plan     `json:"plan,omitempty"` // of a dry run
}

// Plan lists the places that could run a task, in the order that a launch tries them.
type Plan struct {
	Offers []Offer `json:"offers"`
}

// Offer is one place and size.
type Offer struct {
	Infra        string  `json:"infra"`
	Nodes        int     `json:"nodes"`
	CPUs         float64 `json:"cpus"`
	MemoryGB     float64 `json:"memory_gb"`
	Accelerators string  `json:"accelerators,omitempty"`
	// Manifest is what a launch would create there, where the site has such a thing. Only a dry run has it.
	Manifest string `json:"manifest,omitempty"`
}

// StatusBody is the body of POST /status, which results in a list of [Cluster], newest first.
type StatusBody struct {
	ClusterNames []string `json:"cluster_names"`     // names or globs; nil is all
	Refresh      string   `json:"refresh,omitempty"` // RefreshForce asks the sites first
	AllUsers     bool     `json:"all_users"`
}

// The values of [StatusBody.Refresh]. Watchers keep the store current, so AUTO is NONE.
const (
	RefreshNone  = "NONE"
	RefreshAuto  = "AUTO"
	RefreshForce = "FORCE"
)

// Cluster is a row of /status.
type Cluster struct {
	Name             string               `json:"name"`
	Status           domain.ClusterStatus `json:"status"`
	LaunchedAt       int64                `json:"launched_at"`
	Autostop         int                  `json:"autostop"` // idle minutes, or -1
	ToDown           bool                 `json:"to_down"`
	ClusterHash      string               `json:"cluster_hash"`
	ClusterEverUp    bool                 `json:"cluster_ever_up"`
	UserHash         string               `json:"user_hash"`
	UserName         string               `json:"user_name"`
	Workspace        string               `json:"workspace"`
	Nodes            int                  `json:"nodes"`
	Handle           *struct{}            `json:"handle"` // always null
	ResourcesStr     string               `json:"resources_str"`
	ResourcesStrFull string               `json:"resources_str_full"`
	Cloud            string               `json:"cloud"`
	Region           string               `json:"region"`
	LastUse          string               `json:"last_use"`
	LastEvent        string               `json:"last_event"`
	// The rest are ours.
	Infra   string   `json:"infra"`
	NodeIPs []string `json:"node_ips"`         // by rank, while it is up
	Pool    string   `json:"pool"`             // the worker pool that it belongs to
	Notice  string   `json:"notice,omitempty"` // what it waits for, or "no contact since …"
}

// ClusterBody is the body of POST /stop and POST /down, which result in null.
type ClusterBody struct {
	ClusterName string `json:"cluster_name"`
	Purge       bool   `json:"purge,omitempty"` // down: forget the cluster even if its site cannot be reached
}

// StartBody is the body of POST /start, which results in [Launched].
type StartBody struct {
	ClusterName  string         `json:"cluster_name"`
	IdleMinutes  *int           `json:"idle_minutes_to_autostop,omitempty"`
	WaitFor      domain.WaitFor `json:"wait_for,omitempty"`
	Down         bool           `json:"down,omitempty"`
	RetryUntilUp bool           `json:"retry_until_up,omitempty"`
	Force        bool           `json:"force,omitempty"` // a start always checks the nodes, so this changes nothing
}

// AutostopBody is the body of POST /autostop, which results in null.
type AutostopBody struct {
	ClusterName string         `json:"cluster_name"`
	IdleMinutes *int           `json:"idle_minutes"` // required; negative cancels
	WaitFor     domain.WaitFor `json:"wait_for,omitempty"`
	Down        bool           `json:"down,omitempty"`
}

// EventsBody is the body of POST /cluster_events. The result holds the newest
// Limit events, oldest first: each an [Event] with IncludeTimestamps, else its reason.
type EventsBody struct {
	ClusterName       string `json:"cluster_name,omitempty"`
	ClusterHash       string `json:"cluster_hash,omitempty"`
	EventType         string `json:"event_type"` // STATUS_CHANGE, DEBUG, or both with a comma between
	IncludeTimestamps bool   `json:"include_timestamps,omitempty"`
	Limit             int    `json:"limit,omitempty"` // 0 is 1,000
}

// Event is something that happened to a cluster.
type Event struct {
	Reason         string  `json:"reason"`
	TransitionedAt float64 `json:"transitioned_at"`
	// The rest are ours.
	Type   string               `json:"type"`
	Status domain.ClusterStatus `json:"status"` // after the event
}

// CheckBody is the body of POST /check. It logs what it found and how to mend it, and
// results in [Checked]. GET /enabled_clouds?expand=true lists what the last check enabled.
type CheckBody struct {
	Clouds    []string `json:"clouds"` // nil is all
	Verbose   bool     `json:"verbose,omitempty"`
	Workspace string   `json:"workspace,omitempty"`
}

// Checked maps a workspace to its enabled infrastructure, and that to its capabilities.
type Checked map[string]map[string][]string
