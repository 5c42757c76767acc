package config

import (
	"cmp"
	"fmt"

	"github.com/goccy/go-yaml"

	"github.com/aloft-run/aloft/internal/yamlfile"
)

// Settings is the content of config.yaml in the home.
type Settings struct {
	APIServer APIServer `yaml:"api_server"`
	Auth      Auth      `yaml:"auth"`
	Buckets   Buckets   `yaml:"buckets"`
	Jobs      Jobs      `yaml:"jobs"`
	Local     Local     `yaml:"local"`
	RBAC      RBAC      `yaml:"rbac"`
	Slurm     Slurm     `yaml:"slurm"`

	ActiveWorkspace string     `yaml:"active_workspace"`
	Workspaces      Workspaces `yaml:"workspaces"`
	Limits          Limits     `yaml:"limits"`

	Kubernetes Kubernetes `yaml:"kubernetes"`
	SSH        SSH        `yaml:"ssh"`

	Database Database `yaml:"database"`
	Blobs    Blobs    `yaml:"blobs"`
	Temporal Temporal `yaml:"temporal"`
	Worker   Worker   `yaml:"worker"`
}

// APIServer holds the settings of the server, and those by which a client finds it.
type APIServer struct {
	Endpoint    string  `yaml:"endpoint"` // empty is the local server
	Token       string  `yaml:"service_account_token"`
	CAFile      string  `yaml:"ca_file"` // a private authority that the client trusts
	MaxUploadGB float64 `yaml:"max_upload_gb"`
	LogLevel    string  `yaml:"log_level"`
	// For these three, zero is the default.
	MaxSSHSessions uint32 `yaml:"max_ssh_sessions"`
	DrainSeconds   uint8  `yaml:"drain_seconds"`
	MetricsPort    uint16 `yaml:"metrics_port"`

	Listen    Listen    `yaml:",inline"`
	Retention Retention `yaml:",inline"`
}

// Local overrides what the local infrastructure takes this machine to have. Zero is as detected.
type Local struct {
	CPUs     float64 `yaml:"cpus"`
	MemoryGB float64 `yaml:"memory_gb"`
	// Dir holds its clusters. Separate workers have no local without one.
	Dir string `yaml:"dir"`
}

// Buckets is about those that tasks use.
type Buckets struct {
	// Endpoints are servers on private networks that the server may call for users who are not admins.
	Endpoints []string `yaml:"endpoints"`
}

const defaultMaxUploadGB = 20

// Settings reads config.yaml, which may be missing, and fills in the defaults.
func (h Home) Settings() (Settings, error) {
	path := h.Path("config.yaml")
	var s Settings
	if err := yamlfile.Read(path, &s, yaml.DisallowUnknownField()); err != nil {
		return s, fmt.Errorf("%s: %w; docs/settings.md lists the settings", path, err)
	}
	s.fromEnvironment(h)
	for name, value := range map[string]float64{
		"api_server.max_upload_gb": s.APIServer.MaxUploadGB,
		"local.cpus":               s.Local.CPUs,
		"local.memory_gb":          s.Local.MemoryGB,
	} {
		if !(value >= 0 && value < 1e6) {
			return s, fmt.Errorf("%s: %s is %v; give a positive number below a million", path, name, value)
		}
	}
	if err := cmp.Or(s.APIServer.Retention.check(), s.RBAC.check(), s.Auth.check(), s.Workspaces.check(), s.Limits.check(), s.Temporal.check(), s.Worker.check()); err != nil {
		return s, fmt.Errorf("%s: %w", path, err)
	}
	if s.APIServer.MaxUploadGB == 0 {
		s.APIServer.MaxUploadGB = defaultMaxUploadGB
	}
	return s, nil
}
