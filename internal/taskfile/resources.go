package taskfile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

const maxPriority = 1000

// resources reads one candidate, which has the given one of its accelerators.
func (p *parser) resources(f fields, accelerator *task.Accelerator) task.Resources {
	r := task.Resources{
		Infra:       p.infra(f),
		CPUs:        p.cpus(f["cpus"]),
		Memory:      p.memory(f["memory"]),
		Accelerator: accelerator,
		JobRecovery: p.jobRecovery(f["job_recovery"]),
		Priority:    p.integer(f["priority"], -maxPriority, maxPriority),
		Hooks:       p.hooks(f["hooks"]),
		Ports:       p.ports(f["ports"]),
		UseSpot:     p.boolean(f["use_spot"]),
		Labels:      p.wordMap(f["labels"]),
		DiskGB:      p.size(f["disk_size"]),
		EphemeralGB: p.size(f["ephemeral_storage"]),
		DiskTier:    p.choice(f["disk_tier"], "low", "medium", "high", "ultra", "best"),
		NetworkTier: p.choice(f["network_tier"], "standard", "best"),
	}
	p.instanceType(&r, f["instance_type"])
	p.autostop(&r, f["autostop"])
	if image := f["image_id"]; image.is(mapKind) {
		r.ImageByRegion = p.wordMap(image)
		for region, name := range maps.Clone(r.ImageByRegion) { // to SkyPilot, a pool is the region ssh-POOL
			if pool, ok := strings.CutPrefix(region, domain.PoolContext); ok && r.Infra.Provider == task.SSH {
				r.ImageByRegion[pool] = cmp.Or(r.ImageByRegion[pool], name)
			}
		}
	} else {
		r.ImageID = p.word(image)
	}
	if slices.ContainsFunc(append(slices.Collect(maps.Values(r.ImageByRegion)), r.ImageID), func(name string) bool { return len(name) > maxImageLength }) {
		p.errorf(f["image_id"], "is over %d bytes long; shorten it", maxImageLength)
	}

	p.list(f["volumes"])
	p.section(f["accelerator_args"], "runtime_version", "tpu_name", "tpu_vm", "gcp_queued_resource")
	for _, key := range otherResourceKeys {
		if !f[key].empty() {
			put(&r.Other, key, f[key].json())
		}
	}

	for _, n := range f {
		noteLines(&r.Lines, "resources.", n)
	}
	if cloud := f["cloud"]; !cloud.absent() {
		r.Lines["resources.infra"] = cloud.line
	}
	return r
}

// infra reads `infra`, or the older cloud, region and zone. A candidate may narrow an outer infra with the last two.
func (p *parser) infra(f fields) task.Infra {
	var in task.Infra
	n := f["infra"]
	if n.absent() {
		n = f["cloud"]
	}
	if text := p.word(n); text != "" {
		var err error
		if in, err = task.ParseInfra(text); err != nil {
			provider, _, _ := strings.Cut(text, "/")
			if guess := closest(provider, append(task.Providers(), "k8s")); guess != "" && !strings.EqualFold(guess, provider) {
				p.errorf(n, "unknown provider; did you mean %s?", guess)
			} else {
				p.errorf(n, "%v", err)
			}
		}
	}
	if region := p.word(f["region"]); region != "" && region != "*" {
		if in.Region = region; in.Provider == task.SSH {
			in.Region = strings.TrimPrefix(region, "ssh-")
		}
	}
	if zone := p.word(f["zone"]); zone != "" && zone != "*" {
		if in.Zone = zone; in.Provider == task.SSH || in.Provider == task.Kubernetes {
			p.errorf(f["zone"], "%s has no zones; remove it", in.Provider)
		}
	}
	return in
}

var syntheticType = regexp.MustCompile(`^(\d+(?:\.\d+)?)CPU--(\d+(?:\.\d+)?)GB(?:--(.+))?$`)

// instanceType spreads a synthetic type over the fields that it stands for, which must allow it.
func (p *parser) instanceType(r *task.Resources, n *node) {
	name := p.word(n)
	m := syntheticType.FindStringSubmatch(name)
	if m == nil {
		r.InstanceType = name
		return
	}
	part := func(text string) *node {
		copied := *n
		copied.raw, copied.text = text, text
		return &copied
	}
	cpus, memory := p.cpus(part(m[1])), p.memory(part(m[2]))
	wantGB := r.Memory.GB
	if r.Memory.PerCPU {
		wantGB *= cpus.Value
	}
	allows := func(want, have float64, atLeast bool) bool {
		return want == 0 || want == have || atLeast && have > want
	}
	agrees := allows(r.CPUs.Value, cpus.Value, r.CPUs.AtLeast) && allows(wantGB, memory.GB, r.Memory.AtLeast || r.Memory.PerCPU)
	r.CPUs, r.Memory = cpus, memory
	if m[3] != "" {
		a := p.accelerator(n, m[3])
		agrees = agrees && (r.Accelerator == nil || strings.EqualFold(r.Accelerator.String(), a.String()))
		r.Accelerator = a
	}
	if !agrees {
		p.errorf(n, "does not agree with cpus, memory or accelerators; give the instance type or those, not both")
	}
}

func (p *parser) autostop(r *task.Resources, n *node) {
	switch {
	case n.absent():
	case n.kind == boolKind:
		r.Autostop = &domain.Autostop{Enabled: p.boolean(n)}
	case n.kind == mapKind:
		p.section(n, "idle_minutes", "down", "wait_for", "hook", "hook_timeout")
		waitFor := p.choice(n.get("wait_for"), string(domain.WaitForJobsAndSSH), string(domain.WaitForJobs), string(domain.WaitForNone))
		r.Autostop = &domain.Autostop{
			Enabled:     true,
			IdleMinutes: p.duration(n.get("idle_minutes"), minute),
			Down:        p.boolean(n.get("down")),
			WaitFor:     domain.WaitFor(waitFor),
		}
		timeout := cmp.Or(p.integer(n.get("hook_timeout"), 1, maxInt), defaultHookSeconds)
		if run := p.text(n.get("hook")); run != "" {
			event := "stop"
			if r.Autostop.Down {
				event = "down"
			}
			r.AutostopHook = &task.Hook{Run: run, Events: []string{event}, TimeoutSeconds: timeout}
			noteLines(&r.Lines, "resources.autostop.", n.get("hook"))
		}
	default:
		r.Autostop = &domain.Autostop{Enabled: true, IdleMinutes: p.duration(n, minute)}
	}
}

// The bounds of job_recovery.unreachable_after.
const minLeaseSeconds, maxLeaseSeconds = 10, 7 * 24 * 3600

func (p *parser) jobRecovery(n *node) *task.JobRecovery {
	if n.empty() || strings.EqualFold(n.raw, "none") {
		return nil
	}
	strategy := n
	if n.kind == mapKind {
		p.section(n, "strategy", "max_restarts_on_errors", "recover_on_exit_codes", "warning_signal", "grace_period", "unreachable_after")
		strategy = n.get("strategy")
	}
	recovery := &task.JobRecovery{
		Strategy:            p.choice(strategy, task.Failover, task.EagerNextRegion),
		MaxRestartsOnErrors: p.integer(n.get("max_restarts_on_errors"), 0, maxInt),
		WarningSignal:       p.signal(n.get("warning_signal")),
	}
	if grace := n.get("grace_period"); !grace.absent() {
		recovery.GraceSeconds = new(p.duration(grace, second))
	}
	if lease := n.get("unreachable_after"); !lease.absent() {
		problems := len(p.problems)
		recovery.UnreachableAfterSeconds = p.duration(lease, second)
		if s := recovery.UnreachableAfterSeconds; len(p.problems) == problems && (s < minLeaseSeconds || s > maxLeaseSeconds) {
			p.errorf(lease, "expected a time from 10s to 7d, such as 5m; leave it out to wait for ever")
		}
	}
	for _, item := range n.get("recover_on_exit_codes").oneOrMany() {
		code := p.integer(item, 0, 255)
		if slices.Contains(recovery.RecoverOnExitCodes, code) {
			p.errorf(item, "lists a code twice; remove one")
			continue
		}
		recovery.RecoverOnExitCodes = append(recovery.RecoverOnExitCodes, code)
	}
	return recovery
}

// warningSignals can be caught, and do not stop a process for good.
var warningSignals = []string{"HUP", "INT", "QUIT", "ABRT", "ALRM", "TERM", "USR1", "USR2", "URG", "CONT", "WINCH", "XCPU"}

// signal returns a signal's name without SIG. Numbers are refused: they differ between systems.
func (p *parser) signal(n *node) string {
	if n.absent() {
		return ""
	}
	name := strings.TrimPrefix(strings.ToUpper(n.raw), "SIG")
	if !slices.Contains(warningSignals, name) {
		p.errorf(n, "expected the name of a signal that a task can catch: %s", strings.Join(warningSignals, ", "))
		return ""
	}
	return name
}

// maxDuration reads the flag, or else the field, which may also stand under resources.
func (p *parser) maxDuration(t *task.Task, doc, flag *node) {
	n, inner := doc.get("max_duration"), doc.get("resources").get("max_duration")
	if n.absent() {
		n = inner
	} else if !inner.absent() {
		p.errorf(inner, "is also given at the top level; keep one")
	}
	if n = cmp.Or(flag, n); n.absent() || strings.EqualFold(n.raw, "none") {
		return
	}
	seconds, ok := SpanSeconds(n.raw)
	if _, bare := decimal(n.raw); bare {
		p.errorf(n, "a bare number could be seconds, minutes or hours; add a unit, as in 90s, 10m, 2h or 1d")
	} else if !ok || seconds == 0 {
		p.errorf(n, "expected a time above 0, such as 90s, 10m, 2h, 1d or 1h30m")
	}
	t.MaxDurationSeconds = seconds
	delete(t.Lines, "max_duration")
	noteLines(&t.Lines, "", n)
}
