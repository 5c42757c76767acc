package taskfile

import (
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// maxPoolDelay is a year, in seconds.
const maxPoolDelay = 365 * 24 * 60 * 60

// service checks the section's keys, and keeps it otherwise unread.
func (p *parser) service(t *task.Task, n *node, vars substitution) {
	if p.section(n, "readiness_probe", "replica_policy", "replicas", "ports", "load_balancing_policy", "tls", "pool", "workers") {
		if probe := n.get("readiness_probe"); probe.is(mapKind) {
			p.section(probe, "path", "initial_delay_seconds", "timeout_seconds", "post_data", "headers")
			p.require(probe, "path")
		}
		p.section(n.get("replica_policy"), "min_replicas", "max_replicas", "num_overprovision", "target_qps_per_replica",
			"dynamic_ondemand_fallback", "base_ondemand_fallback_replicas", "spot_placer", "upscale_delay_seconds", "downscale_delay_seconds")
		p.section(n.get("tls"), "keyfile", "certfile")
		vars.applyToKeys(n)
		t.Service = n.json()
	}
}

// pool reads the section, which SkyPilot's client sends inside service.
func (p *parser) pool(t *task.Task, doc *node) {
	pool := doc.get("pool")
	if service := doc.get("service"); pool.absent() && service.get("pool").is(mapKind) {
		pool, t.Service = service.get("pool"), nil
	}
	if !p.section(pool, "workers", "min_workers", "max_workers", "queue_length_threshold", "upscale_delay_seconds", "downscale_delay_seconds") {
		return
	}
	delay := func(key string) *int {
		if pool.get(key).absent() {
			return nil
		}
		return new(p.integer(pool.get(key), 0, maxPoolDelay))
	}
	t.Pool = &task.Pool{
		Workers:              p.integer(pool.get("workers"), 0, domain.MaxWorkers),
		MinWorkers:           p.integer(pool.get("min_workers"), 0, domain.MaxWorkers),
		MaxWorkers:           p.integer(pool.get("max_workers"), 1, domain.MaxWorkers),
		QueueLengthThreshold: p.integer(pool.get("queue_length_threshold"), 1, maxInt),
		UpscaleDelaySeconds:  delay("upscale_delay_seconds"), DownscaleDelaySeconds: delay("downscale_delay_seconds"),
	}
	if t.Service != nil {
		p.errorf(pool, "cannot be used with service; remove one")
	}
	least := "min_workers"
	if pool.get(least).absent() {
		least, t.Pool.MinWorkers = "workers", t.Pool.Workers
	}
	most := pool.get("max_workers")
	if t.Pool.MaxWorkers > 0 && t.Pool.MaxWorkers < t.Pool.MinWorkers {
		p.errorf(most, "is below %s; raise it", least)
	}
	if !most.absent() {
		return
	}
	for _, key := range []string{"min_workers", "queue_length_threshold", "upscale_delay_seconds", "downscale_delay_seconds"} {
		if !pool.get(key).absent() {
			p.errorf(pool.get(key), "is for a pool that scales; add max_workers, or remove it")
			return
		}
	}
	if pool.get("workers").absent() {
		p.errorf(pool, "does not say how many workers; add workers, or min_workers and max_workers")
	}
}
