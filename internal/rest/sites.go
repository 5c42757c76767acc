package rest

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/task"
)

// SessionMarker is the line in a request's log that asks its client to connect to the
// WebSocket /ssh-interactive-auth?session_id=ID, and to relay its raw terminal until the
// server closes. A client without a terminal adds decline=true (ours).
func SessionMarker(id string) string { return `<sky-interactive session="` + id + `"/>` }

var sessionMarker = regexp.MustCompile(`^<sky-interactive session="([0-9a-f-]{36})"/>$`)

// ParseSessionMarker returns the session that a line announces, if it is a [SessionMarker].
func ParseSessionMarker(line string) (id string, ok bool) {
	if m := sessionMarker.FindStringSubmatch(line); m != nil {
		return m[1], true
	}
	return "", false
}

// Question is a text message (ours) for a client that added questions=true: the text
// so far, which comes in binary messages, ends with a question, and its answer is due.
type Question struct {
	Echo bool `json:"echo"` // false for a secret
}

// LoginBody is the body of POST /login (ours), which results in null.
type LoginBody struct {
	Site string `json:"site"` // its name, or KIND/NAME
	// InstallKey adds the key of the caller's own account to its authorized_keys.
	InstallKey bool `json:"install_key,omitempty"`
}

// Site is a row of GET /sites (ours), which answers at once with what the last check and login found.
type Site struct {
	Infra      string `json:"infra"`
	Name       string `json:"name"`
	Enabled    bool   `json:"enabled"`
	NeedsLogin bool   `json:"needs_login"`
	Detail     string `json:"detail"`
	// Unchecked says that the row is from the server's own check, and not from one of the caller's.
	Unchecked bool `json:"unchecked,omitempty"`
	// `aloft login` adds these from the site's [Login].
	Way  Way    `json:"way,omitempty"`
	User string `json:"user,omitempty"`
}

// CapacityBody is the body of POST /capacity (ours), which asks the sites and results in a list of [Node].
type CapacityBody struct {
	Infra string `json:"infra,omitempty"` // empty is all
	// Unattended is for a look that nobody asked for: it puts no question, and ends no pause between logins.
	Unattended bool `json:"unattended,omitempty"`
}

// Node is what one node has.
type Node struct {
	Infra      string   `json:"infra"`
	Name       string   `json:"node_name"`
	Partitions []string `json:"partitions"`
	State      string   `json:"node_state"`
	CPUs       float64  `json:"vcpu_count"`
	MemoryGB   float64  `json:"memory_gb"`
	GPUs       []GPUs   `json:"gpus"`
	// Unknown marks a row that stands for all the nodes of a site which does not show them.
	Unknown bool `json:"capacity_unknown,omitempty"`

	// Not every site says these.
	IP           string   `json:"ip_address,omitempty"`
	Down         bool     `json:"down,omitempty"`
	FreeCPUs     *float64 `json:"cpu_free,omitempty"`
	FreeMemoryGB *float64 `json:"memory_free_gb,omitempty"`
}

// GPUs is a node's GPUs of one model.
type GPUs struct {
	Name  string `json:"gpu_type"`
	Total int    `json:"total_gpus"`
	Free  int    `json:"free_gpus"` // -1 if unknown
}

// SlurmBody is the body of /slurm_node_info, which results in a list of [SlurmNode],
// and of /slurm_gpu_availability, which results in a list of [SiteGPUs].
type SlurmBody struct {
	Site           string `json:"slurm_cluster_name"` // empty is the first for nodes, and all for GPUs
	NameFilter     string `json:"name_filter"`
	QuantityFilter int    `json:"quantity_filter"`
}

// SlurmNode is a row of /slurm_node_info. Of several GPU models it shows the first.
type SlurmNode struct {
	Name      string  `json:"node_name"`
	Site      string  `json:"slurm_cluster_name"`
	Partition string  `json:"partition"` // all of them, with commas between
	State     string  `json:"node_state"`
	GPUType   *string `json:"gpu_type"`
	TotalGPUs int     `json:"total_gpus"`
	FreeGPUs  int     `json:"free_gpus"`
	CPUs      float64 `json:"vcpu_count"`
	MemoryGB  float64 `json:"memory_gb"`
}

// SiteGPUs is written as lists: [site, [[name, counts, total, free], …]].
type SiteGPUs struct {
	Site string
	GPUs []Availability
	// WithError adds the null by which SkyPilot's later clients see that the site answered.
	WithError bool
}

// MarshalJSON writes the list.
func (s SiteGPUs) MarshalJSON() ([]byte, error) {
	gpus := make([][]any, len(s.GPUs))
	for i, g := range s.GPUs {
		gpus[i] = []any{g.Name, g.Counts, g.Total, g.Free}
	}
	row := []any{s.Site, gpus}
	if s.WithError {
		row = append(row, nil)
	}
	return json.Marshal(row)
}

// Availability sums one model up over a site.
type Availability struct {
	Name string `json:"gpu_type"`
	// Counts are the usual numbers to ask for on a node: the powers of two up to what one has, and that.
	Counts []int `json:"counts"`
	Total  int   `json:"total_gpus"`
	Free   int   `json:"free_gpus"`
}

// SumGPUs sums nodes up by model, in order of name. With a name, or a least count, it leaves out the GPUs that are no match.
func SumGPUs(nodes []Node, name string, least int) []Availability {
	var sums []Availability
	for _, node := range nodes {
		for _, g := range node.GPUs {
			if g.Total == 0 || g.Total < least || name != "" && !gpu.Matches(task.Accelerator{Name: name}, g.Name) {
				continue
			}
			i := slices.IndexFunc(sums, func(a Availability) bool { return a.Name == g.Name })
			if i < 0 {
				i, sums = len(sums), append(sums, Availability{Name: g.Name})
			}
			sum := &sums[i]
			sum.Total, sum.Free, sum.Counts = sum.Total+g.Total, max(sum.Free+g.Free, domain.UnknownCount), append(sum.Counts, g.Total)
			for n := 1; n < g.Total; n *= 2 {
				sum.Counts = append(sum.Counts, n)
			}
			slices.Sort(sum.Counts)
			sum.Counts = slices.Compact(sum.Counts)
		}
	}
	slices.SortFunc(sums, func(a, b Availability) int { return strings.Compare(a.Name, b.Name) })
	return sums
}

// BySite splits nodes, which come site by site.
func BySite(nodes []Node) [][]Node {
	var sites [][]Node
	for i, node := range nodes {
		if i == 0 || node.Infra != nodes[i-1].Infra {
			sites = append(sites, nil)
		}
		sites[len(sites)-1] = append(sites[len(sites)-1], node)
	}
	return sites
}

// Region is the node's site as SkyPilot's client knows it.
func (n Node) Region() string {
	kind, name, _ := strings.Cut(n.Infra, "/")
	return Region(kind, name)
}

// Site is the name of the node's site.
func (n Node) Site() string {
	_, name, _ := strings.Cut(n.Infra, "/")
	return name
}
