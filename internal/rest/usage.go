package rest

import "github.com/aloft-run/aloft/internal/domain"

// The routes of this file.
const (
	PathClusterDetail = "/cluster_detail"
	PathClusterUsage  = "/cluster_usage"
	PathCostReport    = "/cost_report"
	PathCostSummary   = "/cost_report/summary"
)

// ClusterDetail is the result of POST /cluster_detail, whose body is a [ClusterRef].
type ClusterDetail struct {
	Cluster
	JobID      int                    `json:"job_id,omitempty"`      // the managed job that it serves
	SiteHandle string                 `json:"site_handle,omitempty"` // such as a Slurm job id
	Allocation domain.AllocationState `json:"allocation,omitempty"`  // of the nodes that it holds or waits for
	CanStop    bool                   `json:"can_stop"`
	WaitFor    domain.WaitFor         `json:"wait_for,omitempty"` // what its autostop waits for
	NodeList   []ClusterNode          `json:"node_list"`          // by rank: those that it has, or had last
	Phases     []LaunchPhase          `json:"phases"`             // of the launch or start that got those nodes
}

// ClusterNode is one of a cluster's nodes.
type ClusterNode struct {
	Name string   `json:"name"`
	IP   string   `json:"ip"`
	GPUs []string `json:"gpus"` // device ids
}

// LaunchPhase is a part of a launch.
type LaunchPhase struct {
	Name    string  `json:"name"` // plan, nodes, files, start or setup
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
	Open    bool    `json:"open,omitempty"` // it is still under way
}

// UsageBody is the body of POST /cluster_usage, which results in [Usage].
type UsageBody struct {
	ClusterRef
	Seconds int64 `json:"seconds,omitempty"` // how far back from now, or from the last sample of a cluster that is not up; 0 is all
	Points  int   `json:"points,omitempty"`  // the most to return; 0 is 240
	Node    *int  `json:"node,omitempty"`    // a rank; nil is all
}

// Usage is a cluster's use over time.
type Usage struct {
	Step  int64 `json:"step"` // seconds that each point covers
	Nodes int   `json:"nodes"`
	// These are what each node has, or 0 if that is not known.
	CPUs        float64 `json:"cpus"`
	MemoryGB    float64 `json:"memory_gb"`
	GPUs        float64 `json:"gpus"`
	GPUMemoryGB float32 `json:"gpu_memory_gb"`
	// Points are oldest first. A step with no sample has none.
	Points []UsagePoint `json:"points"`
}

// UsagePoint is the mean use of a node during the step that begins at Time.
type UsagePoint struct {
	Time        int64   `json:"time"`
	CPUs        *Spread `json:"cpus"`
	MemoryGB    *Spread `json:"memory_gb"`
	GPUPercent  *Spread `json:"gpu_percent,omitempty"`
	GPUMemoryGB *Spread `json:"gpu_memory_gb,omitempty"`
}

// Spread is a measure across nodes.
type Spread struct {
	Mean float32 `json:"mean"`
	Min  float32 `json:"min"`
	Max  float32 `json:"max"`
}

// CostBody is the body of POST /cost_report, which results in a list of [ClusterCost], the
// last launched first, and of POST /cost_report/summary, which results in a [CostSummary].
type CostBody struct {
	Days           *int     `json:"days,omitempty"` // back from Until; nil is 30
	ClusterNames   []string `json:"cluster_names,omitempty"`
	ClusterHashes  []string `json:"cluster_hashes,omitempty"` // a cluster in either list is counted; with neither, all are
	ExcludeManaged bool     `json:"exclude_managed_clusters,omitempty"`
	// The rest are ours.
	Since       *int64 `json:"since,omitempty"` // Unix seconds; in place of Days
	Until       *int64 `json:"until,omitempty"` // nil is now
	AllUsers    bool   `json:"all_users,omitempty"`
	InWorkspace string `json:"in_workspace,omitempty"`
	Limit       int    `json:"limit,omitempty"` // of the clusters listed, never of the totals; 0 is 10,000
}

// Hours is what was held in a period, whether or not it was busy.
type Hours struct {
	GPUHours float64 `json:"gpu_hours"`
	CPUHours float64 `json:"cpu_hours"`
}

// ClusterCost is a row of /cost_report. Its times and hours are those within the period.
type ClusterCost struct {
	Name           string                `json:"name"`
	ClusterHash    string                `json:"cluster_hash"`
	Status         *domain.ClusterStatus `json:"status"` // null once it is down
	LaunchedAt     int64                 `json:"launched_at"`
	Duration       int64                 `json:"duration"`        // seconds
	UsageIntervals [][2]int64            `json:"usage_intervals"` // each a start and an end
	NumNodes       int                   `json:"num_nodes"`
	ResourcesStr   string                `json:"resources_str"`
	TotalCost      float64               `json:"total_cost"` // always 0: these sites have no prices
	UserHash       string                `json:"user_hash"`
	UserName       string                `json:"user_name"`
	Workspace      string                `json:"workspace"`
	// The rest are ours.
	Infra     string           `json:"infra"`
	JobID     int              `json:"job_id,omitempty"` // the managed job of which it was an attempt
	Placement domain.Placement `json:"-"`
	Hours
}

// CostSummary adds up a period. Each list but Steps has the most GPU-hours first, and then the most CPU-hours.
type CostSummary struct {
	Since      int64       `json:"since"`
	Until      int64       `json:"until"`
	Total      CostGroup   `json:"total"`
	Users      []CostGroup `json:"users"`
	Workspaces []CostGroup `json:"workspaces"`
	GPUs       []CostGroup `json:"gpus"` // by model
	// Steps divide the period from Since on, into spans of Step seconds.
	Step     int64         `json:"step"`
	Steps    []Hours       `json:"steps"`
	Clusters []ClusterCost `json:"clusters"`
}

// CostGroup is the sum of some clusters.
type CostGroup struct {
	Name     string `json:"name,omitempty"`
	Clusters int    `json:"clusters"`
	Hours
}
