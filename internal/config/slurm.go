package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/lexer"

	"github.com/aloft-run/aloft/internal/yamlfile"
)

// Slurm is the slurm section of a settings file.
type Slurm struct {
	AllowedClusters *Names `yaml:"allowed_clusters"` // nil, or "all" alone, allows every site
	SlurmSite       `yaml:",inline"`
	Clusters        map[string]SlurmCluster `yaml:"cluster_configs"`
}

// SlurmCluster is what a settings file says of one site.
type SlurmCluster struct {
	SlurmSite  `yaml:",inline"`
	Partitions map[string]SlurmPartition `yaml:"partition_configs"`
	// SharedAccount opens the login of ~/.slurm/config to everyone who has no account of their own.
	SharedAccount *bool `yaml:"shared_account"`
}

// SlurmPartition is what a settings file says of one partition.
type SlurmPartition struct {
	SbatchOptions map[string]SbatchValue `yaml:"sbatch_options"`
}

// SlurmSite holds the settings that may be given for all sites or for one. Zero is not given.
type SlurmSite struct {
	SbatchOptions   map[string]SbatchValue `yaml:"sbatch_options"`
	CPUPartition    string                 `yaml:"cpu_partition"`
	GPUPartitionMap map[string]Names       `yaml:"gpu_partition_map"`
	Workdir         string                 `yaml:"workdir"`
	Tmpdir          string                 `yaml:"tmpdir"`
	// ProvisionTimeout is in seconds; negative is for ever.
	ProvisionTimeout *int `yaml:"provision_timeout"`

	MemoryFlag       MemoryFlag       `yaml:"memory_flag"`
	ContainerRuntime ContainerRuntime `yaml:"container_runtime"`
	NodeAccess       NodeAccess       `yaml:"node_access"`
	SystemSSH        *bool            `yaml:"system_ssh"`
	CallBudget       CallBudget       `yaml:"call_budget"`
}

// CallBudget bounds one login's calls to a site's controller. Zero is no bound.
type CallBudget struct {
	PerMinute float64 `yaml:"per_minute"`
	Burst     int     `yaml:"burst"`
	// StatusInterval is the least number of seconds between two calls of squeue.
	StatusInterval int `yaml:"status_interval"`
}

// auto leaves a choice to Aloft. [SlurmSettings.Site] gives it as "".
const auto = "auto"

// MemoryFlag is how a job asks for memory.
type MemoryFlag string

// The ways to ask for memory.
const (
	MemoryPerNode MemoryFlag = "per-node"
	MemoryPerCPU  MemoryFlag = "per-cpu"
	MemoryNone    MemoryFlag = "none"
)

// ContainerRuntime is what runs a task's image.
type ContainerRuntime string

// The container runtimes.
const (
	Pyxis       ContainerRuntime = "pyxis"
	Apptainer   ContainerRuntime = "apptainer"
	Singularity ContainerRuntime = "singularity"
	NoRuntime   ContainerRuntime = "none"
)

// NodeAccess is how the login node reaches the agents.
type NodeAccess string

// The ways to reach a node.
const (
	AccessTCP  NodeAccess = "tcp"
	AccessSrun NodeAccess = "srun"
)

// Names is a list that may be written as one name.
type Names []string

// UnmarshalYAML implements [yaml.InterfaceUnmarshaler].
func (n *Names) UnmarshalYAML(decode func(any) error) error {
	var one string
	err := decode((*[]string)(n))
	if err != nil && decode(&one) == nil {
		*n, err = Names{one}, nil
	}
	return err
}

// SbatchValue is an sbatch option's value. The zero value, written as false or null, takes the option away.
type SbatchValue struct {
	Given bool
	Bare  bool // written as true
	Text  string
}

// UnmarshalYAML implements [yaml.BytesUnmarshaler]. It takes numbers as they are written: an account may be 007.
func (v *SbatchValue) UnmarshalYAML(text []byte) error {
	var value any
	if err := yaml.Unmarshal(text, &value); err != nil {
		return err
	}
	switch value := value.(type) {
	case nil:
	case bool:
		*v = SbatchValue{Given: value, Bare: value}
	case string:
		*v = SbatchValue{Given: true, Text: value}
	case []any, map[string]any:
		return errors.New("an sbatch option has a list or a map for its value; write one line of text")
	default:
		*v = SbatchValue{Given: true, Text: lexer.Tokenize(string(text))[0].Value}
	}
	return nil
}

// SlurmSettings is SkyPilot's settings for Slurm, overlaid by ours. The zero value has none.
type SlurmSettings struct {
	files [2]Slurm
	// Unused names the keys in SkyPilot's file that mean nothing to us.
	Unused []string
}

// ReadSlurm reads the slurm sections of SkyPilot's settings file and of ours. Either may be missing.
func (h Home) ReadSlurm(skyFile string) (SlurmSettings, error) {
	type section[T any] struct {
		Slurm T `yaml:"slurm"`
	}
	var sky section[Slurm]
	var loose section[map[string]any]
	err := cmp.Or(yamlfile.Read(skyFile, &sky, yaml.AllowDuplicateMapKey()), yamlfile.Read(skyFile, &loose, yaml.AllowDuplicateMapKey()), sky.Slurm.check())
	if err != nil {
		return SlurmSettings{}, fmt.Errorf("%s: %w; docs/slurm.md lists the settings", skyFile, err)
	}
	ours, err := h.Settings()
	if err != nil {
		return SlurmSettings{}, err
	}
	if err := ours.Slurm.check(); err != nil {
		return SlurmSettings{}, fmt.Errorf("%s: %w; docs/slurm.md lists the settings", h.Path("config.yaml"), err)
	}
	return SlurmSettings{files: [2]Slurm{sky.Slurm, ours.Slurm}, Unused: unusedKeys("slurm", loose.Slurm, reflect.TypeFor[Slurm]())}, nil
}

// unusedKeys returns the dotted names of the keys in value that the type t has no place for.
func unusedKeys(path string, value any, t reflect.Type) []string {
	entries, _ := value.(map[string]any)
	var unused []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if t.Kind() == reflect.Map {
			unused = append(unused, unusedKeys(path+"."+key, entries[key], t.Elem())...)
		} else if t.Kind() == reflect.Struct {
			fields := reflect.VisibleFields(t)
			if i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return f.Tag.Get("yaml") == key }); i >= 0 {
				unused = append(unused, unusedKeys(path+"."+key, entries[key], fields[i].Type)...)
			} else {
				unused = append(unused, path+"."+key)
			}
		}
	}
	return unused
}

func (s Slurm) check() error {
	err := s.SlurmSite.check("slurm.")
	for _, name := range slices.Sorted(maps.Keys(s.Clusters)) {
		err = cmp.Or(err, s.Clusters[name].check("slurm.cluster_configs."+name+"."))
	}
	return err
}

const (
	maxCallBudget = 1_000_000
	maxSeconds    = 1_000_000_000
)

func (s SlurmSite) check(prefix string) error {
	for key, dir := range map[string]string{"workdir": s.Workdir, "tmpdir": s.Tmpdir} {
		if dir != "" && !strings.ContainsAny(dir[:1], "/~$") || strings.ContainsFunc(dir, unicode.IsControl) {
			return fmt.Errorf("%s%s is %q; give one line that starts with /, ~ or a variable such as $SCRATCH", prefix, key, dir)
		}
	}
	b := s.CallBudget
	for _, n := range []float64{b.PerMinute, float64(b.Burst), float64(b.StatusInterval)} {
		if !(n >= 0 && n < maxCallBudget) {
			return fmt.Errorf("%scall_budget holds %v; give positive numbers below a million", prefix, n)
		}
	}
	if s.ProvisionTimeout != nil && *s.ProvisionTimeout > maxSeconds {
		return fmt.Errorf("%sprovision_timeout is too long; write -1 to wait for ever", prefix)
	}
	return cmp.Or(
		oneOf(prefix+"memory_flag", s.MemoryFlag, MemoryPerNode, MemoryPerCPU, MemoryNone),
		oneOf(prefix+"container_runtime", s.ContainerRuntime, Pyxis, Apptainer, Singularity, NoRuntime),
		oneOf(prefix+"node_access", s.NodeAccess, AccessTCP, AccessSrun),
	)
}

func oneOf[T ~string](key string, value T, choices ...T) error {
	if choice(value) == "" || slices.Contains(choices, choice(value)) {
		return nil
	}
	return fmt.Errorf("%s is %q; choose %s or one of %v", key, value, auto, choices)
}

func choice[T ~string](value T) T {
	if lower := strings.ToLower(string(value)); lower != auto {
		return T(lower)
	}
	return ""
}

// Allows reports whether allowed_clusters lets a site be used.
func (s SlurmSettings) Allows(site string) bool {
	allowed := cmp.Or(s.files[1].AllowedClusters, s.files[0].AllowedClusters)
	return allowed == nil || slices.Equal(*allowed, Names{"all"}) || slices.Contains(*allowed, site)
}

// Shared reports whether everyone may use a site's own login.
func (s SlurmSettings) Shared(site string) bool {
	shared := cmp.Or(s.files[1].Clusters[site].SharedAccount, s.files[0].Clusters[site].SharedAccount)
	return shared != nil && *shared
}

// Site returns the settings for a site and, if one is named, its partition. The more
// specific setting wins, and of two that are equally so, ours. Options are named as sbatch names them.
func (s SlurmSettings) Site(site, partition string) SlurmSite {
	sky, ours := s.files[0].Clusters[site], s.files[1].Clusters[site]
	m := SlurmSite{SbatchOptions: map[string]SbatchValue{}}
	for _, l := range []SlurmSite{
		s.files[0].SlurmSite, s.files[1].SlurmSite, sky.SlurmSite, ours.SlurmSite,
		{SbatchOptions: sky.Partitions[partition].SbatchOptions}, {SbatchOptions: ours.Partitions[partition].SbatchOptions},
	} {
		for _, key := range slices.Sorted(maps.Keys(l.SbatchOptions)) {
			m.SbatchOptions[strings.TrimLeft(strings.ReplaceAll(key, "_", "-"), "-")] = l.SbatchOptions[key]
		}
		for name, partitions := range l.GPUPartitionMap {
			if m.GPUPartitionMap == nil {
				m.GPUPartitionMap = map[string]Names{}
			}
			m.GPUPartitionMap[strings.ToUpper(name)] = partitions
		}
		m.CPUPartition = cmp.Or(l.CPUPartition, m.CPUPartition)
		m.Workdir = cmp.Or(l.Workdir, m.Workdir)
		m.Tmpdir = cmp.Or(l.Tmpdir, m.Tmpdir)
		m.ProvisionTimeout = cmp.Or(l.ProvisionTimeout, m.ProvisionTimeout)
		m.MemoryFlag = choice(cmp.Or(l.MemoryFlag, m.MemoryFlag))
		m.ContainerRuntime = choice(cmp.Or(l.ContainerRuntime, m.ContainerRuntime))
		m.NodeAccess = choice(cmp.Or(l.NodeAccess, m.NodeAccess))
		m.SystemSSH = cmp.Or(l.SystemSSH, m.SystemSSH)
		m.CallBudget = CallBudget{
			PerMinute:      cmp.Or(l.CallBudget.PerMinute, m.CallBudget.PerMinute),
			Burst:          cmp.Or(l.CallBudget.Burst, m.CallBudget.Burst),
			StatusInterval: cmp.Or(l.CallBudget.StatusInterval, m.CallBudget.StatusInterval),
		}
	}
	return m
}
