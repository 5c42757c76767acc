package taskfile

import "github.com/aloft-run/aloft/internal/task"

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

func (p *parser) pool(t *task.Task, doc *node) {
	pool := doc.get("pool")
	if !p.section(pool, "workers", "min_workers", "max_workers", "queue_length_threshold", "upscale_delay_seconds", "downscale_delay_seconds") {
		return
	}
	t.Pool = &task.Pool{
		Workers:               p.integer(pool.get("workers"), 0, maxNodes),
		MinWorkers:            p.integer(pool.get("min_workers"), 0, maxNodes),
		MaxWorkers:            p.integer(pool.get("max_workers"), 0, maxNodes),
		QueueLengthThreshold:  p.integer(pool.get("queue_length_threshold"), 1, maxInt),
		UpscaleDelaySeconds:   p.integer(pool.get("upscale_delay_seconds"), 0, maxInt),
		DownscaleDelaySeconds: p.integer(pool.get("downscale_delay_seconds"), 0, maxInt),
	}
	if t.Service != nil {
		p.errorf(pool, "cannot be used with service; remove one")
	}
	if most := pool.get("max_workers"); !most.absent() && t.Pool.MaxWorkers < t.Pool.MinWorkers {
		p.errorf(most, "is below min_workers; raise it")
	}
	if t.Run != "" {
		p.remarkf(doc.get("run"), "has no effect in a pool's file; put it in the jobs that you send to the pool")
	}
}
