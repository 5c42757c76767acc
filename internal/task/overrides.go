package task

// Overrides are the command line's task flags, as typed. They travel beside the
// file's text and apply to each of its tasks. An empty field leaves the file's
// value, and "none" clears a field of the resources.
type Overrides struct {
	Name         string   `json:"name,omitempty"`
	Workdir      string   `json:"workdir,omitempty"`
	GitURL       string   `json:"git_url,omitempty"`
	GitRef       string   `json:"git_ref,omitempty"`
	Infra        string   `json:"infra,omitempty"`
	NumNodes     *int     `json:"num_nodes,omitempty"`
	CPUs         string   `json:"cpus,omitempty"`
	Memory       string   `json:"memory,omitempty"`
	GPUs         string   `json:"gpus,omitempty"`
	InstanceType string   `json:"instance_type,omitempty"`
	DiskSize     string   `json:"disk_size,omitempty"`
	DiskTier     string   `json:"disk_tier,omitempty"`
	NetworkTier  string   `json:"network_tier,omitempty"`
	Ports        []string `json:"ports,omitempty"`
	UseSpot      *bool    `json:"use_spot,omitempty"`
	ImageID      string   `json:"image_id,omitempty"`
	// JobRecovery is a strategy. It leaves the other fields of job_recovery as they are.
	JobRecovery string `json:"job_recovery,omitempty"`
	MaxDuration string `json:"max_duration,omitempty"`
	Priority    string `json:"priority,omitempty"`
	// Envs holds --env-file and then --env, with bare names already looked up.
	Envs    map[string]string `json:"envs,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
	// Swept holds the first member's value of each variable that a sweep varies. It comes from the sweep, and so does not travel.
	Swept map[string]string `json:"-"`
	// Config holds each --config: a dotted key of the `config` section, "=", and a YAML value.
	Config []string `json:"config,omitempty"`
}
