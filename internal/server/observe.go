package server

import (
	"context"

	"github.com/aloft-run/aloft/internal/health"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/worker"
)

// publish opens the listener for metrics and probes, before all that may make a start slow.
func (p *process) publish() error {
	p.measured, p.health = metrics.New(), health.New(p.log)
	p.measured.WatchChecks(p.health.Checks)
	stop, err := p.measured.Listen(p.Metrics, p.settings.APIServer.MetricsPort, p.health.Probes())
	if err == nil {
		p.onStop(stop)
	}
	return err
}

// observe begins the checks of a process that is set up, and returns the context for its tasks.
func (p *process) observe(ctx context.Context) context.Context {
	p.measured.Watch(p.db.Backlog)
	context.AfterFunc(ctx, p.health.Drain)
	services := []health.Service{{Name: health.Store, Probe: p.db.Ping}}
	if p.Role != API {
		temporal := worker.TemporalCheck(p.temporal.client)
		temporal.Optional = p.Role == Both // its API can still queue requests
		services = append(services, temporal)
		p.health.Enlist()
	}
	p.health.Start(ctx, services...)
	if p.Role != API && p.shared() {
		p.tasks = append(p.tasks, func(ctx context.Context) error {
			p.health.Report(ctx, p.db)
			return nil
		})
	}
	return health.With(ctx, p.health)
}
