package domain

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const maxAllowed = 10_000

var workspaceName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}$`)

// Workspace says who may use which infrastructure. The zero one lets everyone use all.
type Workspace struct {
	Name string
	WorkspaceConfig
	// FromSettings says that config.yaml defines it, and so no call may change it.
	FromSettings bool
	// Deleted says that only its history is left, which stays as private as it was.
	Deleted bool
}

// WorkspaceConfig is a workspace's definition, in SkyPilot's layout.
type WorkspaceConfig struct {
	Private bool `json:"private,omitempty"`
	// AllowedUsers are the names or ids of those who may enter a private one, besides admins.
	AllowedUsers []string        `json:"allowed_users,omitempty"`
	Slurm        SlurmLimit      `json:"slurm,omitzero"`
	Kubernetes   KubernetesLimit `json:"kubernetes,omitzero"`
	SSH          SSHLimit        `json:"ssh,omitzero"`
	Local        LocalLimit      `json:"local,omitzero"`
}

// SlurmLimit is what a workspace may use of Slurm.
type SlurmLimit struct {
	Disabled bool      `json:"disabled,omitempty"`
	Sites    SiteNames `json:"allowed_clusters,omitzero"`
}

// KubernetesLimit is what a workspace may use of Kubernetes.
type KubernetesLimit struct {
	Disabled bool      `json:"disabled,omitempty"`
	Sites    SiteNames `json:"allowed_contexts,omitzero"`
}

// SSHLimit is what a workspace may use of the SSH pools.
type SSHLimit struct {
	Disabled bool      `json:"disabled,omitempty"`
	Sites    SiteNames `json:"allowed_node_pools,omitzero"`
}

// LocalLimit says whether a workspace may use the server's own machine.
type LocalLimit struct {
	Disabled bool `json:"disabled,omitempty"`
}

// SiteNames lists the sites that are allowed. Nil, which may be written "all", allows all; an empty list allows none.
type SiteNames []string

// UnmarshalJSON reads a list or "all".
func (n *SiteNames) UnmarshalJSON(data []byte) error {
	return n.UnmarshalYAML(func(v any) error { return json.Unmarshal(data, v) })
}

// UnmarshalYAML reads a list or "all".
func (n *SiteNames) UnmarshalYAML(decode func(any) error) error {
	var word string
	if decode(&word) == nil && (word == "all" || word == "") {
		*n = nil
		return nil
	}
	names := []string{}
	if decode(&names) != nil {
		return Errorf(ErrInvalid, "the allowed sites are neither a list of names nor the word all")
	}
	*n = append(SiteNames{}, names...)
	return nil
}

// CheckWorkspaceName refuses a name that no workspace can have.
func CheckWorkspaceName(name string) error {
	if !workspaceName.MatchString(name) {
		return Errorf(ErrInvalid, "%.80q cannot name a workspace; use up to 63 letters, digits, '_', '.' and '-', the first a letter or a digit", name)
	}
	return nil
}

// Check refuses a definition that cannot be meant.
func (w Workspace) Check() error {
	if len(w.AllowedUsers) > 0 && !w.Private {
		return Errorf(ErrInvalid, "workspace %.80q has allowed_users but is open to all; make it private, or remove them", w.Name)
	}
	for _, list := range [][]string{w.AllowedUsers, w.Slurm.Sites, w.Kubernetes.Sites, w.SSH.Sites} {
		if len(list) > maxAllowed || slices.ContainsFunc(list, func(name string) bool { return strings.TrimSpace(name) == "" || len(name) > 320 }) {
			return Errorf(ErrInvalid, "a list of workspace %.80q is not one of names; give at most %d, each of 1 to 320 bytes", w.Name, maxAllowed)
		}
	}
	return CheckWorkspaceName(w.Name)
}

// Equal reports whether two definitions say the same in the same order.
func (c WorkspaceConfig) Equal(other WorkspaceConfig) bool { return c.String() == other.String() }

// String is the definition as JSON.
func (c WorkspaceConfig) String() string {
	text, _ := json.Marshal(c) // it holds only strings and booleans
	return string(text)
}

// Sites returns those that may be used of a kind of infrastructure.
func (c WorkspaceConfig) Sites(kind string) SiteNames {
	var disabled bool
	var sites SiteNames
	switch kind {
	case "slurm":
		disabled, sites = c.Slurm.Disabled, c.Slurm.Sites
	case "kubernetes":
		disabled, sites = c.Kubernetes.Disabled, c.Kubernetes.Sites
	case "ssh":
		disabled, sites = c.SSH.Disabled, c.SSH.Sites
	case "local":
		disabled = c.Local.Disabled
	}
	if disabled {
		return SiteNames{}
	}
	return sites
}

// Allows reports whether a site may be used or, given "", any of its kind.
func (c WorkspaceConfig) Allows(kind, site string) bool {
	sites := c.Sites(kind)
	return sites == nil || site == "" && len(sites) > 0 || slices.Contains(sites, site)
}

// CheckPlace is [WorkspaceConfig.Allows] with a refusal.
func (w Workspace) CheckPlace(kind, site string) error {
	if w.Allows(kind, site) {
		return nil
	}
	refused := Site{Kind: kind, Name: site}.Infra()
	if sites := w.Sites(kind); len(sites) > 0 {
		refused += ", only " + Some(sites, ", ")
	}
	return Errorf(ErrUnavailable, "workspace %s does not allow %s; `aloft workspaces list` shows what each allows", w.Name, refused)
}
