package taskfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/task"
)

// flags are the overrides as nodes, so that they pass the same checks as the
// file's fields. A flag that was not given is nil.
type flags struct {
	maxDuration             *node
	name, numNodes          *node
	workdir, gitURL, gitRef *node
	envs, secrets           []*node
	resources               fields // a null node clears the field
	config                  *node
}

func (p *parser) flags(o task.Overrides) flags {
	given := func(flag, value string) *node {
		if value == "" {
			return nil
		}
		return flagNode(flag, value)
	}
	f := flags{
		name:        given("--name", o.Name),
		workdir:     given("--workdir", o.Workdir),
		gitURL:      given("--git-url", o.GitURL),
		gitRef:      given("--git-ref", o.GitRef),
		maxDuration: given("--max-duration", o.MaxDuration),
		envs:        varFlags("--env", o.Envs),
		secrets:     varFlags("--secret", o.Secrets),
		resources:   fields{},
	}
	if o.NumNodes != nil {
		f.numNodes = flagNode("--num-nodes", strconv.Itoa(*o.NumNodes))
	}
	for key, n := range map[string]*node{
		"infra":         given("--infra", o.Infra),
		"cpus":          given("--cpus", o.CPUs),
		"memory":        given("--memory", o.Memory),
		"accelerators":  given("--gpus", o.GPUs),
		"instance_type": given("--instance-type", o.InstanceType),
		"disk_size":     given("--disk-size", o.DiskSize),
		"disk_tier":     given("--disk-tier", o.DiskTier),
		"network_tier":  given("--network-tier", o.NetworkTier),
		"ports":         given("--ports", strings.Join(o.Ports, ",")),
		"image_id":      given("--image-id", o.ImageID),
		"job_recovery":  given("--job-recovery", o.JobRecovery),
		"priority":      given("--priority", o.Priority),
	} {
		if n == nil {
			continue
		}
		if strings.EqualFold(n.raw, "none") {
			n.kind = nullKind
		}
		n.key, f.resources[key] = key, n
	}
	if o.UseSpot != nil {
		n := flagNode("--use-spot", strconv.FormatBool(*o.UseSpot))
		n.kind, n.text = resolve(n.raw)
		f.resources["use_spot"] = n
	}
	for _, setting := range o.Config {
		f.config = overlay(f.config, p.configFlag(setting))
	}
	return f
}

func varFlags(flag string, vars map[string]string) []*node {
	var list []*node
	parent := &node{kind: mapKind}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		n := flagNode(flag, vars[name])
		n.parent, n.key = parent, name
		list = append(list, n)
	}
	return list
}

// configFlag turns a.b=v into the `config` section {a: {b: v}}.
func (p *parser) configFlag(setting string) *node {
	const flag = "--config"
	path, text, found := strings.Cut(setting, "=")
	keys := strings.Split(strings.TrimSpace(path), ".")
	if !found || slices.Contains(keys, "") || len(keys) > maxDepth || len(setting) > MaxBytes {
		p.errorf(flagNode(flag, ""), "expected KEY=VALUE, such as slurm.sbatch_options.qos=high")
		return nil
	}
	value := &node{flag: flag}
	switch docs := p.documents(text, flag); len(docs) {
	case 0:
	case 1:
		value = docs[0]
	default:
		p.errorf(value, "expected one value, not several YAML documents")
	}
	for _, key := range slices.Backward(keys) {
		parent := &node{kind: mapKind, kids: []*node{value}, flag: flag}
		value.parent, value.key = parent, key
		value = parent
	}
	value.parent, value.key = &node{kind: mapKind}, "config"
	return value
}
