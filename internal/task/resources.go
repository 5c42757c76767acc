package task

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// DefaultDiskGB is SkyPilot's default disk_size, which its client writes into every task.
const DefaultDiskGB = 256

// Resources is one candidate: what each node needs, and where. Zero means not asked for.
type Resources struct {
	Infra       Infra        `json:"infra,omitzero"`
	CPUs        Amount       `json:"cpus,omitzero"`
	Memory      Memory       `json:"memory,omitzero"`
	Accelerator *Accelerator `json:"accelerator,omitempty"`
	// InstanceType is a public cloud's. A synthetic one, such as 4CPU--16GB, fills the three fields above instead.
	InstanceType string           `json:"instance_type,omitempty"`
	Autostop     *domain.Autostop `json:"autostop,omitempty"` // nil: not given; `autostop: false` is not Enabled
	AutostopHook *Hook            `json:"autostop_hook,omitempty"`
	Hooks        []Hook           `json:"hooks,omitempty"`
	JobRecovery  *JobRecovery     `json:"job_recovery,omitempty"`
	Priority     int              `json:"priority,omitempty"`
	Ports        []PortRange      `json:"ports,omitempty"` // sorted and merged

	ImageID       string            `json:"image_id,omitempty"` // as written, with any "docker:"
	ImageByRegion map[string]string `json:"image_by_region,omitempty"`
	UseSpot       bool              `json:"use_spot,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	DiskGB        float64           `json:"disk_gb,omitempty"`
	EphemeralGB   float64           `json:"ephemeral_gb,omitempty"`
	DiskTier      string            `json:"disk_tier,omitempty"`
	NetworkTier   string            `json:"network_tier,omitempty"`
	// Other holds, by key, the settings that have no field above, such as accelerator_args.
	Other map[string]json.RawMessage `json:"other,omitempty"`

	Lines Lines `json:"lines,omitempty"`
}

// Amount is a number of CPUs. The zero Amount is unset.
type Amount struct {
	Value   float64 `json:"value"`
	AtLeast bool    `json:"at_least,omitempty"`
}

// Memory is a size in units of 1024³ bytes. The zero Memory is unset.
type Memory struct {
	GB      float64 `json:"gb"`
	AtLeast bool    `json:"at_least,omitempty"`
	PerCPU  bool    `json:"per_cpu,omitempty"`
}

// Accelerator asks for GPUs by model (Name) or by the memory of each (MemoryGB), never both.
type Accelerator struct {
	Name          string  `json:"name,omitempty"` // as written; compare without regard to case
	Count         float64 `json:"count"`          // per node; above zero, and may be a fraction
	MemoryGB      float64 `json:"memory_gb,omitempty"`
	MemoryAtLeast bool    `json:"memory_at_least,omitempty"`
	Vendor        string  `json:"vendor,omitempty"` // lower case; only with MemoryGB
}

// The strategies of [JobRecovery].
const (
	Failover        = "FAILOVER"
	EagerNextRegion = "EAGER_NEXT_REGION"
)

// JobRecovery says how a managed job is started again.
type JobRecovery struct {
	Strategy            string `json:"strategy,omitempty"` // empty: the default
	MaxRestartsOnErrors int    `json:"max_restarts_on_errors,omitempty"`
	RecoverOnExitCodes  []int  `json:"recover_on_exit_codes,omitempty"`
	// WarningSignal, such as "USR1", goes to every rank GraceSeconds before a time limit. Zero values mean the defaults.
	WarningSignal string `json:"warning_signal,omitempty"`
	GraceSeconds  *int   `json:"grace_seconds,omitempty"`
	// UnreachableAfterSeconds, unless 0, is the lease of a node on an SSH pool: after that long out of contact, it stops itself.
	UnreachableAfterSeconds int `json:"unreachable_after_seconds,omitempty"`
}

// PortRange is the ports From to To, both included.
type PortRange struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// String is the task file's spelling, such as "4+", or "" when unset.
func (a Amount) String() string {
	if a.Value == 0 {
		return ""
	}
	return number(a.Value) + plus(a.AtLeast)
}

// String is the task file's spelling, such as "16GB+" or "4x", or "" when unset.
func (m Memory) String() string {
	switch {
	case m.GB == 0:
		return ""
	case m.PerCPU:
		return number(m.GB) + "x"
	}
	return number(m.GB) + "GB" + plus(m.AtLeast)
}

// String is the task file's spelling, such as "H100:8" or "nvidia:80GB+:2".
func (a Accelerator) String() string {
	what := a.Name
	if what == "" {
		what = number(a.MemoryGB) + "GB" + plus(a.MemoryAtLeast)
	}
	if a.Vendor != "" {
		what = a.Vendor + ":" + what
	}
	return what + ":" + number(a.Count)
}

// String is "8000" or "8000-8010".
func (p PortRange) String() string {
	if p.From == p.To {
		return strconv.Itoa(p.From)
	}
	return strconv.Itoa(p.From) + "-" + strconv.Itoa(p.To)
}

// String sums the candidate up for a message: "slurm/hpc (cpus=4+, gpus=H100:8)".
func (r Resources) String() string {
	where := "any infra"
	if r.Infra != (Infra{}) {
		where = r.Infra.String()
	}
	var needs []string
	add := func(key, value string) {
		if value != "" {
			needs = append(needs, key+"="+value)
		}
	}
	add("instance_type", r.InstanceType)
	add("cpus", r.CPUs.String())
	add("memory", r.Memory.String())
	if r.Accelerator != nil {
		add("gpus", r.Accelerator.String())
	}
	if r.UseSpot {
		needs = append(needs, "spot")
	}
	if len(needs) == 0 {
		return where
	}
	return where + " (" + strings.Join(needs, ", ") + ")"
}

func number(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

func plus(atLeast bool) string {
	if atLeast {
		return "+"
	}
	return ""
}
