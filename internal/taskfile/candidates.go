package taskfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/aloft-run/aloft/internal/task"
)

// clientConfigKey is where SkyPilot's client moves a task's `config` section.
const clientConfigKey = "_cluster_config_overrides"

var (
	// otherResourceKeys go to [task.Resources.Other].
	otherResourceKeys = []string{"volumes", "accelerator_args", "local_disk", "max_hourly_cost", "priority_class"}
	candidateKeys     = slices.Concat([]string{
		"infra", "cloud", "region", "zone", "cpus", "memory", "accelerators", "gpus", "instance_type", "autostop", "job_recovery",
		"hooks", "priority", "ports", "image_id", "use_spot", "labels", "disk_size", "ephemeral_storage", "disk_tier", "network_tier", clientConfigKey,
		// SkyPilot's client derives these from other fields, which have their own notices.
		"_docker_login_config", "_is_image_managed", "_requires_fuse", "_no_missing_accel_warnings",
	}, otherResourceKeys)
	resourceKeys = slices.Concat(candidateKeys, []string{"any_of", "ordered", "max_duration"})
)

// fields are one candidate's values, by key, before they are read.
type fields map[string]*node

// candidates flattens `resources` into the task, and returns the config that SkyPilot's client put there.
func (p *parser) candidates(t *task.Task, n *node, o flags) (clientConfig *node) {
	outer := p.fields(n, resourceKeys)
	layers := p.layers(n, outer["accelerators"])
	seen := map[string]bool{}
	for i, layer := range layers {
		f := outer.under(layer).underFlags(o.resources)
		if i == 0 {
			clientConfig = f[clientConfigKey]
		} else if other := f[clientConfigKey]; !bytes.Equal(other.json(), clientConfig.json()) {
			p.errorf(cmp.Or(other, clientConfig), "differs between candidates; move it to config")
		}
		if !p.spendCopy(f["accelerators"]) {
			return nil
		}
		t.Ordered = t.Ordered || f["accelerators"].is(listKind)
		for _, accelerator := range p.accelerators(f["accelerators"]) {
			if !p.afford(f) {
				return nil
			}
			r := p.resources(f, accelerator)
			if id := identity(r); !seen[id] {
				seen[id] = true
				t.Candidates = append(t.Candidates, r)
				p.checkAgreement(t.Candidates[0], r)
			}
			if len(t.Candidates) > maxCandidates {
				p.errorf(n, "has over %d candidates; list fewer", maxCandidates)
				return nil
			}
		}
	}
	t.Ordered = (t.Ordered || !n.get("ordered").absent()) && len(t.Candidates) > 1
	return clientConfig
}

// layers returns the entries of any_of or ordered, or else one empty layer.
func (p *parser) layers(n, accelerators *node) []fields {
	anyOf, ordered := n.get("any_of"), n.get("ordered")
	several := accelerators != nil && len(accelerators.kids) > 1
	list := anyOf
	switch {
	case anyOf.absent() && ordered.absent():
		return []fields{nil}
	case anyOf.absent():
		if list = ordered; several {
			p.errorf(accelerators, "several accelerators cannot be used with ordered; give each its own entry there")
		}
	case !ordered.absent():
		p.errorf(ordered, "cannot be used with any_of; keep one")
	case several && accelerators.is(listKind):
		p.errorf(accelerators, "a list is an order of preference, which any_of has not; write {A, B}, or use ordered")
	}
	var layers []fields
	for _, item := range p.list(list) {
		layers = append(layers, p.fields(item, candidateKeys))
	}
	if list.empty() {
		p.errorf(list, "is empty; list at least one candidate, or remove it")
	}
	return layers
}

func (p *parser) fields(n *node, known []string) fields {
	f := fields{}
	if !p.section(n, known...) {
		return f
	}
	for _, key := range candidateKeys {
		if kid := n.get(key); kid != nil {
			f[key] = kid
		}
	}
	if gpus := f["gpus"]; !gpus.absent() {
		if !f["accelerators"].absent() {
			p.errorf(gpus, "is another name for accelerators; keep one")
		}
		f["accelerators"] = gpus
	}
	delete(f, "gpus")
	for _, key := range []string{"cloud", "region", "zone"} {
		if !f[key].absent() && !f["infra"].absent() {
			p.errorf(f[key], "cannot be used with infra; write infra: PROVIDER/REGION/ZONE")
		}
	}
	return f
}

// under returns f with top laid over it. Labels merge, and one way of naming a place replaces the other.
func (f fields) under(top fields) fields {
	merged := maps.Clone(f)
	if top["infra"] != nil {
		delete(merged, "cloud")
		delete(merged, "region")
		delete(merged, "zone")
	} else if top["cloud"] != nil {
		delete(merged, "infra")
	}
	maps.Copy(merged, top)
	if labels := overlay(f["labels"], top["labels"]); labels != nil {
		merged["labels"] = labels
	}
	return merged
}

// underFlags is under, except that --job-recovery replaces only the strategy.
func (f fields) underFlags(flags fields) fields {
	merged := f.under(flags)
	if recovery, flag := f["job_recovery"], flags["job_recovery"]; recovery.is(mapKind) && !flag.absent() {
		strategy := *flag
		strategy.key = "strategy"
		merged["job_recovery"] = overlay(recovery, &node{kind: mapKind, kids: []*node{&strategy}})
	}
	return merged
}

// afford charges one candidate to the budget: each has its own copy of the fields that they share.
func (p *parser) afford(f fields) bool {
	for key, n := range f {
		if key != "accelerators" && !p.spendCopy(n) {
			return false
		}
	}
	return true
}

// identity is equal for candidates that ask for the same.
func identity(r task.Resources) string {
	r.Lines = nil
	id, _ := json.Marshal(r) // its numbers are finite and its raw JSON is ours
	return string(id)
}

// checkAgreement holds the fields that describe the job, not its nodes, equal across candidates.
func (p *parser) checkAgreement(first, r task.Resources) {
	differs := func(key string) {
		field := "resources." + key
		p.report(Problem{Line: cmp.Or(r.Lines[field], first.Lines[field]), Field: field,
			Message: "differs between candidates; set it once, directly under resources"})
	}
	if !reflect.DeepEqual(first.JobRecovery, r.JobRecovery) {
		differs("job_recovery")
	}
	if first.Priority != r.Priority {
		differs("priority")
	}
}
