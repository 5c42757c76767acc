package plugin

import "encoding/json"

// Kind is the way in which tasks are to run. There may be more one day.
type Kind string

// The kinds of [Launch].
const (
	KindLaunch   Kind = "launch"   // on a cluster, which is made if need be
	KindExec     Kind = "exec"     // on a cluster that is up
	KindJob      Kind = "job"      // as a managed job
	KindOptimize Kind = "optimize" // not at all: the user asks where they would
)

// Launch is what a policy judges. Only changes to the tasks have an effect.
type Launch struct {
	Kind Kind `json:"kind"`
	// DryRun says that nothing will run.
	DryRun    bool   `json:"dry_run"`
	User      User   `json:"user"`
	Workspace string `json:"workspace"`
	// Cluster is empty unless the kind is launch or exec.
	Cluster string `json:"cluster"`
	// Sweep is nil unless the job is to run many times. Tasks are then those of the first member.
	Sweep *Sweep `json:"sweep,omitempty"`
	// Tasks has several for a pipeline or a job group. None may be added, removed or moved.
	Tasks []Task `json:"tasks"`
}

// Sweep is many managed jobs that differ only in some envs. A policy judges them once, and again at each retry.
// If it changes one of those envs, the sweep is refused.
type Sweep struct {
	// Size is the number of members.
	Size int `json:"size"`
	// MaxParallel is how many may run at once. Zero is no limit.
	MaxParallel int `json:"max_parallel"`
	// Values lists all that each of those envs takes.
	Values map[string][]string `json:"values"`
}

// Task is a task as it would run, with the command line's flags applied. Its maps are never nil.
// Where a script or a variable spells out a secret's value, it reads <redacted>.
type Task struct {
	NumNodes int               `json:"num_nodes"`
	Setup    string            `json:"setup"`
	Run      string            `json:"run"`
	Envs     map[string]string `json:"envs"`
	// MaxDurationSeconds is for managed jobs. Zero is no limit.
	MaxDurationSeconds int `json:"max_duration_seconds"`
	// Candidates are the resources that would do. A policy may add, remove and reorder them, but must leave one.
	Candidates []Resources `json:"candidates"`

	// The rest cannot be changed.

	Name        string   `json:"name"`
	SecretNames []string `json:"secret_names"`
	// SbatchOptions are the task's own, as in "--qos=high".
	SbatchOptions []string `json:"sbatch_options"`
	// PodConfig is the task's config.kubernetes.pod_config, or empty.
	PodConfig json.RawMessage `json:"pod_config,omitempty"`
}

// Resources is what each node needs, and where. Text is spelled as in a task file, and empty if not asked for.
type Resources struct {
	// Index is the candidate's place in the list that the policy got.
	// What is not shown here, such as ports, is taken from that one.
	Index  int    `json:"index"`
	Infra  string `json:"infra"`
	CPUs   string `json:"cpus"`
	Memory string `json:"memory"`
	// Accelerator is a model, such as H100, or the memory of each, such as 80GB+.
	Accelerator string `json:"accelerator"`
	// AcceleratorCount is per node, and may be a fraction.
	AcceleratorCount float64 `json:"accelerator_count"`
	// Image is empty, and ImageByRegion is not, if the task's image_id is a map. Setting Image replaces that map.
	Image string `json:"image"`
	// ImageByRegion cannot be changed.
	ImageByRegion map[string]string `json:"image_by_region,omitempty"`
	Labels        map[string]string `json:"labels"`
	// Priority is for managed jobs, and must be the same in all of a task's candidates.
	Priority int `json:"priority"`
	// Autostop is nil if neither the file nor a flag speaks of it. Managed jobs ignore it.
	Autostop *Autostop `json:"autostop"`
}

// Autostop says when a cluster gives its nodes back by itself.
type Autostop struct {
	Enabled     bool `json:"enabled"`
	IdleMinutes int  `json:"idle_minutes"`
	// Down takes the cluster down, where otherwise it would stop.
	Down bool `json:"down"`
	// WaitFor is jobs_and_ssh, jobs or none. Empty is the first.
	WaitFor string `json:"wait_for"`
}
