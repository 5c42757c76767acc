package task

import (
	"slices"
	"strings"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
)

// The providers that are not public clouds.
const (
	Local      = "local"
	Slurm      = "slurm"
	Kubernetes = "kubernetes"
	SSH        = "ssh"
)

// runnable are the providers that tasks run on: the kinds of infrastructure.
var runnable = []string{Local, Slurm, Kubernetes, SSH}

// clouds are the public clouds that SkyPilot knows. A file that names one is well formed.
var clouds = []string{
	"aws", "azure", "cudo", "do", "fluidstack", "gcp", "hyperbolic", "ibm", "lambda", "mithril", "nebius", "oci",
	"paperspace", "primeintellect", "runpod", "scp", "seeweb", "shadeform", "vast", "verda", "vsphere", "yotta",
}

// Providers lists every name that [Infra.Provider] can hold.
func Providers() []string { return slices.Concat(runnable, clouds) }

// Infra says where a task may run. An empty part means any.
type Infra struct {
	Provider string `json:"provider,omitempty"` // lower case; "kubernetes" for k8s
	// Region is a Slurm cluster, a Kubernetes context or an SSH pool (without SkyPilot's "ssh-" prefix).
	Region string `json:"region,omitempty"`
	Zone   string `json:"zone,omitempty"` // a Slurm partition
}

// ParseInfra reads PROVIDER[/REGION[/ZONE]], where "*" is any. Its errors are [domain.ErrInvalid].
func ParseInfra(s string) (Infra, error) {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return Infra{}, domain.Errorf(domain.ErrInvalid, "an infra cannot hold a control character; write PROVIDER[/REGION[/ZONE]]")
	}
	provider, rest, _ := strings.Cut(strings.Trim(strings.TrimSpace(s), "/"), "/")
	in := Infra{Provider: strings.ToLower(infraPart(provider))}
	if in.Provider == "k8s" {
		in.Provider = Kubernetes
	}
	if in.Provider != "" && !slices.Contains(Providers(), in.Provider) {
		return Infra{}, domain.Errorf(domain.ErrInvalid,
			"unknown provider %.40q; use local, slurm[/CLUSTER[/PARTITION]], k8s[/CONTEXT] or ssh[/POOL]", provider)
	}
	if in.Provider == Kubernetes || in.Provider == SSH { // these have no zones, and a context's name may hold slashes
		in.Region = infraPart(rest)
		return in, nil
	}
	region, zone, hasZone := strings.Cut(rest, "/")
	if strings.Contains(zone, "/") || hasZone && strings.TrimSpace(region) == "" {
		return Infra{}, domain.Errorf(domain.ErrInvalid, "%.80q is not PROVIDER[/REGION[/ZONE]]; write * for a part that may be any", s)
	}
	in.Region, in.Zone = infraPart(region), infraPart(zone)
	return in, nil
}

func infraPart(s string) string {
	if s = strings.TrimSpace(s); s != "*" {
		return s
	}
	return ""
}

// String is the form that [ParseInfra] reads; "*" for the zero Infra.
func (in Infra) String() string {
	parts := []string{in.Provider, in.Region, in.Zone}
	for len(parts) > 1 && parts[len(parts)-1] == "" {
		parts = parts[:len(parts)-1]
	}
	for i, p := range parts {
		if p == "" {
			parts[i] = "*"
		}
	}
	return strings.Join(parts, "/")
}
