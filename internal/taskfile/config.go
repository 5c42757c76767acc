package taskfile

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/task"
)

var (
	podKeys        = []string{"pod_config", "custom_metadata", "provision_timeout"}
	kubeOnlyKeys   = []string{"kueue", "quota", "remote_identity", "set_pod_resource_limits"}
	kubeUnusedKeys = []string{"dws", "enable_docker"}
	configKeys     = []string{"slurm", "kubernetes", "ssh", "docker", "nvidia_gpus", "active_workspace", "hooks"}
	hookEvents     = []string{"stop", "preemption", "down"}
	sbatchName     = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9-]*$`)
)

const defaultHookSeconds = 3600

func (p *parser) config(t *task.Task, n *node) {
	if n.absent() {
		return
	}
	c := &t.Config
	keep := func(prefix string, setting *node) {
		if !setting.empty() {
			put(&c.Other, prefix+setting.key, setting.json())
			noteLines(&t.Lines, "config."+prefix, setting)
		}
	}
	// A public cloud's section is kept unread.
	var clouds []string
	for _, provider := range task.Providers() {
		if provider != task.Local && !slices.Contains(configKeys, provider) && n.get(provider) != nil {
			clouds = append(clouds, provider)
			keep("", n.get(provider))
		}
	}
	if !p.section(n, slices.Concat(configKeys, clouds)...) {
		return
	}
	noteLines(&t.Lines, "config.", n.kids...)

	slurm := n.get("slurm")
	p.section(slurm, "sbatch_options", "cpu_partition")
	c.Slurm = task.SlurmConfig{SbatchOptions: p.sbatchOptions(slurm.get("sbatch_options")), CPUPartition: p.word(slurm.get("cpu_partition"))}

	c.SSH = p.podConfig(n.get("ssh"), podKeys)
	c.Kubernetes = p.kubernetes(n.get("kubernetes"))
	for _, key := range kubeUnusedKeys {
		keep("kubernetes.", n.get("kubernetes").get(key))
	}

	p.section(n.get("docker"), "run_options")
	c.DockerRunOptions = p.words(n.get("docker").get("run_options").oneOrMany())
	p.section(n.get("nvidia_gpus"), "disable_ecc")
	c.DisableECC = p.boolean(n.get("nvidia_gpus").get("disable_ecc"))
	c.ActiveWorkspace = p.word(n.get("active_workspace"))
	c.Hooks = p.hooks(n.get("hooks"))
}

// sbatchOptions takes values as written. PyYAML would make 43200 of `time: 12:00:00`, which Slurm reads as minutes.
func (p *parser) sbatchOptions(n *node) []task.SbatchOption {
	var options []task.SbatchOption
	index := map[string]int{}
	for _, entry := range p.entries(n) {
		option := task.SbatchOption{Name: strings.TrimLeft(strings.ReplaceAll(entry.key, "_", "-"), "-")}
		if !sbatchName.MatchString(option.Name) {
			p.errorf(entry, "is not the name of an sbatch option; write it as in qos: high")
		}
		switch entry.kind {
		case nullKind, boolKind:
			option.Bare = p.boolean(entry)
			option.Off = !option.Bare
		default:
			option.Value = p.word(entry)
		}
		if i, again := index[option.Name]; again { // once with _ and once with -
			options[i] = option
			continue
		}
		index[option.Name] = len(options)
		options = append(options, option)
	}
	return options
}

func (p *parser) kubernetes(n *node) task.PodConfig {
	c := p.podConfig(n, slices.Concat(podKeys, kubeOnlyKeys, kubeUnusedKeys))
	p.section(n.get("kueue"), "local_queue_name")
	p.section(n.get("quota"), "queue")
	c.Queue = cmp.Or(p.word(n.get("quota").get("queue")), p.word(n.get("kueue").get("local_queue_name")))
	c.RemoteIdentity = p.word(n.get("remote_identity"))
	switch limits := n.get("set_pod_resource_limits"); {
	case limits.absent():
	case limits.is(boolKind) && p.boolean(limits):
		c.LimitRatio = new(1.0)
	case limits.is(boolKind):
		c.LimitRatio = new(0.0)
	default:
		ratio, ok := decimal(limits.text)
		if !ok || ratio < 1 || ratio > 1000 {
			p.errorf(limits, "expected true, false or a number from 1 to 1000")
		}
		c.LimitRatio = &ratio
	}
	return c
}

func (p *parser) podConfig(n *node, keys []string) task.PodConfig {
	p.section(n, keys...)
	c := task.PodConfig{Pod: p.object(n.get("pod_config")), CustomMetadata: p.object(n.get("custom_metadata"))}
	if own := cmp.Or(n.get("custom_metadata").get("name"), n.get("custom_metadata").get("namespace")); own != nil {
		p.errorf(own, "cannot be set by a task; remove it")
	}
	if timeout := n.get("provision_timeout"); !timeout.absent() {
		c.ProvisionTimeout = new(p.integer(timeout, -1, maxInt))
	}
	return c
}

// object returns a map of any content as JSON.
func (p *parser) object(n *node) json.RawMessage {
	if len(p.entries(n)) == 0 {
		return nil
	}
	return n.json()
}

func (p *parser) hooks(n *node) []task.Hook {
	var hooks []task.Hook
	for _, item := range p.list(n) {
		if !p.section(item, "run", "events", "timeout") {
			continue
		}
		hook := task.Hook{
			Run:            p.text(p.require(item, "run")),
			TimeoutSeconds: cmp.Or(p.integer(item.get("timeout"), 1, maxInt), defaultHookSeconds),
		}
		for _, event := range p.list(item.get("events")) {
			if event.raw == "autostop" { // the earlier name
				hook.Events = append(hook.Events, "stop")
			} else {
				hook.Events = append(hook.Events, p.choice(event, hookEvents...))
			}
		}
		if hook.Events == nil {
			hook.Events = slices.Clone(hookEvents)
		}
		hooks = append(hooks, hook)
	}
	return hooks
}
