package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/aloft-run/aloft/internal/yamlfile"
)

// Kubernetes is the kubernetes section of a settings file.
type Kubernetes struct {
	AllowedContexts *Names `yaml:"allowed_contexts"` // nil is the current one; "all" alone is every one
	KubeContext     `yaml:",inline"`
	Contexts        map[string]KubeContext `yaml:"context_configs"`
}

// KubeContext holds the settings that may be given for all contexts or for one. Zero is not given.
type KubeContext struct {
	Namespace      string `yaml:"namespace"`
	Image          string `yaml:"image"`
	PullSecrets    Names  `yaml:"image_pull_secrets"`
	PodConfig      Object `yaml:"pod_config"`
	CustomMetadata Object `yaml:"custom_metadata"`
	// ProvisionTimeout is in seconds; negative is for ever.
	ProvisionTimeout *int        `yaml:"provision_timeout"`
	Ports            PortMode    `yaml:"ports"`
	RemoteIdentity   string      `yaml:"remote_identity"`
	Limits           *LimitRatio `yaml:"set_pod_resource_limits"`
	GPUResource      string      `yaml:"gpu_resource"`
	// Autoscaler, whatever it names, says that nodes may come that are not there yet.
	Autoscaler string `yaml:"autoscaler"`
	Kueue      struct {
		Queue string `yaml:"local_queue_name"`
	} `yaml:"kueue"`
	Quota struct {
		Queue string `yaml:"queue"`
	} `yaml:"quota"`

	// Patches stands in for PodConfig and CustomMetadata in what [KubeSettings.Context] returns.
	Patches []Patch `yaml:"-"`
}

// Patch is what one place says of the objects that Aloft makes. Either part may be nil.
type Patch struct {
	Source        string // what goes before "pod_config" in a message
	Pod, Metadata json.RawMessage
}

// PortMode is how a task's ports are reached.
type PortMode string

// The ways to open a port. Ingress is SkyPilot's, and is refused for a task that has ports.
const (
	PortsLoadBalancer PortMode = "loadbalancer"
	PortsClusterIP    PortMode = "clusterip"
	PortsPodIP        PortMode = "podip"
	PortsIngress      PortMode = "ingress"
)

// Object is a map of any content, as JSON.
type Object json.RawMessage

// UnmarshalYAML implements [yaml.InterfaceUnmarshaler].
func (o *Object) UnmarshalYAML(decode func(any) error) (err error) {
	var entries map[string]any
	if err = decode(&entries); err == nil && len(entries) > 0 {
		*o, err = json.Marshal(entries)
	}
	return err
}

// LimitRatio is a pod's limits over its requests. It is written as a number, as true for 1, or as false for no limits.
type LimitRatio float64

// UnmarshalYAML implements [yaml.InterfaceUnmarshaler].
func (r *LimitRatio) UnmarshalYAML(decode func(any) error) error {
	var on bool
	if decode(&on) != nil {
		if decode((*float64)(r)) != nil || !(*r >= 1 && *r <= 1000) {
			return errors.New("set_pod_resource_limits is true, false or a number from 1 to 1000")
		}
	} else if on {
		*r = 1
	}
	return nil
}

// KubeSettings is SkyPilot's settings for Kubernetes, overlaid by ours. The zero value has none.
type KubeSettings struct {
	files [2]Kubernetes
	paths [2]string
	// Unused names the keys in SkyPilot's file that mean nothing to us.
	Unused []string
}

// ReadKubernetes reads the kubernetes sections of SkyPilot's settings file and of ours. Either may be missing.
func (h Home) ReadKubernetes(skyFile string) (KubeSettings, error) {
	type section[T any] struct {
		Kubernetes T `yaml:"kubernetes"`
	}
	const help = "%s: %w; docs/kubernetes-pods.md lists the settings"
	var sky section[Kubernetes]
	var loose section[map[string]any]
	err := cmp.Or(yamlfile.Read(skyFile, &sky, yaml.AllowDuplicateMapKey()), yamlfile.Read(skyFile, &loose, yaml.AllowDuplicateMapKey()))
	if err = cmp.Or(err, sky.Kubernetes.check()); err != nil {
		return KubeSettings{}, fmt.Errorf(help, skyFile, err)
	}
	ours, err := h.Settings()
	if err != nil {
		return KubeSettings{}, err
	}
	if err := ours.Kubernetes.check(); err != nil {
		return KubeSettings{}, fmt.Errorf(help, h.Path("config.yaml"), err)
	}
	return KubeSettings{
		files: [2]Kubernetes{sky.Kubernetes, ours.Kubernetes}, paths: [2]string{skyFile, h.Path("config.yaml")},
		Unused: unusedKeys("kubernetes", loose.Kubernetes, reflect.TypeFor[Kubernetes]()),
	}, nil
}

func (k Kubernetes) check() error {
	err := k.KubeContext.check("kubernetes.")
	for _, name := range slices.Sorted(maps.Keys(k.Contexts)) {
		err = cmp.Or(err, k.Contexts[name].check("kubernetes.context_configs."+name+"."))
	}
	return err
}

var namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (c KubeContext) check(prefix string) error {
	switch {
	case c.Namespace != "" && !namespaceName.MatchString(c.Namespace):
		return fmt.Errorf("%snamespace is %.80q; a namespace has at most 63 lower-case letters, digits and hyphens", prefix, c.Namespace)
	case c.ProvisionTimeout != nil && *c.ProvisionTimeout > maxSeconds:
		return fmt.Errorf("%sprovision_timeout is too long; write -1 to wait for ever", prefix)
	case c.GPUResource != "" && !strings.Contains(c.GPUResource, "/"):
		return fmt.Errorf("%sgpu_resource is %.80q; give a name such as nvidia.com/gpu", prefix, c.GPUResource)
	}
	return oneOf(prefix+"ports", c.Ports, PortsLoadBalancer, PortsClusterIP, PortsPodIP, PortsIngress)
}

// Contexts returns the contexts that allowed_contexts lets be used, in the order in which to try them, given those of the
// kubeconfig. One that the setting names need not exist. Those that SkyPilot has made for SSH pools are never among them.
func (s KubeSettings) Contexts(all []string, current string) []string {
	names := []string{current}
	if allowed := cmp.Or(s.files[1].AllowedContexts, s.files[0].AllowedContexts); allowed != nil {
		if names = *allowed; slices.Equal(names, []string{"all"}) {
			names = slices.Sorted(slices.Values(all))
			if slices.Contains(all, current) {
				names = slices.Insert(names, 0, current)
			}
		}
	}
	var usable []string
	for _, name := range names {
		if name != "" && !strings.HasPrefix(name, "ssh-") && !slices.Contains(usable, name) {
			usable = append(usable, name)
		}
	}
	return usable
}

// Context returns the settings for a context. The more specific setting wins, and of two that
// are equally so, ours. The queue is in Kueue, however it was written.
func (s KubeSettings) Context(name string) KubeContext {
	var m KubeContext
	for i, l := range []KubeContext{s.files[0].KubeContext, s.files[1].KubeContext, s.files[0].Contexts[name], s.files[1].Contexts[name]} {
		source := s.paths[i%2] + ": kubernetes."
		if i >= len(s.files) {
			source += "context_configs." + name + "."
		}
		if l.PodConfig != nil || l.CustomMetadata != nil {
			m.Patches = append(m.Patches, Patch{source, json.RawMessage(l.PodConfig), json.RawMessage(l.CustomMetadata)})
		}
		if l.PullSecrets != nil {
			m.PullSecrets = l.PullSecrets
		}
		m.Namespace = cmp.Or(l.Namespace, m.Namespace)
		m.Image = cmp.Or(l.Image, m.Image)
		m.ProvisionTimeout = cmp.Or(l.ProvisionTimeout, m.ProvisionTimeout)
		m.Ports = choice(cmp.Or(l.Ports, m.Ports))
		m.RemoteIdentity = cmp.Or(l.RemoteIdentity, m.RemoteIdentity)
		m.Limits = cmp.Or(l.Limits, m.Limits)
		m.GPUResource = cmp.Or(l.GPUResource, m.GPUResource)
		m.Autoscaler = cmp.Or(l.Autoscaler, m.Autoscaler)
		m.Kueue.Queue = cmp.Or(l.Quota.Queue, l.Kueue.Queue, m.Kueue.Queue)
	}
	return m
}
