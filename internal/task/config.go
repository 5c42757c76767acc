package task

import (
	"encoding/json"
	"slices"
)

// Config is a task's `config` section: settings that it overrides for itself.
type Config struct {
	Slurm            SlurmConfig `json:"slurm,omitzero"`
	Kubernetes       PodConfig   `json:"kubernetes,omitzero"`
	SSH              PodConfig   `json:"ssh,omitzero"`
	DockerRunOptions []string    `json:"docker_run_options,omitempty"`
	DisableECC       bool        `json:"disable_ecc,omitempty"`
	ActiveWorkspace  string      `json:"active_workspace,omitempty"`
	Hooks            []Hook      `json:"hooks,omitempty"`
	// Other holds, by dotted name, the settings that have no field above, such as a public cloud's.
	Other map[string]json.RawMessage `json:"other,omitempty"`
}

// SlurmConfig is `config.slurm`.
type SlurmConfig struct {
	SbatchOptions []SbatchOption `json:"sbatch_options,omitempty"` // in the file's order
	CPUPartition  string         `json:"cpu_partition,omitempty"`
}

// SbatchOption is one option for sbatch. With neither Bare nor Off it reads --Name=Value.
type SbatchOption struct {
	Name  string `json:"name"`            // letters, digits and hyphens, without the leading ones
	Value string `json:"value,omitempty"` // one line, not quoted for a shell or a batch script
	Bare  bool   `json:"bare,omitempty"`  // written as true: a flag without a value
	Off   bool   `json:"off,omitempty"`   // written as false or null: leave it out, even if the settings give it
}

// PodConfig is `config.kubernetes` or `config.ssh`.
type PodConfig struct {
	Pod            json.RawMessage `json:"pod_config,omitempty"`
	CustomMetadata json.RawMessage `json:"custom_metadata,omitempty"`
	// ProvisionTimeout is in seconds; negative is for ever, and nil leaves the default.
	ProvisionTimeout *int `json:"provision_timeout,omitempty"`

	// These are for Kubernetes alone.
	Queue          string `json:"queue,omitempty"` // Kueue's
	RemoteIdentity string `json:"remote_identity,omitempty"`
	// LimitRatio is a pod's limits over its requests; 0 is no limits, and nil leaves the default.
	LimitRatio *float64 `json:"limit_ratio,omitempty"`
}

// Hook is a script to run when something happens to the cluster.
type Hook struct {
	Run            string   `json:"run"`
	Events         []string `json:"events"` // of stop, preemption and down
	TimeoutSeconds int      `json:"timeout_seconds"`
}

// AllHooks returns the hooks of the task on one of its candidates: those of
// config.hooks, then of resources.hooks, then resources.autostop.hook.
func (t *Task) AllHooks(r Resources) []Hook {
	hooks := slices.Concat(t.Config.Hooks, r.Hooks)
	if r.AutostopHook != nil {
		hooks = append(hooks, *r.AutostopHook)
	}
	return hooks
}
